"""The loss of connectionist temporal classification (CTC), which needs no alignment."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal, overload

import numpy as np

from rnnfast import _core
from rnnfast._base import checks
from rnnfast._base.types import Array

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def concatenate_ids(name: str, sequences: Iterable[ArrayLike]) -> tuple[Array, Array]:
    """Return the sequences' ids in one array, and their lengths, as the extension takes them."""
    if getattr(sequences, "ndim", None) == 0:
        raise TypeError(f"{name} must be a list or tuple, got {sequences!r}")
    parts = []
    for index, sequence in enumerate(checks.sequence(name, sequences)):
        ids = checks.integers(f"{name}[{index}]", sequence)
        if ids.ndim != 1:
            raise ValueError(f"{name}[{index}] has shape {ids.shape}, but must be a list of ids")
        parts.append(ids)
    sizes = np.array([len(ids) for ids in parts], np.int64)
    return np.concatenate(parts or [np.empty(0, np.int64)]), sizes


@overload
def ctc_loss(
    logits: ArrayLike,
    targets: Iterable[ArrayLike],
    lengths: ArrayLike | None = ...,
    *,
    blank: int = ...,
    reduction: Literal["mean", "sum"] = ...,
    zero_infinity: bool = ...,
    gradient: Literal[True] = ...,
) -> tuple[float, Array]: ...
@overload
def ctc_loss(
    logits: ArrayLike,
    targets: Iterable[ArrayLike],
    lengths: ArrayLike | None = ...,
    *,
    blank: int = ...,
    reduction: Literal["mean", "sum"] = ...,
    zero_infinity: bool = ...,
    gradient: Literal[False],
) -> tuple[float, None]: ...
@overload
def ctc_loss(
    logits: ArrayLike,
    targets: Iterable[ArrayLike],
    lengths: ArrayLike | None = ...,
    *,
    blank: int = ...,
    reduction: Literal["none"],
    zero_infinity: bool = ...,
    gradient: Literal[True] = ...,
) -> tuple[Array, Array]: ...
@overload
def ctc_loss(
    logits: ArrayLike,
    targets: Iterable[ArrayLike],
    lengths: ArrayLike | None = ...,
    *,
    blank: int = ...,
    reduction: Literal["none"],
    zero_infinity: bool = ...,
    gradient: Literal[False],
) -> tuple[Array, None]: ...
@overload
def ctc_loss(
    logits: ArrayLike,
    targets: Iterable[ArrayLike],
    lengths: ArrayLike | None = ...,
    *,
    blank: int = ...,
    reduction: str = ...,
    zero_infinity: bool = ...,
    gradient: bool = ...,
) -> tuple[float | Array, Array | None]: ...
def ctc_loss(
    logits: ArrayLike,
    targets: Iterable[ArrayLike],
    lengths: ArrayLike | None = None,
    *,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
    gradient: bool = True,
) -> tuple[float | Array, Array | None]:
    """Compute the loss of connectionist temporal classification (CTC) and its gradient.

    A path gives one class to each frame. It spells what is left when its repeats are merged and
    its blanks are then removed. With p[t] = softmax(logits[t]), a row's loss is::

        loss = -log(sum, over the paths that spell the target, of p[0, path[0]] * p[1, path[1]] * …)

    Parameters
    ----------
    logits : array of shape (T, N, classes)
        Unnormalised scores. float32 stays float32, and any other type becomes float64.
    targets : N sequences of int
        Each row's class ids, of any length and without the blank.
    lengths : integer array of shape (N,), optional
        Each row's number of frames, which is T by default. Later frames get a zero gradient.
    blank : int, default 0
        The blank's class.
    reduction : {"mean", "sum", "none"}, default "mean"
        "mean" divides each row's loss by its target's length, at least 1, and averages the rows.
        "sum" adds the rows' losses. "none" gives the N losses, and the gradient of their sum.
    zero_infinity : bool, default False
        Whether a row that cannot spell its target has a loss of 0 instead of infinity. Its
        gradient is zero either way. A row needs a frame for each id, and one more between each
        two equal ids in a row.
    gradient : bool, default True
        Whether to compute the gradient.

    Returns
    -------
    loss : float, or ndarray of shape (N,) for "none"
        The loss in nats.
    dlogits : ndarray of shape (T, N, classes), or None
        The gradient with respect to `logits`, or None with ``gradient=False``.

    Raises
    ------
    MemoryError
        If a row's lattice is larger than the machine's memory. With the gradient, each thread
        holds 32 to 48 bytes × frames × labels for its row. Without it, the lattice is not kept.

    Notes
    -----
    An empty target has the loss of the all-blank path. A logit of -inf is allowed, but a row cannot
    spell its target if every path meets one. A frame with NaN, +inf or nothing but -inf makes its
    row's loss and gradient NaN, unless the row is too short for its target anyway. Frames past a
    row's length are not read.

    The loss runs on the CPU, threaded over rows, with the same bits on any number of threads. Each
    probability in the lattice is a float64 with a separate exponent, so long or peaked inputs do
    not underflow, and the recursion needs no logarithms.

    Examples
    --------
    Of the four equally likely paths over two frames, all but "blank, blank" spell [1], so the
    loss is -log(3 / 4).

    >>> import numpy as np
    >>> from rnnfast.training import ctc_loss
    >>> loss, dlogits = ctc_loss(np.zeros((2, 1, 2)), [[1]])
    >>> round(loss, 4), dlogits.shape
    (0.2877, (2, 1, 2))
    """
    scores = checks.floats("logits", logits)
    if scores.ndim != 3 or scores.shape[2] == 0:
        raise ValueError(f"logits has shape {scores.shape}, but must be (T, N, classes)")
    steps, rows, classes = scores.shape
    ids, sizes = concatenate_ids("targets", targets)
    if len(sizes) != rows:
        raise ValueError(f"targets has {len(sizes)} sequences, but logits has {rows} rows")
    frames = checks.integers("lengths", np.full(rows, steps) if lengths is None else lengths)
    blank = checks.integer("blank", blank, 0, classes - 1)
    checks.choice("reduction", reduction, ("mean", "sum", "none"))
    checks.flag("zero_infinity", zero_infinity)
    checks.flag("gradient", gradient)

    scales = 1 / (np.maximum(sizes, 1) * rows) if reduction == "mean" else np.ones(rows)
    losses, dlogits = _core.ctc_loss(
        scores, (ids, sizes), frames, blank, scales if gradient else None
    )
    if zero_infinity:
        losses[np.isinf(losses)] = 0
    if reduction == "none":
        return losses, dlogits
    return float((losses * scales).sum()), dlogits
