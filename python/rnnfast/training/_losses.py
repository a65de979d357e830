"""Losses. Each returns its value and its gradient from one pass."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from rnnfast import _core
from rnnfast._base import checks
from rnnfast._base.types import Array

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def _scale(reduction: str, count: int) -> float:
    mean = checks.choice("reduction", reduction, ("mean", "sum")) == "mean"
    return 1 / max(count, 1) if mean else 1


def cross_entropy(
    logits: ArrayLike, targets: ArrayLike, *, reduction: str = "mean", gradient: bool = True
) -> tuple[float, Any]:
    """The softmax cross-entropy in nats, and the logits' gradient (None without `gradient`).

    `logits` is (..., classes) and `targets` is (...). A target of -1 is left out, as for padding.
    """
    scores = checks.floats("logits", logits)
    if scores.ndim == 0 or scores.shape[-1] == 0:
        raise ValueError(f"logits has shape {scores.shape}, but must be (..., classes)")
    ids = checks.require_shape("targets", checks.integers("targets", targets), scores.shape[:-1])
    scale = _scale(reduction, int(np.count_nonzero(ids != -1)))
    rows = scores.reshape(-1, scores.shape[-1])
    total, dlogits = _core.cross_entropy(rows, ids.ravel(), scale if gradient else None)
    return total * scale, dlogits.reshape(scores.shape) if gradient else None


def squared_error(
    outputs: ArrayLike, targets: ArrayLike, *, reduction: str = "mean"
) -> tuple[float, Array]:
    """The mean or sum of (outputs - targets)², and the outputs' gradient."""
    given = checks.floats("outputs", outputs)
    wanted = checks.reals("targets", targets, given.dtype)
    checks.require_shape("targets", wanted, given.shape)
    scale = _scale(reduction, given.size)
    total, doutputs = _core.squared_error(given, wanted, 2 * scale)
    return total * scale, doutputs
