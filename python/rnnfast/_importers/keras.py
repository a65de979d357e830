"""Builds a layer from the weight list of Keras's SimpleRNN, GRU, LSTM or Bidirectional."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rnnfast._base.checks import flag, require_shape
from rnnfast._base.types import Array
from rnnfast._importers.activations import DEFAULTS, Activation
from rnnfast._importers.weights import (
    SUFFIXES,
    Imported,
    build,
    cell_of,
    matrix_shape,
    reorder_gates,
    weight_array,
)

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# The position in Keras of each of rnnfast's gates. Keras's GRU has z, r, n, and ours has r, z, n.
_ORDERS = {"RNN": (0,), "GRU": (1, 0, 2), "LSTM": (0, 1, 2, 3)}
_KERAS_NAMES = {"nonlinearity": "activation", "reset_after": "reset_after"}
_ACTIVATIONS = (
    "tanh",
    "sigmoid",
    "hard_sigmoid",
    "relu",
    "elu",
    "softplus",
    "softsign",
    "linear",
    None,
)
_Config = Mapping[str, Any]


def from_keras(
    weights: Sequence[ArrayLike], config: Mapping[str, Any] | None = None, **options: Any
) -> Imported:
    """Build a layer from the weights of one Keras SimpleRNN, GRU, LSTM or Bidirectional layer.

    The cell, sizes, directions and dtype are inferred from the weights. Keras itself is not needed.
    Dropout rates are not carried over, and the layer always returns the whole sequence and the
    state.

    Parameters
    ----------
    weights : list of array-like
        The Keras layer's `get_weights()`: the kernel, the recurrent kernel and any bias, for each
        direction.
    config : dict, optional
        Its `get_config()`. A setting that is left out is taken to be Keras 3's default, except that
        a GRU's `reset_after` follows the shape of its bias. Always pass it for an old model, whose
        gates may use "hard_sigmoid".
    **options
        Arguments for the layer's constructor, which must not contradict the weights or `config`.
        Any of `rnnfast.RNN`, `GRU` or `LSTM` may be given; the usual ones are under Other
        Parameters.

    Returns
    -------
    RNN, GRU or LSTM
        A layer with copies of the weights. For activations that those classes lack, such as a
        "relu" or "hard_sigmoid" in an LSTM, it is a `rnnfast.Cell` with the same weights and state.

    Other Parameters
    ----------------
    batch_first : bool, optional
        True by default, as in Keras, unless `config` has `time_major`.
    nonlinearity : {"tanh", "relu", "sigmoid"}, optional
        A SimpleRNN's activation, if `config` lacks it.
    reset_after : bool, optional
        A GRU's `reset_after`, if `config` lacks it.
    dtype : {"float32", "float64"}, optional
        The layer's dtype, in place of the weights' own.

    Raises
    ------
    ValueError
        If no layer computes the same: for `go_backwards`, a `merge_mode` other than "concat", or
        an activation other than those above, "elu", "softplus", "softsign" and "linear". Also if
        the two directions of a Bidirectional differ in their sizes or settings.

    Notes
    -----
    A Keras `RNN` around one of the three cells is accepted too.

    The slope of "hard_sigmoid" is 0.2 in Keras 2 and 1/6 in Keras 3. A whole config shows which
    version wrote it. To a partial one, add ``"keras_version": 2`` or ``3``.

    Examples
    --------
    These arrays have the shapes of a Keras ``GRU(8)`` with 3 inputs:

    >>> import numpy as np
    >>> import rnnfast as rf
    >>> weights = [np.ones((3, 24)), np.ones((8, 24)), np.zeros((2, 24))]
    >>> rf.from_keras(weights, {"units": 8, "activation": "tanh"}, dtype="float32")
    GRU(3, 8, batch_first=True)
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
    configs = _direction_configs(_unwrapped({} if config is None else config), len(arrays) > count)
    from_options = {
        theirs: options[ours] for ours, theirs in _KERAS_NAMES.items() if ours in options
    }
    settings = [
        _layer_options(cell, {**from_options, **one}, bias, bool(index))
        for index, one in enumerate(configs)
    ]
    if settings[0] != settings[-1]:
        raise ValueError(f"backward_layer has {settings[-1]}, unlike layer's {settings[0]}")

    units, width = arrays[1].shape
    for one in configs:
        # This catches the config of another layer, whose activations may not be this one's.
        _require(one, "units", units)
    shapes: list[tuple[int, ...]]
    shapes = [(matrix_shape("weights[0]", arrays[0])[0], width), (units, width)]
    shapes.append((2, width) if settings[0].get("reset_after") else (width,))
    for index, array in enumerate(arrays):
        require_shape(f"weights[{index}]", array, shapes[index % count])
    named = {
        name + SUFFIXES[direction]: reorder_gates(array, _ORDERS[cell])
        for direction in range(len(configs))
        for name, array in _named_weights(*arrays[direction * count :][:count]).items()
    }
    options.setdefault("batch_first", not configs[0].get("time_major", False))
    return build(cell, named, options, **settings[0])


def _named_weights(kernel: Array, recurrent: Array, bias: Array | None = None) -> dict[str, Array]:
    named = {"weight_ih": kernel.T, "weight_hh": recurrent.T}
    if bias is not None:
        named["bias_ih"], named["bias_hh"] = bias if bias.ndim == 2 else (bias, np.zeros_like(bias))
    return named


def _unwrapped(config: _Config) -> _Config:
    """Return a layer's own settings, from inside any {"class_name", "config"} or RNN wrapper."""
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


def _direction_configs(config: _Config, bidirectional: bool) -> list[_Config]:
    if not bidirectional:
        if "layer" in config:
            raise ValueError("config describes a Bidirectional, but weights holds one direction")
        return [config]
    _require(config, "merge_mode", "concat")
    forward = _unwrapped(config.get("layer", config))
    return [forward, _unwrapped(config.get("backward_layer") or {**forward, "go_backwards": True})]


def _layer_options(
    cell: str, config: _Config, bias: Array | None, backwards: bool
) -> dict[str, Any]:
    """Check one direction's config, and return the constructor arguments that it implies."""
    _require(config, "go_backwards", backwards)
    _require(config, "use_bias", bias is not None)
    output = _activation(config, "activation", "tanh")
    if cell == "RNN":
        return {"activations": (output,)}
    gate = _activation(config, "recurrent_activation", "sigmoid")
    if cell == "LSTM":
        return {"activations": (gate, output, output)}
    after = config.get("reset_after", bias is None or bias.ndim == 2)
    return {"activations": (gate, output), "reset_after": flag("reset_after", after)}


def _activation(config: _Config, name: str, default: str) -> Activation:
    given = _require(config, name, *dict.fromkeys((default, *_ACTIVATIONS)))
    if given == "hard_sigmoid":
        return Activation("hardsigmoid", (_hard_sigmoid_slope(config), 0.5))
    ours = "affine" if given in ("linear", None) else given
    return Activation(ours, DEFAULTS[ours])


def _hard_sigmoid_slope(config: _Config) -> float:
    """Keras 3 changed this function's slope, so the config must show which version wrote it."""
    major = str(config.get("keras_version", "")).partition(".")[0]
    if not major and ("implementation" in config) != ("seed" in config):
        major = "2" if "implementation" in config else "3"
    if major not in ("1", "2", "3"):
        raise ValueError(
            "config has 'hard_sigmoid', whose slope is 0.2 in Keras 2 but 1/6 in Keras 3: pass the "
            "whole get_config(), or put 'keras_version': 2 or 3 beside the activation"
        )
    return 1 / 6 if major == "3" else 0.2


def _require(config: _Config, name: str, *allowed: object) -> Any:
    """Return a setting, which must be among `allowed` and defaults to the first of them."""
    value = config.get(name, allowed[0])
    if value not in allowed:
        raise ValueError(
            f"config has {name}={reprlib.repr(value)}, but these weights can be imported only "
            f"with {' or '.join(map(repr, allowed))}"
        )
    return value
