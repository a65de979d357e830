"""The training objectives of a `SequenceNetwork`. Each loss is a mean over the batch.

Weights multiply the terms, but the sum is still divided by the number of terms. Dividing by the
batch's own total would cancel the weights wherever like rows share a batch.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rnnfast._base.types import Array
from rnnfast.training import cross_entropy, squared_error


class Objective(NamedTuple):
    """A loss, with the number of terms in its mean, by which batches are weighted together."""

    # `loss` takes the targets, the scores and each row's steps. Those here also take `weights`,
    # with one for each term.
    loss: Callable[..., tuple[float, Array]]
    # `terms` takes the targets. By default each row is one term.
    terms: Callable[[Sequence[Any]], int] = len


def _weighted(losses: Array, gradient: Array, weights: Array, terms: int) -> tuple[float, Array]:
    value = float((losses * weights).sum()) / max(terms, 1)
    return value, gradient * weights[..., None].astype(gradient.dtype)


def _classification(
    targets: Any, scores: Array, _steps: Array, weights: Any = None
) -> tuple[float, Array]:
    value, gradient = cross_entropy(scores, targets)
    if weights is None:
        return value, gradient
    # The kernel gives only the total, so the terms are computed again.
    ids, shifted = np.asarray(targets), scores - scores.max(-1, keepdims=True)
    losses = (
        np.log(np.exp(shifted).sum(-1)) - np.take_along_axis(shifted, ids[..., None], -1)[..., 0]
    )
    return _weighted(losses, gradient, np.asarray(weights), int(np.count_nonzero(ids != -1)))


def _regression(
    targets: Any, scores: Array, _steps: Array, weights: Any = None
) -> tuple[float, Array]:
    value, gradient = squared_error(scores, targets)
    if weights is None:
        return value, gradient
    losses = np.square(scores - np.asarray(targets)).mean(1)
    return _weighted(losses, gradient, np.asarray(weights), len(losses))


CLASSIFICATION = Objective(_classification)
REGRESSION = Objective(_regression)


def frame_tagging(stack: int = 1) -> Objective:
    """Return the cross-entropy over frames, where a step holds the scores of `stack` frames."""

    def loss(
        targets: Sequence[Array], scores: Array, steps: Array, weights: Any = None
    ) -> tuple[float, Array]:
        longest, rows, _ = scores.shape

        def by_step(by_row: Sequence[Array], padding: float) -> Array:
            padded = np.full((rows, longest * stack), padding)
            for row, values in zip(padded, by_row, strict=True):
                row[: len(values)] = values
            return padded.reshape(rows, longest, stack).swapaxes(0, 1)

        value, gradient = _classification(
            by_step(targets, -1),
            scores.reshape(longest, rows, stack, -1),
            steps,
            None if weights is None else by_step(weights, 0.0),
        )
        return value, gradient.reshape(scores.shape)

    return Objective(loss, lambda targets: sum(map(len, targets)))
