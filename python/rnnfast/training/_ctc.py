"""The loss of connectionist temporal classification, which needs no alignment."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from rnnfast import _core
from rnnfast._base import checks
from rnnfast._base.types import Array

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def end_to_end(name: str, sequences: Iterable[ArrayLike]) -> tuple[Array, Array]:
    """Sequences of ids as the extension takes them: all their ids, and their sizes."""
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


def ctc_loss(
    logits: ArrayLike,
    targets: Iterable[ArrayLike],
    lengths: ArrayLike | None = None,
    *,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
    gradient: bool = True,
) -> tuple[Any, Any]:
    """The CTC loss in nats, and the logits' gradient (None without `gradient`).

    `logits` is (T, N, classes), unnormalised. `targets` is N sequences of class ids, without the
    blank, and `lengths` is each row's number of frames.

    "mean" divides each row's loss by its target's length, at least 1, and averages the rows.
    "sum" adds them. "none" gives the N losses, and the gradient of their sum.

    A row that cannot produce its target has a zero gradient and an infinite loss, or a loss of 0
    with `zero_infinity`.
    """
    scores = checks.floats("logits", logits)
    if scores.ndim != 3 or scores.shape[2] == 0:
        raise ValueError(f"logits has shape {scores.shape}, but must be (T, N, classes)")
    steps, rows, classes = scores.shape
    ids, sizes = end_to_end("targets", targets)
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
    return losses if reduction == "none" else float((losses * scales).sum()), dlogits
