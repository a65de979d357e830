"""The record of a training run: its epochs and each step's loss."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from rnnfast._base.types import Array


@dataclass(frozen=True)
class Epoch:
    """The record of a finished epoch, which `fit` gives to callbacks and keeps in the `History`.

    Attributes
    ----------
    number : int
        The epoch's number, starting at 1.
    steps : int
        The number of steps since the run began, including those that were skipped.
    train_loss : float
        The mean of the epoch's steps' losses, without those that were skipped.
    valid_loss : float or None
        The validation loss after the epoch, or None if the run does not validate.
    seconds : float
        The time since the run began. A resumed run counts on from its checkpoint.

    Examples
    --------
    >>> from rnnfast.training import SGD, Linear, fit
    >>> def train_step(batch, state, rng):
    ...     return 0.5, {"bias": [1.0]}, None
    >>> def report(epoch):
    ...     print(epoch.number, epoch.steps, epoch.train_loss)
    >>> model, batches = Linear(1, 1, seed=0), range(3)
    >>> _ = fit(model, train_step, batches, SGD(0.1), epochs=2, callbacks=[report], progress=False)
    1 3 0.5
    2 6 0.5
    """

    number: int
    steps: int
    train_loss: float
    valid_loss: float | None
    seconds: float


@dataclass(frozen=True, eq=False)
class History:
    """The record of a training run, which `fit` returns.

    Attributes
    ----------
    epochs : tuple of Epoch
        The finished epochs, including those from before the run was resumed.
    losses : ndarray of shape (steps,)
        Each step's training loss, or NaN where the step was skipped.

    Examples
    --------
    >>> from rnnfast.training import SGD, Linear, fit
    >>> def train_step(batch, state, rng):
    ...     return 0.5, {"bias": [1.0]}, None
    >>> valid_losses = iter([0.9, 0.4, 0.6])
    >>> history = fit(
    ...     Linear(1, 1, seed=0), train_step, range(4), SGD(0.1),
    ...     epochs=3, validate=lambda: next(valid_losses), progress=False,
    ... )
    >>> len(history.epochs), history.losses.shape, history.best_epoch
    (3, (12,), 2)
    """

    epochs: tuple[Epoch, ...]
    losses: Array

    @property
    def best_epoch(self) -> int | None:
        """The number of the first epoch with the lowest finite validation loss, or else None."""
        return best_epoch(self.epochs)


def best_epoch(epochs: Sequence[Epoch]) -> int | None:
    scored = [
        (epoch.valid_loss, epoch.number)
        for epoch in epochs
        if epoch.valid_loss is not None and math.isfinite(epoch.valid_loss)
    ]
    return min(scored)[1] if scored else None
