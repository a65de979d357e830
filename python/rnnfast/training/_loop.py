"""The training loop that every task shares."""

from __future__ import annotations

import math
import reprlib
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from rnnfast import _checks
from rnnfast._checks import Seed
from rnnfast._module import Module
from rnnfast._storage import PathLike, remove_partials, require_writable
from rnnfast.training._checkpoint import Checkpoint, Snapshot, copy_state
from rnnfast.training._history import Epoch, History, best_epoch
from rnnfast.training._optimizers import Optimizer, require_module

TrainStep = Callable[[Any, Any, np.random.Generator], tuple[float, Any, Any]]
Callback = Callable[[Epoch], object]
_MOST_SKIPS_IN_A_ROW = 20
_STEP_STREAM, _ORDER_STREAM = range(2)


def fit(
    model: Module,
    train_step: TrainStep,
    batches: Sequence[Any],
    optimizer: Optimizer,
    *,
    epochs: int = 1,
    shuffle: bool = False,
    validate: Callable[[], float] | None = None,
    patience: int | None = None,
    keep_best: bool = True,
    callbacks: Sequence[Callback] = (),
    checkpoint: PathLike | None = None,
    checkpoint_seconds: float = 60,
    resume: bool = False,
    settings: Mapping[str, Any] | None = None,
    seed: Seed = None,
    progress: bool = True,
) -> History:
    """Train `model` in place. The arguments are described in docs/training.md.

    `train_step(batch, state, rng)` returns (loss, gradients, state). `state` is None at the start
    of an epoch, and otherwise what the step before returned. `rng` depends only on the seed and
    the step's number, so a resumed run repeats an unbroken one.
    """
    require_module(model)
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"optimizer must be an SGD or AdamW, got {type(optimizer).__name__}")
    indexed = hasattr(batches, "__getitem__") and not isinstance(batches, Mapping)
    if not (indexed and hasattr(batches, "__len__")):
        raise TypeError(
            f"batches must have a length and be indexed by position, got {type(batches).__name__}"
        )
    if len(batches) == 0:
        raise ValueError("batches is empty")
    callbacks = _checks.sequence("callbacks", callbacks)
    for function in (train_step, *callbacks, *([] if validate is None else [validate])):
        if not callable(function):
            raise TypeError(f"train_step, validate and callbacks take functions, got {function!r}")
    epochs = _checks.integer("epochs", epochs, 1)
    shuffle, keep_best = _checks.flag("shuffle", shuffle), _checks.flag("keep_best", keep_best)
    resume = _checks.flag("resume", resume)
    if patience is not None:
        patience = _checks.integer("patience", patience, 1)
        if validate is None:
            raise ValueError("patience needs validate")
    if resume and checkpoint is None:
        raise ValueError("resume needs checkpoint, the file to resume from")

    file = None
    if checkpoint is not None:
        require_writable(checkpoint)
        if not resume and Path(checkpoint).exists():
            raise FileExistsError(
                f"{checkpoint} exists: pass resume=True, or delete it to start afresh"
            )
        identity = {**(settings or {}), "batches": len(batches), "shuffle": shuffle}
        file = Checkpoint(checkpoint, model, optimizer, identity)
        remove_partials(checkpoint)
    if file is not None and resume:
        now, losses = file.read()
    else:
        now, losses = Snapshot(_checks.draw_seed(seed), model._parameters(), optimizer._state), []

    interval = _checks.number("checkpoint_seconds", checkpoint_seconds, 0)
    run = _Run(model, train_step, batches, optimizer, file, interval, now, losses)
    run.restore()
    try:
        while len(run.now.epochs) < epochs and not run.should_stop(patience):
            with run.progress_bar(epochs, progress) as bar:
                run.train_epoch(shuffle, bar)
                run.end_epoch(validate, keep_best, bar)
            run.call(callbacks)
            run.save()
    except KeyboardInterrupt:
        run.restore()
        run.save()
        raise
    if keep_best and run.now.best is not None:
        model._replace(run.now.best)
    return History(run.now.epochs, np.array(losses))


def _as_loss(name: str, value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be one number, got {reprlib.repr(value)}") from error


@dataclass
class _Run:
    """`now` is replaced in one assignment, so Ctrl-C at any moment finds a whole snapshot."""

    model: Module
    train_step: TrainStep
    batches: Sequence[Any]
    optimizer: Optimizer
    checkpoint: Checkpoint | None
    checkpoint_seconds: float
    now: Snapshot
    losses: list[float]

    def __post_init__(self) -> None:
        self._last_saved = time.monotonic()
        self._started = self._last_saved - self.now.seconds
        self._skips_in_a_row = 0

    @property
    def _epoch_start(self) -> int:
        return len(self.now.epochs) * len(self.batches)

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
            total=len(self.batches),
            initial=self.now.steps - self._epoch_start,
            unit="step",
            mininterval=0.5,
            disable=not shown,
        )

    def train_epoch(self, shuffle: bool, bar: tqdm[Any]) -> None:
        batches, order = self.batches, np.arange(len(self.batches))
        if shuffle:
            rng = self._rng(_ORDER_STREAM, len(self.now.epochs))
            rng.shuffle(order)
            # rnnfast's own tasks also change which rows share a batch.
            batches = batches._dealt(rng) if hasattr(batches, "_dealt") else batches
        for index in order[self.now.steps - self._epoch_start :]:
            self._step(batches[int(index)])
            bar.set_postfix_str(f"loss {self.losses[-1]:.4f}", refresh=False)
            bar.update()
            if time.monotonic() - self._last_saved >= self.checkpoint_seconds:
                self.save()

    def end_epoch(
        self, validate: Callable[[], float] | None, keep_best: bool, bar: tqdm[Any]
    ) -> None:
        taken = [loss for loss in self.losses[self._epoch_start :] if not math.isnan(loss)]
        train_loss = math.fsum(taken) / len(taken) if taken else math.nan
        valid_loss = None if validate is None else _as_loss("validate's result", validate())
        if valid_loss is not None and not math.isfinite(valid_loss):
            message = f"epoch {len(self.now.epochs) + 1} has a validation loss of {valid_loss}"
            warnings.warn(f"{message}, so it cannot be the best", RuntimeWarning, stacklevel=3)
        shown = "" if valid_loss is None else f", validation {valid_loss:.4f}"
        bar.set_postfix_str(f"loss {train_loss:.4f}{shown}", refresh=False)

        now = self.now
        seconds = time.monotonic() - self._started
        epochs = (
            *now.epochs,
            Epoch(len(now.epochs) + 1, now.steps, train_loss, valid_loss, seconds),
        )
        best = now.weights if keep_best and best_epoch(epochs) == len(epochs) else now.best
        self.now = now._replace(epochs=epochs, best=best, state=None)

    def call(self, callbacks: Sequence[Callback]) -> None:
        answers = [callback(self.now.epochs[-1]) for callback in callbacks]
        stopped = any(answer is True or answer is np.True_ for answer in answers)
        # A callback may have loaded other weights.
        self.now = self.now._replace(stopped=stopped, weights=self.model._parameters())

    def _rng(self, stream: int, number: int) -> np.random.Generator:
        return np.random.default_rng([self.now.seed, stream, number])

    def _step(self, batch: Any) -> None:
        now = self.now
        result = self.train_step(batch, copy_state(now.state), self._rng(_STEP_STREAM, now.steps))
        if not isinstance(result, tuple) or len(result) != 3:
            raise TypeError("train_step must return (loss, gradients, state); state may be None")
        loss, gradients, state = _as_loss("train_step's loss", result[0]), result[1], result[2]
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
