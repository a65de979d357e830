"""A snapshot of a training run, and the checkpoint file from which the run can resume."""

from __future__ import annotations

import dataclasses
import json
import os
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
    """A run's state between two steps. Its arrays are never written, so it needs no copies."""

    seed: int
    weights: dict[str, Array]
    optimizer: OptimizerState
    steps: int = 0
    state: Any = None  # what `train_step` carries from batch to batch
    epochs: tuple[Epoch, ...] = ()
    best: dict[str, Array] | None = None  # the weights of the best epoch
    stopped: bool = False  # whether a callback has ended the run
    seconds: float = 0.0


@dataclasses.dataclass(frozen=True)
class NotedPath:
    """A checkpoint's path, with further entries for its header, which resuming ignores.

    As a path, it reaches the checkpoint through any task's `train` and through `fit`.
    """

    path: PathLike
    notes: Mapping[str, object]

    def __fspath__(self) -> str:
        return os.fspath(self.path)


class Checkpoint:
    """A checkpoint file, tied to the model, optimiser and settings of one run.

    A run can resume from it only with the same model, `settings` and number of `processes`.
    """

    def __init__(
        self,
        path: PathLike,
        model: Module,
        optimizer: Optimizer,
        settings: Mapping[str, Any],
        processes: int,
    ) -> None:
        noted = path if isinstance(path, NotedPath) else NotedPath(path, {})
        self._path, self._notes, self._processes = noted.path, noted.notes, processes
        self._model = model
        self._moment_count = optimizer._moment_count
        try:
            # The round trip turns tuples into lists, so that they equal what the file gives back.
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
        """Raise before training if the file is unwritable, or exists and is not being resumed."""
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
        step_losses = np.array(losses[: snapshot.steps], np.float64)
        tensors |= {"losses": np.nan_to_num(step_losses), "skipped": np.isnan(step_losses)}
        header = {
            "kind": "Checkpoint",
            **self._notes,
            **self._identity,
            "ranks": self._processes,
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
            names = set(file.entries)
            moments = {
                name: [
                    read_tensor(file, f"moment{index}.{name}", *layout)
                    for index in range(self._moment_count)
                ]
                for name, layout in self._model._layout().items()
                if f"moment0.{name}" in names
            }
            has_best = any(name.startswith("best.") for name in names)
            stored_losses = np.where(file.read("skipped"), np.nan, file.read("losses"))
            losses = [float(loss) for loss in stored_losses]
            snapshot = Snapshot(
                seed=checks.integer("seed", header["seed"], 0, 2**64 - 1),
                weights=read_like(self._model, file, WEIGHTS_PREFIX),
                optimizer=OptimizerState(
                    checks.integer("updates", header["updates"], 0, 2**62), moments
                ),
                steps=len(losses),
                state=_load_state(header["state"], file.read),
                epochs=tuple(Epoch(**epoch) for epoch in header["epochs"]),
                best=read_like(self._model, file, "best.") if has_best else None,
                stopped=checks.flag("stopped", header["stopped"]),
                seconds=checks.number("seconds", header["seconds"]),
            )
            return snapshot, losses

    def _require_same_run(self, header: dict[str, Any]) -> None:
        if header["kind"] != "Checkpoint":
            raise FileFormatError(f"{self._path} is a saved {header['kind']}, not a checkpoint")
        if (processes := header.get("ranks", 1)) != self._processes:
            raise FileFormatError(
                f"{self._path} is from a run where the number of MPI ranks was {processes}, not "
                f"{self._processes}: resume with as many, or start afresh"
            )
        for part in ("settings", "model"):
            for name, stored, given in _differences(part, header[part], self._identity[part]):
                raise FileFormatError(
                    f"{self._path} is from a run where {name} was {reprlib.repr(stored)}, not "
                    f"{reprlib.repr(given)}: resume with the same settings, or start afresh"
                )


def _differences(name: str, stored: Any, given: Any) -> Iterator[tuple[str, Any, Any]]:
    """Yield (name, stored, given) for each setting that differs, at any depth.

    Keys that only `given` has are ignored, because a later release may add options.
    """
    if name == "graphs":  # These are too long to show.
        if stored != given:
            yield "the cell's step", "another", "this one"
    elif isinstance(stored, dict) and isinstance(given, dict):
        # The cell comes first, because another one has other options too.
        for key in sorted(stored, key=lambda key: key != "cell"):
            yield from _differences(key, stored[key], given.get(key))
    elif stored != given:
        yield name, stored, given


def _store_state(state: Any, name: str, tensors: dict[str, Array]) -> Any:
    """Put the state's arrays into `tensors`, and return its structure with names in their place."""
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


def _load_state(structure: Any, tensor: Callable[[str], Array]) -> Any:
    """Rebuild a state from the result of `_store_state`. `tensor` gives an array by its name."""
    if isinstance(structure, str):
        return tensor(structure)
    if isinstance(structure, dict):
        return tuple(_load_state(structure["tuple"], tensor))
    return None if structure is None else [_load_state(item, tensor) for item in structure]


def copy_state(state: Any) -> Any:
    """Copy the carried state, so that `train_step` cannot write into the snapshot's arrays."""
    tensors: dict[str, Array] = {}
    structure = _store_state(state, "state", tensors)
    return _load_state(structure, lambda name: tensors[name].copy())
