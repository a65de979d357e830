"""The training loop that every task shares."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rnnfast._base import checks
from rnnfast._base.module import Module
from rnnfast._base.types import PathLike, Seed
from rnnfast._distributed import Replicas, joined
from rnnfast.training._checkpoint import CHECKPOINT_SECONDS, Checkpoint, Snapshot
from rnnfast.training._history import History
from rnnfast.training._optimizers import Optimizer, require_module
from rnnfast.training._run import Callback, Run, TrainStep, Validate


def fit(
    model: Module,
    train_step: TrainStep,
    batches: Sequence[Any],
    optimizer: Optimizer,
    *,
    epochs: int = 1,
    shuffle: bool = False,
    validate: Validate | None = None,
    patience: int | None = None,
    keep_best: bool = True,
    callbacks: Sequence[Callback] = (),
    checkpoint: PathLike | None = None,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    resume: bool = False,
    settings: Mapping[str, Any] | None = None,
    seed: Seed = None,
    progress: bool = True,
    comm: Any = None,
) -> History:
    """Train `model` in place. The arguments are described in docs/training.md.

    `train_step(batch, state, rng)` returns (loss, gradients, state). `state` is None at the start
    of an epoch, and otherwise what the step before returned. `rng` depends only on the seed and
    the step's number, so a resumed run repeats an unbroken one. With `comm`, a fourth item is the
    count that the loss is a mean over.
    """
    with joined(comm):
        replicas = Replicas(comm)
        with replicas.failing_together():
            callbacks = checks.sequence("callbacks", callbacks)
            functions = train_step, *callbacks, *([] if validate is None else [validate])
            _require_parts(model, optimizer, batches, functions)
            epochs, resume = checks.integer("epochs", epochs, 1), checks.flag("resume", resume)
            shuffle = checks.flag("shuffle", shuffle)
            keep_best = checks.flag("keep_best", keep_best)
            interval = checks.number("checkpoint_seconds", checkpoint_seconds, 0)
            if patience is not None:
                patience = checks.integer("patience", patience, 1)
                if validate is None:
                    raise ValueError("patience needs validate")
            if resume and checkpoint is None:
                raise ValueError("resume needs checkpoint, the file to resume from")
        replicas.require_same(
            {
                **{f"the model's {name}": form for name, form in model._layout().items()},
                **optimizer._settings(),
                "epochs": epochs,
                "shuffle": shuffle,
                "patience": patience,
                "keep_best": keep_best,
                "resume": resume,
                "whether validate is given": validate is not None,
                "whether checkpoint is given": checkpoint is not None,
            }
        )
        epoch_steps = replicas.max(len(batches))
        if epoch_steps == 0:
            raise ValueError("batches is empty")

        file = None
        if checkpoint is not None:
            identity = {**(settings or {}), "batches": epoch_steps, "shuffle": shuffle}
            file = Checkpoint(checkpoint, model, optimizer, identity, replicas.size)
            replicas.on_first(functools.partial(file.prepare, resume))
        if file is not None and resume:
            now, losses = replicas.on_first(file.read)
            now = now._replace(state=replicas.state_from_checkpoint(now.state))
        else:
            now = Snapshot(checks.draw_seed(seed), model._parameters(), optimizer._state)
            now, losses = replicas.broadcast(now), []

        run = Run(
            model,
            train_step,
            batches,
            optimizer,
            file,
            interval,
            now,
            losses,
            replicas,
            epoch_steps,
        )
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
            if replicas.can_save_when_interrupted:
                run.save()
            raise
    if keep_best and run.now.best is not None:
        model._replace(run.now.best)
    return History(run.now.epochs, np.array(losses))


def _require_parts(
    model: object, optimizer: object, batches: object, functions: Sequence[object]
) -> None:
    require_module(model)
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"optimizer must be an SGD or AdamW, got {type(optimizer).__name__}")
    indexed = hasattr(batches, "__getitem__") and not isinstance(batches, Mapping)
    if not (indexed and hasattr(batches, "__len__")):
        raise TypeError(
            f"batches must have a length and be indexed by position, got {type(batches).__name__}"
        )
    for function in functions:
        if not callable(function):
            raise TypeError(f"train_step, validate and callbacks take functions, got {function!r}")
