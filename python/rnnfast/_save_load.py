"""Saves and loads any layer or model."""

from __future__ import annotations

import importlib
import os
from typing import Any

from rnnfast._base import int8
from rnnfast._base.module import Module
from rnnfast._base.types import PathLike
from rnnfast._io.models import PACKAGES, WEIGHTS_PREFIX, Fitted, describe, is_own, read_like
from rnnfast._io.tensor_file import FileFormatError, open_tensors, write_tensors


def save(model: Module | Fitted, path: PathLike) -> None:
    """Write a layer or model as safetensors. The file is replaced whole, or not at all."""
    if isinstance(model, Fitted) and is_own(model):
        write_tensors(path, *model._contents())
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
    write_tensors(path, header, int8.for_file(model._parameters(), model._int8_names()))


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
        if header["kind"] not in PACKAGES:
            raise FileFormatError(f"{path} holds a {header['kind']!r}, which this rnnfast lacks")
        kind = getattr(importlib.import_module(PACKAGES[header["kind"]]), header["kind"])
        if issubclass(kind, Fitted):
            return kind._from_file(header["config"], {n: file.get_tensor(n) for n in file.keys()})  # noqa: SIM118
        model: Module = kind._from_config(header["config"])
        model._replace(read_like(model, file, prefix))
        return model
