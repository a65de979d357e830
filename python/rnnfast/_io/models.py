"""Converts between a model and a file's header and tensors, for model files and checkpoints.

The header's `kind` says what else a file holds:

A layer's or language model's class
    `config` has its arguments, and the tensors are its state dict.
`Scan`, a class of `rnnfast.cells`, or `SavedCell` for any other `Cell`
    As for a layer, but `config` also has `graphs`, which _graph/graph.py describes. Two additions
    are read only by the C library, and give it the same bits as Python. With input or recurrent
    dropout, the header's `steps` has the graphs with their dropout nodes. A tensor such as `@5_l0`
    is node 5 of layer 0's `weights`, and is stored if the rows read it and it is not a parameter or
    a view of one. An edit would make these stale, so C takes them only from a file with checksums.
An estimator's class
    `config` has its `parameters`, and the results of fitting that are not arrays. The tensors are
    the fitted arrays, and `parameter.*` for arguments that are arrays.
`Checkpoint`
    The header has `model` (its `kind` and `config`, or null for a user's class), `settings`,
    `ranks`, `seed`, `updates`, `state`, `epochs`, `stopped` and `seconds`. With several MPI ranks,
    `state` is the list of theirs. The tensors are `model.*`, `best.*`, `moment0.*`, `moment1.*`,
    the carried `state*`, and each step's `losses` and `skipped`.

The commands add `columns` to the header, with the column flags of training, and `text train` adds
`trained_on`.

In an int8 model, each matrix `NAME` is stored as int8, with a float32 `NAME.scales` for its rows.
The weight is their product. A traced cell stores a matrix this way only if it is always used as
`a @ w.T`, and any other in float32.
"""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from rnnfast._base import int8
from rnnfast._base.module import Module, require_names
from rnnfast._base.types import Array
from rnnfast._io.safetensors_format import code_of
from rnnfast._io.tensor_file import TensorFile

# The package of each class that a file may name. Nothing else is ever built from a file.
PACKAGES = {
    **dict.fromkeys(("RNN", "GRU", "LSTM", "HighwayLSTM", "ResidualLSTM", "RHN"), "rnnfast"),
    **dict.fromkeys(("Scan", "SavedCell"), "rnnfast.layers"),
    **dict.fromkeys(("SLSTM", "MinGRU", "SRU", "IndRNN", "LRU", "CfC", "LIF"), "rnnfast.cells"),
    "Embedding": "rnnfast.training",
    "Linear": "rnnfast.training",
    "LanguageModel": "rnnfast.lm",
    **dict.fromkeys(("KMeans", "RBFClassifier", "RBFRegressor"), "rnnfast"),
    **dict.fromkeys(("SequenceClassifier", "SequenceRegressor", "SequenceTagger"), "rnnfast"),
    "AcousticModel": "rnnfast.speech",
    "TextClassifier": "rnnfast.text",
}
WEIGHTS_PREFIX = "model."  # This marks the weights among a checkpoint's tensors.
# This marks an array that a step computes from its weights. Only the C library reads it.
COMPUTED_PREFIX = "@"


class Fitted:
    """A model whose tensors come from fitting, so that its arguments do not fix their shapes."""

    def _to_file(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Return the model as a config in JSON's types, and tensors."""
        raise NotImplementedError

    def _contents(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Return the file's header and tensors."""
        config, tensors = self._to_file()
        return {"kind": type(self).__name__, "config": config}, tensors

    @classmethod
    def _from_file(cls, config: dict[str, Any], tensors: dict[str, Array]) -> Self:
        """Undo `_to_file`. Raise ValueError, TypeError or KeyError if the contents are invalid."""
        raise NotImplementedError


def is_own(model: object) -> bool:
    """Whether `load` can rebuild the model's class, which a user's subclass rules out."""
    return (
        type(model).__module__.partition(".")[0] == "rnnfast" and type(model).__name__ in PACKAGES
    )


def describe(model: object) -> dict[str, Any] | None:
    """Return a header from which `load` can rebuild the module, or None for a user's class."""
    if not (isinstance(model, Module) and is_own(model := model._portable())):
        return None
    config = model._config()
    if "device" in config:
        config["device"] = "cpu"  # The file must open on a machine without a GPU.
    return {"kind": type(model).__name__, "config": config}


def under(prefix: str, tensors: dict[str, Array]) -> dict[str, Array]:
    """Return the tensors whose names start with `prefix`, with the prefix removed."""
    return {name.removeprefix(prefix): a for name, a in tensors.items() if name.startswith(prefix)}


def read_like(model: Module, file: TensorFile, prefix: str) -> dict[str, Array]:
    """Read the tensors under `prefix`, which must match the model's names, shapes and dtypes."""
    layout = model._layout()
    for name in model._int8_names():
        shape, dtype = layout[name]
        layout |= {name: (shape, np.dtype(np.int8)), name + int8.SCALES: (shape[:1], dtype)}
    names = [name.removeprefix(prefix) for name in file.entries if name.startswith(prefix)]
    names = [name for name in names if not name.startswith(COMPUTED_PREFIX)]
    require_names("its list of tensors", names, layout)
    tensors = {name: read_tensor(file, prefix + name, *entry) for name, entry in layout.items()}
    return int8.from_file(tensors, model._int8_names())


def read_tensor(file: TensorFile, name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Read one tensor, after checking its shape and dtype so that a wrong one is not allocated."""
    stored = file.entries[name]
    found, wanted = f"{stored.code} {stored.shape}", f"{code_of(dtype)} {shape}"
    if found != wanted:
        raise ValueError(f"{name} is {found}, but must be {wanted}")
    return file.read(name).view(dtype)
