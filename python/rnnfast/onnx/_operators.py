"""Converts a layer's weights and options to and from ONNX's RNN, GRU and LSTM operators."""

from __future__ import annotations

from typing import Any

import numpy as np

from rnnfast._base.checks import require_shape
from rnnfast._base.module import listed
from rnnfast._base.types import Array
from rnnfast._importers.activations import DEFAULTS, Activation
from rnnfast._importers.weights import (
    GATES,
    SUFFIXES,
    USUAL_ACTIVATIONS,
    Imported,
    build,
    reorder_gates,
)

# The index of rnnfast's gate at each of ONNX's positions. Its orders are z, r, n and i, o, f, g.
_ORDERS = {"RNN": (0,), "GRU": (1, 0, 2), "LSTM": (0, 3, 1, 2)}
_PEEPHOLES = ("weight_ci", "weight_co", "weight_cf")


def has_operator(layer: Any) -> bool:
    """Whether a standard operator computes this cell. ONNX Runtime has them in float32 only."""
    if layer._graphs or layer._cell not in GATES or layer.dtype != np.float32:
        return False
    config = layer._config()
    extras = (layer.layer_norm, *layer._zoneout, config.get("proj_size"))
    return not any(extras) and config.get("order", 1) == 1


def attributes_of(layer: Any, level: int) -> dict[str, Any]:
    attributes = {
        "hidden_size": layer._widths[level],
        "direction": "bidirectional" if layer.bidirectional else "forward",
    }
    if layer._cell == "RNN":
        directions = 2 if layer.bidirectional else 1
        attributes["activations"] = [layer.nonlinearity.title()] * directions
    if layer._cell == "GRU":
        attributes["linear_before_reset"] = int(layer.reset_after)
    return attributes


def tensors_of(layer: Any, weights: dict[str, Array], level: int) -> dict[str, Array]:
    """Return the operator's inputs W and R, with B and P if the layer has those weights."""
    suffixes = [f"_l{level}"]
    if layer.bidirectional:
        suffixes.append(f"_l{level}_reverse")

    def stacked(*names: str, order: tuple[int, ...] = _ORDERS[layer._cell]) -> Array:
        return np.stack(
            [
                np.concatenate([reorder_gates(weights[name + suffix], order) for name in names])
                for suffix in suffixes
            ]
        )

    tensors = {"W": stacked("weight_ih"), "R": stacked("weight_hh")}
    if layer.bias:
        tensors["B"] = stacked("bias_ih", "bias_hh")
    if getattr(layer, "peephole", False):
        tensors["P"] = stacked(*_PEEPHOLES, order=(0,))
    return tensors


def layer_of(cell: str, attributes: dict[str, Any], tensors: dict[str, Array]) -> Imported:
    """Return the layer for a node, or raise ValueError if no layer computes the same."""
    # `output_sequence` only omits an output.
    remaining = {name: value for name, value in attributes.items() if name != "output_sequence"}
    direction = _pop_attribute(remaining, "direction", "forward", "bidirectional")
    directions = 2 if direction == "bidirectional" else 1
    activations = pop_activations(cell, remaining, directions)
    options: dict[str, Any] = {"batch_first": bool(_pop_attribute(remaining, "layout", 0, 1))}
    if cell == "GRU":
        options["reset_after"] = bool(remaining.pop("linear_before_reset", 0))
    elif cell == "LSTM":
        _pop_attribute(remaining, "input_forget", 0)
        options["peephole"] = "P" in tensors
    _require_shapes(GATES[cell], directions, remaining.pop("hidden_size", None), tensors)
    if remaining:
        raise ValueError(f"rnnfast has no equivalent of its attribute {listed(remaining)}")

    order = tuple(np.argsort(_ORDERS[cell]))
    names = {"W": ["weight_ih"], "R": ["weight_hh"], "B": ["bias_ih", "bias_hh"], "P": _PEEPHOLES}
    weights = {
        name + suffix: part if key == "P" else reorder_gates(part, order)
        for key, tensor in tensors.items()
        for suffix, array in zip(SUFFIXES, tensor, strict=False)
        for name, part in zip(names[key], np.split(array, len(names[key])), strict=True)
    }
    return build(cell, weights, options, activations)


def _pop_attribute(attributes: dict[str, Any], name: str, *allowed: object) -> Any:
    """Remove and return an attribute, which must be among `allowed` and defaults to the first."""
    value = attributes.pop(name, allowed[0])
    if value not in allowed:
        raise ValueError(f"rnnfast has no equivalent of {name}={value!r}")
    return value


def pop_activations(
    cell: str, attributes: dict[str, Any], directions: int
) -> tuple[Activation, ...]:
    """Return one direction's activations. Each takes the next alpha and beta, if it has them."""
    given = attributes.pop("activations", None)
    lists = [iter(attributes.pop(name, ())) for name in ("activation_alpha", "activation_beta")]
    if given is None:
        return USUAL_ACTIVATIONS[cell]
    names = [str(name).lower() for name in given]
    if DEFAULTS.keys() >= {*names}:
        found = tuple(
            Activation(
                name, tuple(next(*pair) for pair in zip(lists, DEFAULTS[name], strict=False))
            )
            for name in names
        )
        first = found[: len(USUAL_ACTIVATIONS[cell])]
        is_whole = len(first) == len(USUAL_ACTIVATIONS[cell])
        # The specification's default for an RNN lists two, whatever the direction.
        if is_whole and (found == first * directions or (cell == "RNN" and found == first * 2)):
            return first
    raise ValueError(f"rnnfast has no equivalent of activations={given}")


def _require_shapes(gates: int, directions: int, hidden: Any, tensors: dict[str, Array]) -> None:
    for name in "WR":
        if name not in tensors or tensors[name].ndim != 3:
            raise ValueError(f"it needs an input {name} with three axes")
    width = tensors["R"].shape[2] if hidden is None else hidden
    rows = gates * width
    shapes = {
        "W": (rows, tensors["W"].shape[2]),
        "R": (rows, width),
        "B": (2 * rows,),
        "P": (3 * width,),
    }
    for name, tensor in tensors.items():
        require_shape(name, tensor, (directions, *shapes[name]))
