"""Layers from the weight lists of Keras's SimpleRNN, GRU, LSTM and Bidirectional."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rnnfast._base.checks import flag, require_shape
from rnnfast._base.types import Array
from rnnfast._importers.weights import (
    SUFFIXES,
    build,
    cell_of,
    matrix_shape,
    reordered,
    weight_array,
)
from rnnfast.layers import Recurrent

# Where Keras has each of our gates: its GRU's are z, r, n.
_ORDERS = {"RNN": (0,), "GRU": (1, 0, 2), "LSTM": (0, 1, 2, 3)}
_KERAS_NAMES = {"nonlinearity": "activation", "reset_after": "reset_after"}
_Config = Mapping[str, Any]


def from_keras(weights: Sequence[Any], config: _Config | None = None, **options: Any) -> Recurrent:
    """The layer for one Keras layer's `get_weights()` and `get_config()`.

    Settings that `config` lacks are taken to be Keras's defaults. The layer is batch-first, as
    Keras's are. `options` go to its constructor.
    """
    if not isinstance(weights, list | tuple):
        raise TypeError(f"weights must be the list from get_weights, got {type(weights).__name__}")
    if len(weights) not in (2, 3, 4, 6):
        raise ValueError(
            f"weights has {len(weights)} arrays, but one layer has 2 or 3, or if Bidirectional "
            "4 or 6: import a model layer by layer"
        )
    arrays = [weight_array(f"weights[{index}]", value) for index, value in enumerate(weights)]
    count = len(arrays) // 2 if len(arrays) > 3 else len(arrays)
    cell = cell_of("weights[1], the recurrent kernel,", arrays[1], gate_axis=1)
    bias = arrays[2] if count == 3 else None
    configs = _directions(_unwrapped({} if config is None else config), len(arrays) > count)
    told = {theirs: options[ours] for ours, theirs in _KERAS_NAMES.items() if ours in options}
    settings = [
        _settings(cell, {**told, **one}, bias, bool(index)) for index, one in enumerate(configs)
    ]
    if settings[0] != settings[-1]:
        raise ValueError(f"backward_layer has {settings[-1]}, unlike layer's {settings[0]}")

    units, width = arrays[1].shape
    for one in configs:
        _require(one, "units", units)  # another layer's config would hide this one's activations
    shapes: list[tuple[int, ...]]
    shapes = [(matrix_shape("weights[0]", arrays[0])[0], width), (units, width)]
    shapes.append((2, width) if settings[0].get("reset_after") else (width,))
    for index, array in enumerate(arrays):
        require_shape(f"weights[{index}]", array, shapes[index % count])
    named = {
        name + SUFFIXES[direction]: reordered(array, _ORDERS[cell])
        for direction in range(len(configs))
        for name, array in _named(*arrays[direction * count :][:count]).items()
    }
    options.setdefault("batch_first", not configs[0].get("time_major", False))
    return build(cell, named, options, **settings[0])


def _named(kernel: Array, recurrent: Array, bias: Array | None = None) -> dict[str, Array]:
    named = {"weight_ih": kernel.T, "weight_hh": recurrent.T}
    if bias is not None:
        named["bias_ih"], named["bias_hh"] = bias if bias.ndim == 2 else (bias, np.zeros_like(bias))
    return named


def _unwrapped(config: _Config) -> _Config:
    """A layer's own settings, out of {"class_name", "config"} and from around a cell."""
    if not isinstance(config, Mapping):
        raise TypeError(f"config must be the dict from get_config, got {type(config).__name__}")
    if "config" in config:
        kind = str(config.get("class_name", "RNN")).removesuffix("Cell")
        if kind not in ("RNN", "SimpleRNN", "GRU", "LSTM", "Bidirectional"):
            raise ValueError(f"config describes a {config['class_name']}, which rnnfast lacks")
        return _unwrapped(config["config"])
    if "layers" in config:
        raise ValueError("config describes a model: import it layer by layer")
    return {**config, **_unwrapped(config["cell"])} if "cell" in config else config


def _directions(config: _Config, bidirectional: bool) -> list[_Config]:
    if not bidirectional:
        if "layer" in config:
            raise ValueError("config describes a Bidirectional, but weights holds one direction")
        return [config]
    _require(config, "merge_mode", "concat")
    forward = _unwrapped(config.get("layer", config))
    return [forward, _unwrapped(config.get("backward_layer") or {**forward, "go_backwards": True})]


def _settings(cell: str, config: _Config, bias: Array | None, backwards: bool) -> dict[str, Any]:
    """Our arguments for one direction."""
    _require(config, "go_backwards", backwards)
    _require(config, "use_bias", bias is not None)
    if cell == "RNN":
        return {"nonlinearity": _require(config, "activation", "tanh", "relu", "sigmoid")}
    _require(config, "activation", "tanh")
    _require(config, "recurrent_activation", "sigmoid")
    if cell == "LSTM":
        return {}
    after = config.get("reset_after", bias is None or bias.ndim == 2)
    return {"reset_after": flag("reset_after", after)}


def _require(config: _Config, name: str, *allowed: object) -> Any:
    """The setting, which defaults to the first value allowed."""
    value = config.get(name, allowed[0])
    if value not in allowed:
        raise ValueError(
            f"config has {name}={reprlib.repr(value)}, but these weights can be imported only "
            f"with {' or '.join(map(repr, allowed))}"
        )
    return value
