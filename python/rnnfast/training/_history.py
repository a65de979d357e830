"""What a training run reports."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from rnnfast._base.types import Array


@dataclass(frozen=True)
class Epoch:
    """A finished epoch. `number` starts at 1; `steps` and `seconds` count from the run's start."""

    number: int
    steps: int
    train_loss: float
    valid_loss: float | None
    seconds: float


@dataclass(frozen=True, eq=False)
class History:
    """A run's epochs, and each step's loss: NaN where the step was skipped."""

    epochs: tuple[Epoch, ...]
    losses: Array

    @property
    def best_epoch(self) -> int | None:
        """The number of the epoch with the lowest validation loss."""
        return best_epoch(self.epochs)


def best_epoch(epochs: Sequence[Epoch]) -> int | None:
    scored = [
        (epoch.valid_loss, epoch.number)
        for epoch in epochs
        if epoch.valid_loss is not None and math.isfinite(epoch.valid_loss)
    ]
    return min(scored)[1] if scored else None
