"""The training objectives of a `SequenceNetwork`. Each loss is a mean over the batch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rnnfast._base.types import Array
from rnnfast.training import cross_entropy, squared_error


class Objective(NamedTuple):
    """A loss, with the number of terms in its mean, by which batches are weighted together."""

    # `loss` takes the targets, the scores and each row's steps.
    loss: Callable[[Sequence[Any], Array, Array], tuple[float, Array]]
    # `terms` takes the targets. By default each row is one term.
    terms: Callable[[Sequence[Any]], int] = len


CLASSIFICATION = Objective(lambda targets, scores, _steps: cross_entropy(scores, targets))
REGRESSION = Objective(lambda targets, scores, _steps: squared_error(scores, targets))


def frame_tagging(stack: int = 1) -> Objective:
    """Return the cross-entropy over frames, where a step holds the scores of `stack` frames."""

    def loss(targets: Sequence[Array], scores: Array, _steps: Array) -> tuple[float, Array]:
        steps, rows, _ = scores.shape
        padded = np.full((rows, steps * stack), -1)
        for row, labels in zip(padded, targets, strict=True):
            row[: len(labels)] = labels
        by_step = padded.reshape(rows, steps, stack).swapaxes(0, 1)
        value, gradient = cross_entropy(scores.reshape(steps, rows, stack, -1), by_step)
        return value, gradient.reshape(scores.shape)

    return Objective(loss, lambda targets: sum(map(len, targets)))
