"""Everything that a run needs to go on, and its file."""

from __future__ import annotations

import dataclasses
import json
import reprlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rnnfast._base import checks
from rnnfast._base.module import Module
from rnnfast._base.types import Array, PathLike
from rnnfast._io.atomic import remove_partials, require_writable
from rnnfast._io.models import WEIGHTS_PREFIX, describe, read_like, read_tensor
from rnnfast._io.tensor_file import FileFormatError, open_tensors, write_tensors
from rnnfast.training._history import Epoch
from rnnfast.training._optimizers import Optimizer, OptimizerState

CHECKPOINT_SECONDS = 60.0


class Snapshot(NamedTuple):
    """A run between two steps. Nothing in it is ever written, so taking one copies nothing."""

    seed: int
    weights: dict[str, Array]
    optimizer: OptimizerState
    steps: int = 0
    state: Any = None  # carried from batch to batch
    epochs: tuple[Epoch, ...] = ()
    best: dict[str, Array] | None = None
    stopped: bool = False  # by a callback
    seconds: float = 0.0


class Checkpoint:
    """A checkpoint file, tied to the model, optimiser and settings of one run.

    `ranks` is the number of processes that train, which a resumed run must repeat.
    """

    def __init__(
        self,
        path: PathLike,
        model: Module,
        optimizer: Optimizer,
        settings: Mapping[str, Any],
        ranks: int,
    ) -> None:
        self._path, self._ranks = path, ranks
        self._model = model
        self._moment_count = optimizer._moment_count
        try:
            # As they will come back from the file, with lists for tuples.
            self._identity = json.loads(
                json.dumps(
                    {
                        "model": describe(model),
                        "settings": {"optimizer": type(optimizer).__name__, **settings},
                    }
                )
            )
        except TypeError as error:
            raise TypeError(f"settings must hold only JSON's types: {error}") from error

    def prepare(self, resume: bool) -> None:
        """Raise now if the file cannot be written, or holds a run that is not being resumed."""
        require_writable(self._path)
        if not resume and Path(self._path).exists():
            raise FileExistsError(
                f"{self._path} exists: pass resume=True, or delete it to start afresh"
            )
        remove_partials(self._path)

    def write(self, snapshot: Snapshot, losses: Sequence[float]) -> None:
        tensors = {WEIGHTS_PREFIX + name: array for name, array in snapshot.weights.items()}
        tensors |= {f"best.{name}": array for name, array in (snapshot.best or {}).items()}
        for name, moments in snapshot.optimizer.moments.items():
            tensors |= {f"moment{index}.{name}": array for index, array in enumerate(moments)}
        taken = np.array(losses[: snapshot.steps], np.float64)
        tensors |= {"losses": np.nan_to_num(taken), "skipped": np.isnan(taken)}
        header = {
            "kind": "Checkpoint",
            **self._identity,
            "ranks": self._ranks,
            "seed": snapshot.seed,
            "updates": snapshot.optimizer.steps,
            "state": _store_state(snapshot.state, "state", tensors),
            "epochs": [dataclasses.asdict(epoch) for epoch in snapshot.epochs],
            "stopped": snapshot.stopped,
            "seconds": snapshot.seconds,
        }
        write_tensors(self._path, header, tensors)

    def read(self) -> tuple[Snapshot, list[float]]:
        """Return the snapshot, and the losses of its steps."""
        with open_tensors(self._path) as (header, file):
            self._require_same_run(header)
            names = set(file.keys())
            moments = {
                name: [
                    read_tensor(file, f"moment{index}.{name}", *layout)
                    for index in range(self._moment_count)
                ]
                for name, layout in self._model._layout().items()
                if f"moment0.{name}" in names
            }
            has_best = any(name.startswith("best.") for name in names)
            marked = np.where(file.get_tensor("skipped"), np.nan, file.get_tensor("losses"))
            losses = [float(loss) for loss in marked]
            snapshot = Snapshot(
                seed=checks.integer("seed", header["seed"], 0, 2**64 - 1),
                weights=read_like(self._model, file, WEIGHTS_PREFIX),
                optimizer=OptimizerState(
                    checks.integer("updates", header["updates"], 0, 2**62), moments
                ),
                steps=len(losses),
                state=_load_state(header["state"], file.get_tensor),
                epochs=tuple(Epoch(**epoch) for epoch in header["epochs"]),
                best=read_like(self._model, file, "best.") if has_best else None,
                stopped=checks.flag("stopped", header["stopped"]),
                seconds=checks.number("seconds", header["seconds"]),
            )
            return snapshot, losses

    def _require_same_run(self, header: dict[str, Any]) -> None:
        if header["kind"] != "Checkpoint":
            raise FileFormatError(f"{self._path} is a saved {header['kind']}, not a checkpoint")
        if (ranks := header.get("ranks", 1)) != self._ranks:
            raise FileFormatError(
                f"{self._path} is from a run where the number of MPI ranks was {ranks}, not "
                f"{self._ranks}: resume with as many, or start afresh"
            )
        for part in ("settings", "model"):
            for name, stored, given in _differences(part, header[part], self._identity[part]):
                raise FileFormatError(
                    f"{self._path} is from a run where {name} was {reprlib.repr(stored)}, not "
                    f"{reprlib.repr(given)}: resume with the same settings, or start afresh"
                )


def _differences(name: str, stored: Any, given: Any) -> Iterator[tuple[str, Any, Any]]:
    """Keys that only `given` has are passed over: a later release may add options."""
    if isinstance(stored, dict) and isinstance(given, dict):
        for key, value in stored.items():
            yield from _differences(key, value, given.get(key))
    elif stored != given:
        yield name, stored, given


def _store_state(state: Any, name: str, tensors: dict[str, Array]) -> Any:
    """Move the arrays into `tensors`, and return the nest with their names in their place."""
    if state is None:
        return None
    if isinstance(state, np.ndarray):
        tensors[name] = state
        return name
    if isinstance(state, list | tuple):
        items = [_store_state(item, f"{name}.{index}", tensors) for index, item in enumerate(state)]
        return {"tuple": items} if isinstance(state, tuple) else items
    raise TypeError(
        f"train_step's state must be None, arrays, or tuples and lists of them, got "
        f"{type(state).__name__}"
    )


def _load_state(nest: Any, tensor: Callable[[str], Array]) -> Any:
    if isinstance(nest, str):
        return tensor(nest)
    if isinstance(nest, dict):
        return tuple(_load_state(nest["tuple"], tensor))
    return None if nest is None else [_load_state(item, tensor) for item in nest]


def copy_state(state: Any) -> Any:
    """The carried state, safe from a `train_step` that writes into it."""
    tensors: dict[str, Array] = {}
    nest = _store_state(state, "state", tensors)
    return _load_state(nest, lambda name: tensors[name].copy())
