"""The losses of a network's scores against a batch's targets. Each is a mean over the batch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rnnfast._base.types import Array
from rnnfast.training import cross_entropy, squared_error


class Objective(NamedTuple):
    # Takes the targets, the scores and each row's steps.
    loss: Callable[[Sequence[Any], Array, Array], tuple[float, Array]]
    # How many terms the mean has, for these targets.
    terms: Callable[[Sequence[Any]], int] = len


OF_CLASSES = Objective(lambda targets, scores, _steps: cross_entropy(scores, targets))
OF_VALUES = Objective(lambda targets, scores, _steps: squared_error(scores, targets))


def of_frames(stack: int = 1) -> Objective:
    """A step's scores are those of its `stack` frames, side by side."""

    def loss(targets: Sequence[Array], scores: Array, _steps: Array) -> tuple[float, Array]:
        steps, rows, _ = scores.shape
        padded = np.full((rows, steps * stack), -1)
        for row, labels in zip(padded, targets, strict=True):
            row[: len(labels)] = labels
        by_step = padded.reshape(rows, steps, stack).swapaxes(0, 1)
        value, gradient = cross_entropy(scores.reshape(steps, rows, stack, -1), by_step)
        return value, gradient.reshape(scores.shape)

    return Objective(loss, lambda targets: sum(map(len, targets)))
