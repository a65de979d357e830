"""Model files: a layer or model's kind, arguments and weights."""

from __future__ import annotations

import importlib
import os
from typing import Any, Self

import numpy as np

from rnnfast import _int8
from rnnfast._checks import Array, reals
from rnnfast._module import Module, require_names
from rnnfast._storage import FileFormatError, PathLike, open_tensors, write_tensors
from rnnfast.layers._cells import CELLS

# The package of each class that a file may name. Nothing else is ever built from a file.
_PACKAGES = {
    **dict.fromkeys(CELLS, "rnnfast.layers"),
    "Embedding": "rnnfast.training",
    "Linear": "rnnfast.training",
    "LanguageModel": "rnnfast.lm",
    **dict.fromkeys(("KMeans", "RBFClassifier", "RBFRegressor"), "rnnfast"),
    **dict.fromkeys(("SequenceClassifier", "SequenceRegressor", "SequenceTagger"), "rnnfast"),
    "AcousticModel": "rnnfast.speech",
    "TextClassifier": "rnnfast.text",
}
WEIGHTS_PREFIX = "model."  # in a checkpoint, which holds other tensors too


class Fitted:
    """A model whose tensors come from fitting, so that its arguments do not fix their shapes."""

    def _to_file(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """What JSON can hold, and the tensors."""
        raise NotImplementedError

    @classmethod
    def _from_file(cls, config: dict[str, Any], tensors: dict[str, Array]) -> Self:
        """Raises ValueError, TypeError or KeyError for what `_to_file` cannot have given."""
        raise NotImplementedError


def _is_own(model: object) -> bool:
    kind = type(model).__name__
    package = type(model).__module__.partition(".")[0]
    return package == "rnnfast" and kind in _PACKAGES and type(model) is _class_of(kind)


def _class_of(kind: str) -> Any:
    return getattr(importlib.import_module(_PACKAGES[kind]), kind)


def describe(model: object) -> dict[str, Any] | None:
    """A header from which `load` can build the model again, if it is one of rnnfast's own."""
    if not (isinstance(model, Module) and _is_own(model)):
        return None
    config = model._config()
    if "device" in config:
        config["device"] = "cpu"  # so that the file opens on any machine
    return {"kind": type(model).__name__, "config": config}


def save(model: Module | Fitted, path: PathLike) -> None:
    """Write a layer or model as safetensors. The file is replaced whole, or not at all."""
    if isinstance(model, Fitted) and _is_own(model):
        config, tensors = model._to_file()
        write_tensors(path, {"kind": type(model).__name__, "config": config}, tensors)
        return
    if isinstance(model, str | os.PathLike):
        raise TypeError("save takes the model first, then the path")
    if hasattr(model, "to_native"):
        raise TypeError("save takes no PyTorch module: pass its to_native()")
    header = describe(model)
    if header is None or not isinstance(model, Module):
        raise TypeError(
            f"save takes one of rnnfast's own layers or models, got {type(model).__name__}: "
            "write its state_dict() with safetensors instead"
        )
    write_tensors(path, header, _int8.for_file(model._parameters(), model._int8_names()))


def load(path: PathLike) -> Any:
    """Read what `save` wrote, or the latest weights in a checkpoint. No code in the file is run."""
    with open_tensors(path) as (header, file):
        prefix = ""
        if header["kind"] == "Checkpoint":
            header, prefix = header["model"], WEIGHTS_PREFIX
            if header is None:
                raise FileFormatError(
                    f"{path} is a checkpoint of a custom model: resume it with fit"
                )
        if header["kind"] not in _PACKAGES:
            raise FileFormatError(f"{path} holds a {header['kind']!r}, which this rnnfast lacks")
        kind = _class_of(header["kind"])
        if issubclass(kind, Fitted):
            return kind._from_file(header["config"], {n: file.get_tensor(n) for n in file.keys()})  # noqa: SIM118
        model: Module = kind._from_config(header["config"])
        model._replace(read_like(model, file, prefix))
        return model


def read_like(model: Module, file: Any, prefix: str) -> dict[str, Array]:
    """The file's tensors under `prefix`, once they are known to match the model's weights."""
    layout = model._layout()
    for name in model._int8_names():
        shape, dtype = layout[name]
        layout |= {name: (shape, np.dtype(np.int8)), name + _int8.SCALES: (shape[:1], dtype)}
    names = [name.removeprefix(prefix) for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118
    require_names("its list of tensors", names, layout)
    tensors = {name: read_tensor(file, prefix + name, *entry) for name, entry in layout.items()}
    return _int8.from_file(tensors, model._int8_names())


def read_tensor(file: Any, name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    stored = file.get_slice(name)
    found = f"{stored.get_dtype()} {tuple(stored.get_shape())}"
    wanted = f"{dtype.kind.upper()}{8 * dtype.itemsize} {shape}"
    if found != wanted:
        raise ValueError(f"{name} is {found}, but must be {wanted}")
    # NumPy promises no alignment for an array over a file's bytes.
    return reals(name, file.get_tensor(name), dtype)
