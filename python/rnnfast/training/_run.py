"""A training run in progress: its steps, its epochs and when it saves."""

from __future__ import annotations

import functools
import math
import reprlib
import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rnnfast._base import checks
from rnnfast._base.module import Module
from rnnfast._base.types import NamedGradients
from rnnfast._distributed import Replicas
from rnnfast.training._checkpoint import Checkpoint, Snapshot, copy_state
from rnnfast.training._history import Epoch, best_epoch
from rnnfast.training._optimizers import Optimizer
from rnnfast.training._progress import EpochProgress
from rnnfast.training._protocols import Batches, BatchSampler, Callback, TrainStep, Validate

_MAX_SKIPS_IN_A_ROW = 20
# These keys give the steps and the shuffles separate random streams from the run's one seed.
_STEP_STREAM, _ORDER_STREAM = range(2)


def _as_loss(name: str, value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be one number, got {reprlib.repr(value)}") from error


@dataclass
class Run:
    """The mutable state of one call to `fit`.

    `snapshot` is replaced in one assignment after each step. Ctrl-C may come while the model or
    the optimiser is half updated, but it always finds a consistent snapshot to restore and save.
    """

    model: Module
    train_step: TrainStep[Any, Any]
    batches: Batches[Any]
    optimizer: Optimizer
    checkpoint: Checkpoint | None
    checkpoint_seconds: float
    snapshot: Snapshot
    losses: list[float]
    replicas: Replicas
    epoch_steps: int  # an epoch's steps, which may outnumber this process's `batches`

    def __post_init__(self) -> None:
        self._last_saved = time.monotonic()
        self._started = self._last_saved - self.snapshot.seconds
        self._skips_in_a_row = 0
        self.optimizer._last_rate = None  # `end_step` must not compare an earlier run's rate

    @property
    def _epoch_start(self) -> int:
        return len(self.snapshot.epochs) * self.epoch_steps

    def restore(self) -> None:
        """Set the model's weights and the optimiser's state to the snapshot's."""
        self.model._replace(self.snapshot.weights)
        self.optimizer._state = self.snapshot.optimizer

    def save(self) -> None:
        if self.checkpoint is not None:
            seconds = time.monotonic() - self._started
            state = self.replicas.state_for_checkpoint(self.snapshot.state)
            snapshot = self.snapshot._replace(seconds=seconds, state=state)
            self.replicas.on_first(functools.partial(self.checkpoint.write, snapshot, self.losses))
            self._last_saved = time.monotonic()

    def should_stop(self, patience: int | None) -> bool:
        epochs_since_best = len(self.snapshot.epochs) - (best_epoch(self.snapshot.epochs) or 0)
        return self.snapshot.stopped or (patience is not None and epochs_since_best >= patience)

    def progress_bar(self, epochs: int, shown: bool, bits_per: str | None) -> EpochProgress:
        title = f"epoch {len(self.snapshot.epochs) + 1}/{epochs}"
        done = self.snapshot.steps - self._epoch_start
        shown = shown and self.replicas.is_first
        return EpochProgress(title, done, self.epoch_steps, shown, bits_per)

    def train_epoch(self, shuffle: bool, bar: EpochProgress) -> None:
        """Take the steps that remain in the epoch, which a resumed run may enter part-way."""
        batches, order = self.batches, np.arange(self.epoch_steps)
        if shuffle:
            rng = self._rng(_ORDER_STREAM, len(self.snapshot.epochs))
            rng.shuffle(order)
            if isinstance(batches, BatchSampler):
                batches = batches.resampled(rng)
        for index in order[self.snapshot.steps - self._epoch_start :]:
            self._apply_gradients(*self._compute_gradients(batches, int(index)))
            bar.show_losses(self.losses[-1])
            bar.advance()
            is_due = time.monotonic() - self._last_saved >= self.checkpoint_seconds
            if self.replicas.end_step(self.snapshot.steps, self.optimizer._last_rate, is_due):
                self.save()

    def end_epoch(self, validate: Validate | None, keep_best: bool, bar: EpochProgress) -> None:
        """Validate, record the epoch, and keep its weights if they are the best so far."""
        finite = [loss for loss in self.losses[self._epoch_start :] if not math.isnan(loss)]
        train_loss = math.fsum(finite) / len(finite) if finite else math.nan
        valid_loss = None if validate is None else self._validation_loss(validate())
        if valid_loss is not None and not math.isfinite(valid_loss):
            number = len(self.snapshot.epochs) + 1
            message = f"epoch {number} has a validation loss of {valid_loss}"
            warnings.warn(f"{message}, so it cannot be the best", RuntimeWarning, stacklevel=3)
        bar.show_losses(train_loss, valid_loss)

        snapshot = self.snapshot
        seconds = self.replicas.broadcast(time.monotonic() - self._started)
        epochs = (
            *snapshot.epochs,
            Epoch(len(snapshot.epochs) + 1, snapshot.steps, train_loss, valid_loss, seconds),
        )
        is_best = keep_best and best_epoch(epochs) == len(epochs)
        best = snapshot.weights if is_best else snapshot.best
        self.snapshot = snapshot._replace(epochs=epochs, best=best, state=None)

    def run_callbacks(self, callbacks: Sequence[Callback]) -> None:
        answers = [callback(self.snapshot.epochs[-1]) for callback in callbacks]
        stopped = self.replicas.any(any(answer is True or answer is np.True_ for answer in answers))
        # A callback may have loaded other weights.
        self.replicas.synchronise(self.model, self.snapshot.weights)
        self.snapshot = self.snapshot._replace(stopped=stopped, weights=self.model._parameters())

    def _validation_loss(self, result: Any) -> float:
        loss, count = result if isinstance(result, tuple) and len(result) == 2 else (result, 1)
        loss = _as_loss("validate's result", loss)
        return self.replicas.mean(loss, checks.number("validate's count", count, 0))

    def _rng(self, *keys: int) -> np.random.Generator:
        """Return a generator that depends only on the seed and `keys`, so resuming is exact."""
        return np.random.default_rng([self.snapshot.seed, *keys])

    def _compute_gradients(
        self, batches: Batches[Any], index: int
    ) -> tuple[float, NamedGradients, Any, float]:
        """Call `train_step`, and return its loss, gradients, state and count of terms."""
        snapshot = self.snapshot
        if index >= len(batches):  # Another rank has more batches, so this one adds a count of 0.
            return 0, {}, snapshot.state, 0
        rng = self._rng(_STEP_STREAM, snapshot.steps, *self.replicas.rng_keys)
        result = self.train_step(batches[index], copy_state(snapshot.state), rng)
        if not isinstance(result, tuple) or len(result) not in (3, 4):
            raise TypeError("train_step must return (loss, gradients, state); state may be None")
        loss, gradients, state = result[:3]
        count = checks.number("train_step's count", result[3] if len(result) == 4 else 1, 0)
        return _as_loss("train_step's loss", loss), gradients, state, count

    def _apply_gradients(
        self, loss: float, gradients: NamedGradients, state: Any, count: float
    ) -> None:
        """Update the weights, or skip a step that is not finite, and advance the snapshot."""
        snapshot = self.snapshot
        loss, gradients = self.replicas.average(snapshot.weights, loss, gradients, count)
        if math.isfinite(loss) and self.optimizer.step(self.model, gradients):
            self._skips_in_a_row = 0
        else:
            self._report_skip()
            loss, state = math.nan, None
        self.losses.append(loss)
        self.snapshot = snapshot._replace(
            steps=snapshot.steps + 1,
            state=state,
            weights=self.model._parameters(),
            optimizer=self.optimizer._state,
        )

    def _report_skip(self) -> None:
        """Warn of the first of several skipped steps in a row, and raise if there are too many."""
        self._skips_in_a_row += 1
        advice = "check the data for NaN, lower the learning rate or clip the gradients"
        if self._skips_in_a_row >= _MAX_SKIPS_IN_A_ROW:
            raise FloatingPointError(
                f"the loss or gradient was not finite {_MAX_SKIPS_IN_A_ROW} steps in a row: "
                f"{advice}"
            )
        if self._skips_in_a_row == 1:
            step = self.snapshot.steps + 1
            message = f"step {step} was skipped, as its loss or gradient is not finite"
            warnings.warn(f"{message}: {advice}", RuntimeWarning, stacklevel=5)
