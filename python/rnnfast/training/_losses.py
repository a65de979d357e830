"""Cross-entropy and squared error. Each computes its value and its gradient in one pass."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, overload

import numpy as np

from rnnfast import _core
from rnnfast._base import checks
from rnnfast._base.types import Array

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def _reduction_scale(reduction: str, count: int) -> float:
    if checks.choice("reduction", reduction, ("mean", "sum")) == "mean":
        return 1 / max(count, 1)
    return 1


@overload
def cross_entropy(
    logits: ArrayLike, targets: ArrayLike, *, reduction: str = ..., gradient: Literal[True] = ...
) -> tuple[float, Array]: ...
@overload
def cross_entropy(
    logits: ArrayLike, targets: ArrayLike, *, reduction: str = ..., gradient: Literal[False]
) -> tuple[float, None]: ...
@overload
def cross_entropy(
    logits: ArrayLike, targets: ArrayLike, *, reduction: str = ..., gradient: bool
) -> tuple[float, Array | None]: ...
def cross_entropy(
    logits: ArrayLike, targets: ArrayLike, *, reduction: str = "mean", gradient: bool = True
) -> tuple[float, Array | None]:
    """Compute the softmax cross-entropy and its gradient.

    For one position with the logits z and the target class k::

        loss = log(sum(exp(z))) - z[k]
        dlogits = softmax(z) - one_hot(k)

    Parameters
    ----------
    logits : array of shape (..., classes)
        Unnormalised scores. float32 stays float32, and any other type becomes float64.
    targets : integer array of shape (...)
        Each position's class. A position whose target is -1 is left out, as padding should be.
    reduction : {"mean", "sum"}, default "mean"
        How the positions' losses are combined. The mean is over those that are not left out.
    gradient : bool, default True
        Whether to compute the gradient.

    Returns
    -------
    loss : float
        The loss in nats.
    dlogits : ndarray of shape (..., classes), or None
        The gradient of `loss` with respect to `logits`, or None with ``gradient=False``.

    Examples
    --------
    Four equally likely classes cost log(4) nats. The second row is padding.

    >>> import numpy as np
    >>> from rnnfast.training import cross_entropy
    >>> loss, dlogits = cross_entropy(np.zeros((2, 4)), [3, -1])
    >>> round(loss, 4)
    1.3863
    >>> dlogits.round(2).tolist()
    [[0.25, 0.25, 0.25, -0.75], [0.0, 0.0, 0.0, 0.0]]
    """
    scores = checks.floats("logits", logits)
    if scores.ndim == 0 or scores.shape[-1] == 0:
        raise ValueError(f"logits has shape {scores.shape}, but must be (..., classes)")
    ids = checks.require_shape("targets", checks.integers("targets", targets), scores.shape[:-1])
    scale = _reduction_scale(reduction, int(np.count_nonzero(ids != -1)))
    rows = scores.reshape(-1, scores.shape[-1])
    total, dlogits = _core.cross_entropy(rows, ids.ravel(), scale if gradient else None)
    return total * scale, dlogits.reshape(scores.shape) if gradient else None


def squared_error(
    outputs: ArrayLike, targets: ArrayLike, *, reduction: str = "mean"
) -> tuple[float, Array]:
    """Compute the squared error and its gradient, as `torch.nn.MSELoss` does.

    With n the number of elements for the mean, and 1 for the sum::

        loss = sum((outputs - targets)²) / n
        doutputs = 2 * (outputs - targets) / n

    Parameters
    ----------
    outputs : array of any shape
        The predictions. float32 stays float32, and any other type becomes float64.
    targets : array, shaped as `outputs`
        The true values. They are not broadcast.
    reduction : {"mean", "sum"}, default "mean"
        How the elements' errors are combined.

    Returns
    -------
    loss : float
        The mean or the sum of the squared errors.
    doutputs : ndarray, shaped as `outputs`
        The gradient of `loss` with respect to `outputs`.

    Examples
    --------
    >>> from rnnfast.training import squared_error
    >>> loss, doutputs = squared_error([1.0, 4.0], [1.0, 1.0])
    >>> loss, doutputs.tolist()
    (4.5, [0.0, 3.0])
    """
    given = checks.floats("outputs", outputs)
    wanted = checks.reals("targets", targets, given.dtype)
    checks.require_shape("targets", wanted, given.shape)
    scale = _reduction_scale(reduction, given.size)
    total, doutputs = _core.squared_error(given, wanted, 2 * scale)
    return total * scale, doutputs
