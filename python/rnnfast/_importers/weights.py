"""Checks imported weights, infers their cell, and builds the layer that holds them."""

from __future__ import annotations

from typing import Any, TypeAlias, cast

import numpy as np

from rnnfast._base.checks import floats
from rnnfast._base.types import Array
from rnnfast._importers.activations import IMPORTED_CELLS, Activation
from rnnfast.layers import CELLS, GRU, LSTM, RNN, Cell

Imported: TypeAlias = RNN | GRU | LSTM | Cell
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
SUFFIXES = ("_l0", "_l0_reverse")
_SIGMOID, _TANH = Activation("sigmoid"), Activation("tanh")
USUAL_ACTIVATIONS = {"RNN": (_TANH,), "GRU": (_SIGMOID, _TANH), "LSTM": (_SIGMOID, _TANH, _TANH)}


def weight_array(name: str, value: Any) -> Array:
    """Return an array or tensor as float32 or float64. Narrower floats widen without loss."""
    if hasattr(value, "detach"):
        if not value.is_floating_point():
            raise TypeError(f"{name} must hold floating-point numbers, got {value.dtype}")
        if value.is_meta:
            raise ValueError(f"{name} is on the meta device, which holds no values")
        # NumPy has no bfloat16.
        value = (value if value.element_size() == 8 else value.float()).detach().cpu().numpy()
    dtype = getattr(value, "dtype", None)
    if isinstance(dtype, np.dtype):
        if "float" not in dtype.name:
            # Quantised weights mean nothing without their scales.
            raise TypeError(f"{name} must hold floating-point numbers, got {dtype}")
        value = np.asarray(value, np.float32 if dtype.itemsize <= 4 else np.float64)
    return floats(name, value)


def matrix_shape(name: str, array: Array) -> tuple[int, int]:
    if array.ndim != 2 or array.size == 0:
        raise ValueError(f"{name} has shape {array.shape}, but must be a matrix")
    return array.shape[0], array.shape[1]


def cell_of(name: str, array: Array, gate_axis: int) -> str:
    """Return the name of the cell whose recurrent weights have this array's shape."""
    shape = matrix_shape(name, array)
    for cell, gates in GATES.items():
        if shape[gate_axis] == gates * shape[1 - gate_axis]:
            return cell
    raise ValueError(f"{name} has shape {shape}, which fits no RNN, GRU or LSTM")


def reorder_gates(array: Array, order: tuple[int, ...]) -> Array:
    """Return the array with its blocks of rows, one for each gate, in this order."""
    blocks = np.split(array, len(order))
    return np.concatenate([blocks[gate] for gate in order])


def build(
    cell: str,
    weights: dict[str, Array],
    options: dict[str, Any],
    activations: tuple[Activation, ...] = (),
    **known: Any,
) -> Imported:
    """Return a layer that holds `weights`, which have rnnfast's names and layout.

    The caller's `options` may repeat what is `known` from the source, but not contradict it.
    """
    rows, input_size = matrix_shape("weight_ih_l0", weights["weight_ih_l0"])
    if rows % GATES[cell]:
        raise ValueError(f"weight_ih_l0 has shape {rows, input_size}, which fits no {cell}")
    kind = CELLS[cell]
    if cell == "RNN" and activations and activations[0].name in ("tanh", "relu", "sigmoid"):
        known.update(nonlinearity=activations[0].name)
    elif activations not in ((), USUAL_ACTIVATIONS[cell]):
        kind = IMPORTED_CELLS[cell]
        known.update(activations=activations)
    known.update(
        input_size=input_size,
        hidden_size=rows // GATES[cell],
        num_layers=sum(f"weight_ih_l{level}" in weights for level in range(len(weights))),
        bias="bias_ih_l0" in weights,
        bidirectional="weight_ih_l0_reverse" in weights,
    )
    for name, value in known.items():
        if options.get(name, value) != value:
            raise ValueError(
                f"{name}={options[name]!r} was passed, but the imported layer has {name}={value!r}"
            )
    dtype = np.result_type(*{array.dtype for array in weights.values()})
    known.update(dtype=options.get("dtype", dtype))
    layer = kind(**options | known)
    layer.load_state_dict(weights)
    return cast("Imported", layer)
