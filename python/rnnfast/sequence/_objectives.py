"""The losses of a network's scores against a batch's targets. Each is a mean over the batch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rnnfast._checks import Array
from rnnfast.training import cross_entropy, squared_error

# Takes the targets, the scores and each row's steps.
Objective = Callable[[Sequence[Any], Array, Array], tuple[float, Array]]


def of_classes(targets: Sequence[int], scores: Array, _steps: Array) -> tuple[float, Array]:
    return cross_entropy(scores, targets)


def of_values(targets: Sequence[Array], scores: Array, _steps: Array) -> tuple[float, Array]:
    return squared_error(scores, targets)


def of_frames(
    targets: Sequence[Array], scores: Array, _steps: Array, stack: int = 1
) -> tuple[float, Array]:
    """A step's scores are those of its `stack` frames, side by side."""
    steps, rows, _ = scores.shape
    padded = np.full((rows, steps * stack), -1)
    for row, labels in zip(padded, targets, strict=True):
        row[: len(labels)] = labels
    by_step = padded.reshape(rows, steps, stack).swapaxes(0, 1)
    loss, gradient = cross_entropy(scores.reshape(steps, rows, stack, -1), by_step)
    return loss, gradient.reshape(scores.shape)
