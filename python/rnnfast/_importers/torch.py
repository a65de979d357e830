"""Layers from PyTorch's state dicts."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from rnnfast._base.module import listed
from rnnfast._base.types import Array
from rnnfast._importers.weights import build, cell_of, matrix_shape, weight_array
from rnnfast.layers import Recurrent

_FIRST_WEIGHT = re.compile(r"(?:(.*)\.)?weight_ih(?:_l0)?")


def from_torch(state_dict: Mapping[str, Any], prefix: str = "", **options: Any) -> Recurrent:
    """The torch.nn RNN, GRU or LSTM, or their cell, that a state dict holds under `prefix`.

    Values are tensors or arrays. The cell, sizes and dtype come from them. `options` go to the
    layer's constructor, for what a state dict lacks: `batch_first`, or an RNN's `nonlinearity`.
    """
    weights = _under_prefix(state_dict, prefix)
    if "weight_hh_l0" not in weights:
        raise ValueError(f"the state dict lacks weight_hh_l0; it has {listed(weights)}")
    if "weight_hr_l0" in weights:
        projection = matrix_shape("weight_hr_l0", weights["weight_hr_l0"])[0]
        return build("LSTM", weights, options, proj_size=projection)
    cell = cell_of("weight_hh_l0", weights["weight_hh_l0"], gate_axis=0)
    if cell == "RNN" and "nonlinearity" not in options:
        raise ValueError(
            "a state dict does not record an RNN's nonlinearity: pass nonlinearity='tanh' or 'relu'"
        )
    return build(cell, weights, options)


def _under_prefix(state_dict: Mapping[str, Any], prefix: str) -> dict[str, Array]:
    """The module's weights, named as a layer's even where it is a cell."""
    if not isinstance(state_dict, Mapping):
        raise TypeError(
            f"state_dict must map names to tensors, got {type(state_dict).__name__}: "
            "pass the result of model.state_dict() or torch.load"
        )
    if not isinstance(prefix, str):
        raise TypeError(f"prefix must be a string, got {type(prefix).__name__}")
    names = [name for name in state_dict if isinstance(name, str)]
    modules = {match[1] or "" for match in map(_FIRST_WEIGHT.fullmatch, names) if match}
    module = prefix.removesuffix(".")
    if module not in modules:
        hint = f"use one of {listed(map(repr, modules))}" if modules else f"it has {listed(names)}"
        raise ValueError(f"the state dict has no weight_ih under prefix {prefix!r}; {hint}")
    start = module + "." * bool(module)
    suffix = "" if f"{start}weight_ih_l0" in state_dict else "_l0"
    return {
        name.removeprefix(start) + suffix: weight_array(name, state_dict[name])
        for name in names
        if name.startswith(start)
    }
