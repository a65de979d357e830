"""A training run's steps and epochs."""

from __future__ import annotations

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

from rnnfast import _checks
from rnnfast._module import Module
from rnnfast._ranks import Ranks
from rnnfast.training._averaging import Averager
from rnnfast.training._checkpoint import Checkpoint, Snapshot, copy_state
from rnnfast.training._history import Epoch, best_epoch
from rnnfast.training._optimizers import Optimizer

TrainStep = Callable[[Any, Any, np.random.Generator], tuple[Any, ...]]
Validate = Callable[[], float | tuple[float, float]]
Callback = Callable[[Epoch], object]
_MOST_SKIPS_IN_A_ROW = 20
_STEP_STREAM, _ORDER_STREAM = range(2)


class Deck(ABC):
    """Batches whose shuffle also changes which rows go together."""

    @abstractmethod
    def dealt(self, rng: np.random.Generator) -> Any: ...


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
    ranks: Ranks
    epoch_steps: int  # the most batches that any rank has

    def __post_init__(self) -> None:
        self._average = Averager(self.ranks)
        self._last_saved = time.monotonic()
        self._started = self._last_saved - self.now.seconds
        self._skips_in_a_row = 0
        self.optimizer._last_rate = None  # an earlier run's may differ between the ranks

    @property
    def _epoch_start(self) -> int:
        return len(self.now.epochs) * self.epoch_steps

    def restore(self) -> None:
        self.model._replace(self.now.weights)
        self.optimizer._state = self.now.optimizer

    def save(self) -> None:
        if self.checkpoint is not None:
            seconds = time.monotonic() - self._started
            self.checkpoint.write(self.now._replace(seconds=seconds), self.losses)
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
            disable=not (shown and self.ranks.is_first),
        )

    def train_epoch(self, shuffle: bool, bar: tqdm[Any]) -> None:
        batches, order = self.batches, np.arange(self.epoch_steps)
        if shuffle:
            rng = self._rng(_ORDER_STREAM, len(self.now.epochs))
            rng.shuffle(order)
            batches = batches.dealt(rng) if isinstance(batches, Deck) else batches
        for index in order[self.now.steps - self._epoch_start :]:
            self._step(*self._learn(batches, int(index)))
            bar.set_postfix_str(f"loss {self.losses[-1]:.4f}", refresh=False)
            bar.update()
            is_due = time.monotonic() - self._last_saved >= self.checkpoint_seconds
            dues, rates = zip(*self.ranks.gather((is_due, self.optimizer._last_rate)), strict=True)
            if len(set(rates)) > 1:
                raise ValueError(
                    f"the ranks' learning rates range from {min(rates)} to {max(rates)} at step "
                    f"{self.now.steps}: give them one schedule, sized by the most batches of any"
                )
            if dues[0]:
                self.save()

    def end_epoch(self, validate: Validate | None, keep_best: bool, bar: tqdm[Any]) -> None:
        taken = [loss for loss in self.losses[self._epoch_start :] if not math.isnan(loss)]
        train_loss = math.fsum(taken) / len(taken) if taken else math.nan
        valid_loss = None if validate is None else self._mean_of(validate())
        if valid_loss is not None and not math.isfinite(valid_loss):
            message = f"epoch {len(self.now.epochs) + 1} has a validation loss of {valid_loss}"
            warnings.warn(f"{message}, so it cannot be the best", RuntimeWarning, stacklevel=3)
        shown = "" if valid_loss is None else f", validation {valid_loss:.4f}"
        bar.set_postfix_str(f"loss {train_loss:.4f}{shown}", refresh=False)

        now = self.now
        seconds = self.ranks.first(time.monotonic() - self._started)
        epochs = (
            *now.epochs,
            Epoch(len(now.epochs) + 1, now.steps, train_loss, valid_loss, seconds),
        )
        best = now.weights if keep_best and best_epoch(epochs) == len(epochs) else now.best
        self.now = now._replace(epochs=epochs, best=best, state=None)

    def call(self, callbacks: Sequence[Callback]) -> None:
        answers = [callback(self.now.epochs[-1]) for callback in callbacks]
        stopped = any(answer is True or answer is np.True_ for answer in answers)
        stopped = any(self.ranks.gather(stopped))
        # A callback may have loaded other weights.
        weights = self.model._parameters()
        is_new = any(array is not self.now.weights.get(name) for name, array in weights.items())
        if self.ranks.size > 1 and any(self.ranks.gather(is_new)):
            self.model._replace(self.ranks.first(weights))
        self.now = self.now._replace(stopped=stopped, weights=self.model._parameters())

    def _mean_of(self, result: Any) -> float:
        """Of every rank's validation."""
        loss, count = result if isinstance(result, tuple) and len(result) == 2 else (result, 1)
        loss = _as_loss("validate's result", loss)
        count = _checks.number("validate's count", count, 0)
        total, total_loss = self.ranks.sum(np.array([count, count and count * loss], np.float64))
        return float(total_loss / total) if total else math.nan

    def _rng(self, *keys: int) -> np.random.Generator:
        return np.random.default_rng([self.now.seed, *keys])

    def _learn(self, batches: Sequence[Any], index: int) -> tuple[float, Any, Any, float]:
        now, rank = self.now, self.ranks.rank
        if index >= len(batches):  # another rank has more
            return 0, {}, now.state, 0
        rng = self._rng(_STEP_STREAM, now.steps, *([rank] if rank else []))
        result = self.train_step(batches[index], copy_state(now.state), rng)
        if not isinstance(result, tuple) or len(result) not in (3, 4):
            raise TypeError("train_step must return (loss, gradients, state); state may be None")
        loss, gradients, state, count = (*result, 1)[:4]
        count = _checks.number("train_step's count", count, 0)
        return _as_loss("train_step's loss", loss), gradients, state, count

    def _step(self, loss: float, gradients: Any, state: Any, count: float) -> None:
        now = self.now
        loss, gradients = self._average(now.weights, loss, gradients, count)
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
        if self._skips_in_a_row >= _MOST_SKIPS_IN_A_ROW:
            raise FloatingPointError(
                f"the loss or gradient was not finite {_MOST_SKIPS_IN_A_ROW} steps in a row: {cure}"
            )
        if self._skips_in_a_row == 1:
            message = (
                f"step {self.now.steps + 1} was skipped, as its loss or gradient is not finite"
            )
            warnings.warn(f"{message}: {cure}", RuntimeWarning, stacklevel=5)
