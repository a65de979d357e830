"""`fit`, the training loop that every task shares."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Mapping, Sequence

import numpy as np

from rnnfast._base import checks
from rnnfast._base.interrupts import sigterm_as_interrupt
from rnnfast._base.module import Module
from rnnfast._base.types import Communicator, PathLike, Seed
from rnnfast._distributed import Replicas, joined
from rnnfast.training._checkpoint import CHECKPOINT_SECONDS, Checkpoint, Snapshot
from rnnfast.training._history import History
from rnnfast.training._optimizers import Optimizer, require_module
from rnnfast.training._protocols import Batch, Batches, Callback, CarriedState, TrainStep, Validate
from rnnfast.training._run import Run


def fit(
    model: Module,
    train_step: TrainStep[Batch, CarriedState],
    batches: Batches[Batch],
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
    settings: Mapping[str, object] | None = None,
    seed: Seed = None,
    progress: bool = True,
    bits_per: str | None = None,
    comm: Communicator | None = None,
) -> History:
    """Train a model in place, with validation, early stopping and checkpoints.

    A step whose loss, gradient or update is not finite is skipped with a `RuntimeWarning`, and the
    carried state starts again from None. A validation loss that is not finite also warns, and is
    never the best.

    Parameters
    ----------
    model : layer or Model
        The model to train.
    train_step : callable
        ``train_step(batch, state, rng)`` returns ``(loss, gradients, state)``. `gradients` is a
        dict, keyed as the state dict or nested by child, and a weight without one stays as it is.
        `state` is None at the start of an epoch, and then what the previous step returned: None,
        or arrays in tuples and lists. Return a layer's final state for truncated BPTT. Take all
        randomness from `rng`, a `numpy.random.Generator` that depends only on the seed and the
        step's number. A fourth item may give the number of terms that the loss is a mean over,
        which is 1 by default and matters only with `comm`.
    batches : sequence
        The batches of one epoch. It needs only ``len()`` and indexing by position, so it may read
        each batch from disk.
    optimizer : SGD or AdamW
        The optimiser. It keeps its moments and its count of updates after the run.
    epochs : int, default 1
        The number of passes over `batches`, including those before the run was resumed.
    shuffle : bool, default False
        Whether each epoch takes the batches in a new random order.
    validate : callable, optional
        Is called without arguments after each epoch, and returns the validation loss, where lower
        is better. It may instead return ``(loss, count)``, for `comm`.
    patience : int, optional
        Stop after this many epochs without a lower validation loss. It needs `validate`.
    keep_best : bool, default True
        Whether to end with the weights of the epoch with the lowest validation loss. Otherwise,
        or without `validate`, the last weights are kept.
    callbacks : sequence of callable, default ()
        Each is called with the `Epoch` after it ends. Returning True ends the run.
    checkpoint : str or path, optional
        A file for the weights, the best weights, the optimiser's moments, the carried state and the
        history. It is written after each epoch, every `checkpoint_seconds` and at a signal. Ctrl-C
        then raises `KeyboardInterrupt`, and SIGTERM ends the process, unless the program has a
        handler of its own. The file stays after the run, so `resume` with more `epochs` trains on,
        unless a callback ended the run.
    checkpoint_seconds : float, default 60.0
        The time between checkpoints within an epoch.
    resume : bool, default False
        Whether to go on from `checkpoint`, which must then exist. Build the optimiser with the
        same arguments, as they are not stored. On the same CPU target, whatever the cores and
        threads, the run then ends with the same bits as an unbroken one.
    settings : dict, optional
        Values of JSON's types that identify the run, such as the rate and a hash of the data.
        `resume` refuses a checkpoint whose values differ.
    seed : int, numpy.random.Generator or None, default None
        Fixes the order of the batches and each step's `rng`. None takes fresh entropy, and a
        resumed run uses the stored seed.
    progress : bool, default True
        Whether to show a progress bar for each epoch, on stderr. If that is not a terminal, it gets
        a line for each epoch, and one a minute within it.
    bits_per : str, optional
        For a loss in nats, what it is a mean over, such as "word". The bars and lines then show
        bits per word. Callbacks and the `History` still get the losses as they were returned.
    comm : mpi4py communicator, optional
        Trains data-parallel over its ranks, which all end with the same weights. Each rank gives
        its own `batches`, and the same optimiser, schedule and other options. Step i takes batch i
        of every rank that has so many, and averages their losses and gradients by the counts that
        `train_step` returns. Validation losses are averaged likewise. The initial weights and the
        seed are those of rank 0, which alone reads and writes the checkpoint. With several ranks,
        a signal writes none.

    Returns
    -------
    History
        Its `epochs` has a record of each epoch, `losses` each step's loss, and `best_epoch` the
        number of the epoch with the lowest validation loss.

    Raises
    ------
    FileExistsError
        If `checkpoint` exists and `resume` is False.
    ValueError
        If `checkpoint` is from a run with another model, other settings or another number of ranks.
    FloatingPointError
        If twenty steps in a row are skipped. The model keeps its last good weights.

    Examples
    --------
    >>> import numpy as np
    >>> from rnnfast.training import SGD, Linear, fit, squared_error
    >>> model = Linear(2, 1, seed=0)
    >>> def train_step(batch, state, rng):
    ...     x, targets = batch
    ...     y, backward = model.vjp(x)
    ...     loss, dy = squared_error(y, targets)
    ...     return loss, backward(dy).params, None
    >>> inputs = np.random.default_rng(0).normal(size=(20, 16, 2))
    >>> batches = [(x, 3 * x[:, :1] - x[:, 1:]) for x in inputs]
    >>> history = fit(model, train_step, batches, SGD(0.1), epochs=3, seed=0, progress=False)
    >>> model.state_dict()["weight"].round(1).tolist()
    [[3.0, -1.0]]
    """
    with joined(comm), contextlib.ExitStack() as signals:
        replicas = Replicas(comm)
        with replicas.failing_together():
            callbacks = checks.sequence("callbacks", callbacks)
            functions = train_step, *callbacks, *([] if validate is None else [validate])
            _require_argument_types(model, optimizer, batches, functions)
            epochs, resume = checks.integer("epochs", epochs, 1), checks.flag("resume", resume)
            shuffle = checks.flag("shuffle", shuffle)
            keep_best = checks.flag("keep_best", keep_best)
            interval = checks.number("checkpoint_seconds", checkpoint_seconds, 0)
            if patience is not None:
                patience = checks.integer("patience", patience, 1)
                if validate is None:
                    raise ValueError("patience needs validate")
            if not isinstance(bits_per, str | None):
                raise TypeError(f"bits_per must be a noun, such as 'word', got {bits_per!r}")
            if resume and checkpoint is None:
                raise ValueError("resume needs checkpoint, the file to resume from")
        replicas.require_same(
            {
                **{f"the model's {name}": layout for name, layout in model._layout().items()},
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
            snapshot, losses = replicas.on_first(file.read)
            snapshot = snapshot._replace(state=replicas.state_from_checkpoint(snapshot.state))
        else:
            snapshot = Snapshot(checks.draw_seed(seed), model._parameters(), optimizer._state)
            snapshot, losses = replicas.broadcast(snapshot), []

        run = Run(
            model,
            train_step,
            batches,
            optimizer,
            file,
            interval,
            snapshot,
            losses,
            replicas,
            epoch_steps,
        )
        run.restore()
        if file is not None and replicas.can_save_when_interrupted:
            signals.enter_context(sigterm_as_interrupt())
        try:
            while len(run.snapshot.epochs) < epochs and not run.should_stop(patience):
                with run.progress_bar(epochs, progress, bits_per) as bar:
                    run.train_epoch(shuffle, bar)
                    run.end_epoch(validate, keep_best, bar)
                run.run_callbacks(callbacks)
                run.save()
        except KeyboardInterrupt:
            run.restore()
            if replicas.can_save_when_interrupted:
                run.save()
            raise
    if keep_best and run.snapshot.best is not None:
        model._replace(run.snapshot.best)
    return History(run.snapshot.epochs, np.array(losses))


def _require_argument_types(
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
