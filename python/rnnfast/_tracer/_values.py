"""Operations on several values, which may each be Rows, a Weight or a constant."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from rnnfast._base.checks import floats
from rnnfast._graph.graph import Node
from rnnfast._graph.pointwise import POINTWISE
from rnnfast._tracer._errors import Untraceable, naming
from rnnfast._tracer._rows import Rows
from rnnfast._tracer._traced import Traced
from rnnfast._tracer._weight import Weight, constant_array

_COMPARISONS = ("less", "less_equal", "equal", "not_equal")


def as_value(value: Any) -> Any:
    return value if isinstance(value, Traced) else constant_array(value)


def as_operand(name: str, value: Any) -> Any:
    """Return a traced value as it is, and anything else as an array of floats."""
    return value if isinstance(value, Traced) else floats(name, value)


def is_bool(value: Any) -> bool:
    return bool(as_value(value).dtype == bool)


def pointwise(op: str, *operands: Any) -> Any:
    values = [as_value(operand) for operand in operands]
    traced = [value for value in values if isinstance(value, Traced)]
    if not traced:
        return POINTWISE[op].forward(*(value.astype(float) for value in values))
    recorder = traced[0].recorder
    shape = np.broadcast_shapes(*(value.shape for value in values))
    rows = [value for value in traced if isinstance(value, Rows)]
    if 0 in shape:
        return Rows(recorder, np.empty(shape, np.int64))
    if rows:
        arrangement = rows[0].arrangement(shape)
        node = recorder.rows.pointwise(op, *map(arrangement.node_of, values))
        return arrangement.value_of(node, op in _COMPARISONS)
    nodes = [Weight.of(recorder, value).unbroadcast().node() for value in values]
    result = Weight(recorder, recorder.weights.pointwise(op, *nodes), op in _COMPARISONS)
    return result.broadcast(shape)


def apply(op: str, **operands: Any) -> Any:
    """Apply a pointwise operation of the graph to traced values, or to real arrays."""
    if any(isinstance(operand, Traced) for operand in operands.values()):
        with naming(f"rf.ops.{op}"):
            return pointwise(op, *operands.values())
    is_single = any(getattr(one, "dtype", None) == np.float32 for one in operands.values())
    arrays = [floats(name, operand) for name, operand in operands.items()]
    return POINTWISE[op].forward(*(a.astype(np.float32) if is_single else a for a in arrays))


def concatenate(arrays: Sequence[Any], axis: int | None = 0) -> Any:
    parts = [as_value(array) for array in arrays]
    if axis is None:
        parts, axis = [part.ravel() for part in parts], 0
    # This raises NumPy's own error if the shapes do not fit.
    shape = np.concatenate([np.empty(part.shape, np.uint8) for part in parts], axis).shape
    axis %= len(shape)
    recorder = next(part.recorder for part in parts if isinstance(part, Traced))
    are_bool = all(map(is_bool, parts))
    parts = [part for part in parts if part.size]
    first = next((part for part in parts if isinstance(part, Rows)), None)
    if first is None:
        nodes = tuple(Weight.of(recorder, part).node() for part in parts)
        return Weight(
            recorder, recorder.weights.add(Node("concatenate", shape, nodes, (axis,))), are_bool
        )
    edge = first.rearranged(lambda layout: layout.take([0], axis))
    layouts = [
        (part if isinstance(part, Rows) else edge.arrangement(part.shape).lifted(part)).layout
        for part in parts
    ]
    return Rows(recorder, np.concatenate(layouts, axis), are_bool)


def require_elements(a: Any) -> None:
    if a.size == 0:
        raise Untraceable("an operand is empty. Leave that term out with a Python `if`")


def reduce(op: str, a: Any, axis: Any = None, keepdims: bool = False) -> Any:
    """Return the "sum" or the "max" over some axes."""
    require_elements(a)
    axes = list(range(a.ndim)) if axis is None else np.arange(a.ndim)[np.array(axis, int, ndmin=1)]
    shape = [1 if one in axes else extent for one, extent in enumerate(a.shape)]
    if not keepdims:
        shape = [extent for one, extent in enumerate(shape) if one not in axes]
    moved = np.moveaxis(a, list(axes), range(-len(axes), 0))
    return moved.reshape(int(np.prod(shape)), -1).reduced(op).reshape(shape)
