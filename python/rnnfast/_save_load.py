"""Saves and loads any layer or model."""

from __future__ import annotations

import importlib
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np

from rnnfast._base import int8
from rnnfast._base.module import Module, listed
from rnnfast._base.types import Array, PathLike
from rnnfast._base.warning import warn
from rnnfast._io.models import (
    COMPUTED_PREFIX,
    PACKAGES,
    WEIGHTS_PREFIX,
    Fitted,
    describe,
    is_own,
    read_like,
)
from rnnfast._io.tensor_file import FileFormatError, open_tensors, write_tensors

if TYPE_CHECKING:
    from rnnfast._rbf import RBFClassifier, RBFRegressor
    from rnnfast.cells import LIF, LRU, SLSTM, SRU, CfC, IndRNN, MinGRU
    from rnnfast.cluster import KMeans
    from rnnfast.layers import GRU, LSTM, RHN, RNN, HighwayLSTM, ResidualLSTM, SavedCell, Scan
    from rnnfast.lm import LanguageModel
    from rnnfast.sequence import SequenceClassifier, SequenceRegressor, SequenceTagger
    from rnnfast.speech import AcousticModel
    from rnnfast.text import TextClassifier
    from rnnfast.training import Embedding, Linear

    # These are the classes in PACKAGES, which `load` imports only when a file names them.
    SavedModel: TypeAlias = (
        RNN
        | GRU
        | LSTM
        | HighwayLSTM
        | ResidualLSTM
        | RHN
        | Scan
        | SavedCell
        | SLSTM
        | MinGRU
        | SRU
        | IndRNN
        | LRU
        | CfC
        | LIF
        | Embedding
        | Linear
        | LanguageModel
        | AcousticModel
        | TextClassifier
        | KMeans
        | RBFClassifier
        | RBFRegressor
        | SequenceClassifier
        | SequenceRegressor
        | SequenceTagger
    )


def save(model: Module | Fitted, path: PathLike) -> None:
    """Write a layer or model, with its arguments and weights, to a safetensors file.

    The file is written beside `path` and then renamed, so a crash leaves the old file or the new.

    Parameters
    ----------
    model : layer, model or fitted estimator
        A recurrent layer, `Embedding`, `Linear`, `LanguageModel` or `AcousticModel`, or a fitted
        `KMeans`, RBF network, sequence estimator or `TextClassifier`. A cell of your own, from
        `scan` or a subclass of `Cell`, is stored as its graph, and loads without its code.
    path : str or os.PathLike
        The file to write or replace, in a folder that exists.

    Raises
    ------
    TypeError
        If the model is of another class, even a subclass of a built-in one. Write its
        `state_dict()` with the safetensors package instead.
    OSError
        If the file cannot be written. A read-only file is never replaced.

    Warns
    -----
    RuntimeWarning
        If a weight is NaN or infinite.

    Examples
    --------
    >>> import rnnfast as rf
    >>> rf.save(rf.GRU(3, 8, num_layers=2, seed=0), "gru.safetensors")
    >>> rf.load("gru.safetensors")
    GRU(3, 8, num_layers=2)
    """
    save_with_notes(model, path, {})


def save_with_notes(model: object, path: PathLike, notes: Mapping[str, object]) -> None:
    """Save a model with further entries in its header, which `load` ignores."""
    header, tensors = _contents(model)
    _warn_of_non_finite(path, tensors)
    write_tensors(path, {**header, **notes}, tensors)


def _contents(model: object) -> tuple[dict[str, Any], dict[str, Array]]:
    if isinstance(model, Fitted) and is_own(model):
        return model._contents()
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
    notes, computed = model._for_c()
    return header | notes, int8.for_file(model._parameters(), model._int8_names()) | computed


def _warn_of_non_finite(path: PathLike, tensors: Mapping[str, Array]) -> None:
    """Warn instead of raising, because a run that has diverged is saved in order to be studied."""
    # The two ends show any NaN or infinity, without an array of flags.
    names = [
        name
        for name, array in tensors.items()
        if not name.startswith(COMPUTED_PREFIX)
        and array.dtype.kind == "f"
        and array.size
        and not np.isfinite([array.min(), array.max()]).all()
    ]
    if names:
        warn(f"{path}: some weights are NaN or infinite, in {listed(names)}", RuntimeWarning)


def load(path: PathLike) -> SavedModel:
    """Read a layer or model from a file. Only rnnfast's classes are built, and no code is run.

    Parameters
    ----------
    path : str or os.PathLike
        A file that `save` wrote, in this or an earlier release. It may also be a training
        checkpoint of one of rnnfast's own models, whose latest weights are then read.

    Returns
    -------
    layer, model or fitted estimator
        An object of the class that was saved, on the CPU. A subclass of `Cell` comes back as a
        `SavedCell`, which computes the same. For a type checker, narrow it with `isinstance`.

    Raises
    ------
    ValueError
        If the file is damaged, is not rnnfast's, or has a newer format.
    ImportError
        If the class needs an extra that is not installed. The message names it.

    Warns
    -----
    RuntimeWarning
        If a weight is NaN or infinite.

    Examples
    --------
    >>> import numpy as np
    >>> import rnnfast as rf
    >>> layer = rf.LSTM(3, 8, seed=0)
    >>> rf.save(layer, "lstm.safetensors")
    >>> loaded = rf.load("lstm.safetensors")
    >>> x = np.ones((5, 2, 3))
    >>> np.array_equal(loaded(x)[0], layer(x)[0])
    True
    """
    with open_tensors(path) as (header, file):
        prefix = ""
        if header["kind"] == "Checkpoint":
            header, prefix = header["model"], WEIGHTS_PREFIX
            if header is None:
                raise FileFormatError(
                    f"{path} is a checkpoint of a custom model: resume it with fit"
                )
        if header["kind"] not in PACKAGES:
            raise FileFormatError(f"{path} holds a {header['kind']!r}, which this rnnfast lacks")
        kind = getattr(importlib.import_module(PACKAGES[header["kind"]]), header["kind"])
        if issubclass(kind, Fitted):
            tensors = {name: file.read(name) for name in file.entries}
            model = kind._from_file(header["config"], tensors)
        else:
            model = kind._from_config(header["config"])
            model._replace(tensors := read_like(model, file, prefix))
    _warn_of_non_finite(path, tensors)
    return cast("SavedModel", model)
