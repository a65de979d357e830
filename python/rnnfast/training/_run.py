"""A training run's steps and epochs."""

from __future__ import annotations

import functools
import math
import reprlib
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm import tqdm

from rnnfast._base import checks
from rnnfast._base.module import Module
from rnnfast._distributed import Replicas
from rnnfast.training._checkpoint import Checkpoint, Snapshot, copy_state
from rnnfast.training._history import Epoch, best_epoch
from rnnfast.training._optimizers import Optimizer

TrainStep = Callable[[Any, Any, np.random.Generator], tuple[Any, ...]]
Validate = Callable[[], float | tuple[float, float]]
Callback = Callable[[Epoch], object]
_MAX_SKIPS_IN_A_ROW = 20
_STEP_STREAM, _ORDER_STREAM = range(2)


class BatchSampler(ABC):
    """Batches whose shuffle also changes which rows go together."""

    @abstractmethod
    def resampled(self, rng: np.random.Generator) -> Any: ...


def _as_loss(name: str, value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be one number, got {reprlib.repr(value)}") from error


@dataclass
class Run:
    """`now` is replaced in one assignment, so Ctrl-C at any moment finds a whole snapshot."""

    model: Module
    train_step: TrainStep
    batches: Sequence[Any]
    optimizer: Optimizer
    checkpoint: Checkpoint | None
    checkpoint_seconds: float
    now: Snapshot
    losses: list[float]
    replicas: Replicas
    epoch_steps: int  # at least len(batches), as another replica may have more

    def __post_init__(self) -> None:
        self._last_saved = time.monotonic()
        self._started = self._last_saved - self.now.seconds
        self._skips_in_a_row = 0
        self.optimizer._last_rate = None  # an earlier run's may differ between replicas

    @property
    def _epoch_start(self) -> int:
        return len(self.now.epochs) * self.epoch_steps

    def restore(self) -> None:
        self.model._replace(self.now.weights)
        self.optimizer._state = self.now.optimizer

    def save(self) -> None:
        if self.checkpoint is not None:
            seconds = time.monotonic() - self._started
            state = self.replicas.state_for_checkpoint(self.now.state)
            snapshot = self.now._replace(seconds=seconds, state=state)
            self.replicas.on_first(functools.partial(self.checkpoint.write, snapshot, self.losses))
            self._last_saved = time.monotonic()

    def should_stop(self, patience: int | None) -> bool:
        stale = len(self.now.epochs) - (best_epoch(self.now.epochs) or 0)
        return self.now.stopped or (patience is not None and stale >= patience)

    def progress_bar(self, epochs: int, shown: bool) -> tqdm[Any]:
        return tqdm(
            desc=f"epoch {len(self.now.epochs) + 1}/{epochs}",
            total=self.epoch_steps,
            initial=self.now.steps - self._epoch_start,
            unit="step",
            mininterval=0.5,
            disable=not (shown and self.replicas.is_first),
        )

    def train_epoch(self, shuffle: bool, bar: tqdm[Any]) -> None:
        batches, order = self.batches, np.arange(self.epoch_steps)
        if shuffle:
            rng = self._rng(_ORDER_STREAM, len(self.now.epochs))
            rng.shuffle(order)
            batches = batches.resampled(rng) if isinstance(batches, BatchSampler) else batches
        for index in order[self.now.steps - self._epoch_start :]:
            self._step(*self._learn(batches, int(index)))
            bar.set_postfix_str(f"loss {self.losses[-1]:.4f}", refresh=False)
            bar.update()
            is_due = time.monotonic() - self._last_saved >= self.checkpoint_seconds
            if self.replicas.end_step(self.now.steps, self.optimizer._last_rate, is_due):
                self.save()

    def end_epoch(self, validate: Validate | None, keep_best: bool, bar: tqdm[Any]) -> None:
        taken = [loss for loss in self.losses[self._epoch_start :] if not math.isnan(loss)]
        train_loss = math.fsum(taken) / len(taken) if taken else math.nan
        valid_loss = None if validate is None else self._validation_loss(validate())
        if valid_loss is not None and not math.isfinite(valid_loss):
            message = f"epoch {len(self.now.epochs) + 1} has a validation loss of {valid_loss}"
            warnings.warn(f"{message}, so it cannot be the best", RuntimeWarning, stacklevel=3)
        shown = "" if valid_loss is None else f", validation {valid_loss:.4f}"
        bar.set_postfix_str(f"loss {train_loss:.4f}{shown}", refresh=False)

        now = self.now
        seconds = self.replicas.broadcast(time.monotonic() - self._started)
        epochs = (
            *now.epochs,
            Epoch(len(now.epochs) + 1, now.steps, train_loss, valid_loss, seconds),
        )
        best = now.weights if keep_best and best_epoch(epochs) == len(epochs) else now.best
        self.now = now._replace(epochs=epochs, best=best, state=None)

    def call(self, callbacks: Sequence[Callback]) -> None:
        answers = [callback(self.now.epochs[-1]) for callback in callbacks]
        stopped = self.replicas.any(any(answer is True or answer is np.True_ for answer in answers))
        # A callback may have loaded other weights.
        self.replicas.synchronise(self.model, self.now.weights)
        self.now = self.now._replace(stopped=stopped, weights=self.model._parameters())

    def _validation_loss(self, result: Any) -> float:
        loss, count = result if isinstance(result, tuple) and len(result) == 2 else (result, 1)
        loss = _as_loss("validate's result", loss)
        return self.replicas.mean(loss, checks.number("validate's count", count, 0))

    def _rng(self, *keys: int) -> np.random.Generator:
        return np.random.default_rng([self.now.seed, *keys])

    def _learn(self, batches: Sequence[Any], index: int) -> tuple[float, Any, Any, float]:
        now = self.now
        if index >= len(batches):  # another replica has more
            return 0, {}, now.state, 0
        rng = self._rng(_STEP_STREAM, now.steps, *self.replicas.rng_keys)
        result = self.train_step(batches[index], copy_state(now.state), rng)
        if not isinstance(result, tuple) or len(result) not in (3, 4):
            raise TypeError("train_step must return (loss, gradients, state); state may be None")
        loss, gradients, state, count = (*result, 1)[:4]
        count = checks.number("train_step's count", count, 0)
        return _as_loss("train_step's loss", loss), gradients, state, count

    def _step(self, loss: float, gradients: Any, state: Any, count: float) -> None:
        now = self.now
        loss, gradients = self.replicas.average(now.weights, loss, gradients, count)
        if math.isfinite(loss) and self.optimizer.step(self.model, gradients):
            self._skips_in_a_row = 0
        else:
            self._report_skip()
            loss, state = math.nan, None
        self.losses.append(loss)
        self.now = now._replace(
            steps=now.steps + 1,
            state=state,
            weights=self.model._parameters(),
            optimizer=self.optimizer._state,
        )

    def _report_skip(self) -> None:
        self._skips_in_a_row += 1
        cure = "check the data for NaN, lower the learning rate or clip the gradients"
        if self._skips_in_a_row >= _MAX_SKIPS_IN_A_ROW:
            raise FloatingPointError(
                f"the loss or gradient was not finite {_MAX_SKIPS_IN_A_ROW} steps in a row: {cure}"
            )
        if self._skips_in_a_row == 1:
            message = (
                f"step {self.now.steps + 1} was skipped, as its loss or gradient is not finite"
            )
            warnings.warn(f"{message}: {cure}", RuntimeWarning, stacklevel=5)
