"""Computes the arrays that depend on a step's parameters alone, and their gradients.

They are computed in NumPy, once for each set of weights, so they cost nothing in the time loop.
"""

from __future__ import annotations

import base64
import math
import reprlib
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from rnnfast._base.types import Array
from rnnfast._graph.graph import Node, ancestors
from rnnfast._graph.pointwise import POINTWISE, maximum_backward

_MAX_AXES = 16
# A small file must not cause much work, so the computed arrays are limited by the parameters' size.
_FREE_ELEMENTS = 2**26
_ELEMENTS_PER_PARAMETER = 64
_MAX_MULTIPLY_ADDS = 2**37
_STORED_DTYPES = {"constant": "<f8", "take": "<i8"}


def encoded(op: str, array: Array) -> str:
    """Return the `text` of a constant with these values, or of a take with these indices."""
    data = np.asarray(array, _STORED_DTYPES[op]).tobytes()
    return base64.b64encode(zlib.compress(data, 1)).decode()


def decoded(node: Node) -> Array:
    """Undo `encoded`."""
    size = 8 * math.prod(node.shape)
    unpacker = zlib.decompressobj()
    try:
        data = unpacker.decompress(base64.b64decode(node.text, validate=True), size + 1)
    except (zlib.error, ValueError) as error:
        raise ValueError(f"an array in the step's graph is damaged ({error})") from error
    if len(data) != size or not unpacker.eof:
        raise ValueError("an array in the step's graph has the wrong size")
    return np.frombuffer(data, _STORED_DTYPES[node.op]).reshape(node.shape)


def is_view(shape: Sequence[int], start: int, strides: Sequence[int], size: int) -> bool:
    """Whether these strides stay within `size` elements, and repeat one only by broadcasting."""
    low = high = start
    for stride, extent in sorted(zip(strides, shape, strict=True), key=lambda axis: abs(axis[0])):
        if extent > 1 and 0 < abs(stride) <= high - low:
            return False
        low += min(stride, 0) * (extent - 1)
        high += max(stride, 0) * (extent - 1)
    return low >= 0 and high < size and all(abs(stride) <= size for stride in strides)


def strided(array: Array, shape: Sequence[int], start: int, strides: Sequence[int]) -> Array:
    """Return a view of a contiguous array. The start and the strides count elements."""
    steps = [stride * array.itemsize for stride in strides]
    return as_strided(array.reshape(-1)[start:], shape, steps)


def _fits(node: Node, shapes: list[tuple[int, ...]]) -> bool:
    """Whether the node has the right shape and attributes for operands of these shapes."""
    match node.op, shapes, node.attributes:
        case "parameter" | "constant", [], ():
            return True
        case "number", [], ():
            return node.shape == ()
        case "view", [source], (start, *strides) if len(strides) == len(node.shape):
            return is_view(node.shape, start, strides, math.prod(source))
        case "take", [_], ():
            return True
        case "concatenate", [_, *_], (axis,) if 0 <= axis < len(node.shape):
            others = {(len(s), s[:axis], s[axis + 1 :]) for s in (*shapes, node.shape)}
            return len(others) == 1 and sum(s[axis] for s in shapes) == node.shape[axis]
        case "sum" | "max", [(lines, _)], ():
            return node.shape == (lines,)
        case "matmul", [(batch, rows, depth), (_, _, columns) as right], ():
            return right[:2] == (batch, depth) and node.shape == (batch, rows, columns)
        case op, _, () if op in POINTWISE and POINTWISE[op].operands == len(shapes):
            return node.shape == np.broadcast_shapes(*shapes)
    return False


def _validate(nodes: Sequence[Node]) -> None:
    names: set[str] = set()
    parameters = computed = multiply_adds = 0
    for index, node in enumerate(nodes):
        shapes = [nodes[operand].shape for operand in node.operands]
        is_array = len(node.shape) <= _MAX_AXES and min(node.shape, default=1) >= 1
        is_repeated = node.op == "parameter" and node.text in names
        if is_repeated or not (is_array and _fits(node, shapes)):
            name = reprlib.repr(node.op)
            raise ValueError(f"node {index} of the step's weights, a {name}, is invalid")
        size = math.prod(node.shape)
        if node.op == "parameter":
            names.add(node.text)
            parameters += size
        else:
            computed += max(size, *map(math.prod, shapes), 0)
        if node.op == "matmul":
            multiply_adds += size * shapes[0][2]
    limit = _FREE_ELEMENTS + _ELEMENTS_PER_PARAMETER * parameters
    if computed > limit or multiply_adds > _MAX_MULTIPLY_ADDS:
        raise ValueError(
            f"the step computes too much from its parameters: the limits are {limit:,} elements "
            f"and {_MAX_MULTIPLY_ADDS:,} multiply-adds"
        )


def _summed_to(shape: Sequence[int], gradient: Array) -> Array:
    """Undo broadcasting from this shape."""
    padded = (1,) * (gradient.ndim - len(shape)) + tuple(shape)
    axes = tuple(axis for axis, extent in enumerate(padded) if extent != gradient.shape[axis])
    summed: Array = gradient.sum(axes).reshape(shape) if axes else gradient.reshape(shape)
    return summed


class WeightProgram:
    """Evaluates the `weights` of a graph. Making one raises ValueError if they are invalid."""

    def __init__(self, nodes: Sequence[Node], dtype: np.dtype[Any]) -> None:
        _validate(nodes)
        self._nodes = nodes
        self._dtype = dtype
        self._stored: dict[int, Array] = {}

    def values(self, parameters: Mapping[str, Array], wanted: Sequence[int]) -> dict[int, Array]:
        """Return the contiguous arrays of the wanted nodes, and of those that they come from."""
        values: dict[int, Array] = {}
        with np.errstate(all="ignore"):
            for index in ancestors(self._nodes, wanted):
                node = self._nodes[index]
                if node.op == "parameter":
                    values[index] = parameters[node.text]
                else:
                    value = self._forward(index, [values[one] for one in node.operands])
                    values[index] = np.asarray(value, self._dtype, "C")
        return values

    def gradients(
        self, parameters: Mapping[str, Array], given: Mapping[int, Array]
    ) -> dict[str, Array]:
        """Return the gradients of all the parameters, from those of some nodes."""
        values = self.values(parameters, list(given))
        totals = dict(given)
        with np.errstate(all="ignore"):
            for index in reversed(values):
                operands = self._nodes[index].operands
                if not operands or index not in totals:
                    continue
                arrays = [values[operand] for operand in operands]
                found = self._backward(index, totals.pop(index), values[index], arrays)
                for operand, gradient in zip(operands, found, strict=True):
                    if gradient is not None:
                        earlier = totals.get(operand)
                        totals[operand] = gradient if earlier is None else earlier + gradient
        results = {}
        for index, node in enumerate(self._nodes):
            if node.op != "parameter":
                continue
            if index not in totals:
                results[node.text] = np.zeros(node.shape, self._dtype)
            elif totals[index] is given.get(index):
                results[node.text] = given[index]
            else:  # It is copied because the two operands of an addition share one gradient.
                results[node.text] = np.array(totals[index], self._dtype, order="C")
        return results

    def _stored_array(self, index: int) -> Array:
        if index not in self._stored:
            node = self._nodes[index]
            array = decoded(node)
            if node.op == "constant":
                array = array.astype(self._dtype)
            elif array.min() < 0 or array.max() >= math.prod(self._nodes[node.operands[0]].shape):
                raise ValueError("the step's graph indexes outside an array")
            self._stored[index] = array
        return self._stored[index]

    def _forward(self, index: int, operands: list[Array]) -> Any:
        node = self._nodes[index]
        match node.op:
            case "number":
                return float(node.text)
            case "constant":
                return self._stored_array(index)
            case "view":
                return strided(operands[0], node.shape, node.attributes[0], node.attributes[1:])
            case "take":
                return operands[0].take(self._stored_array(index))
            case "concatenate":
                return np.concatenate(operands, node.attributes[0])
            case "sum":
                return operands[0].sum(-1)
            case "max":
                return operands[0].max(-1)
            case "matmul":
                return operands[0] @ operands[1]
        return POINTWISE[node.op].forward(*operands)

    def _backward(self, index: int, d: Array, y: Array, operands: list[Array]) -> Sequence[Any]:
        node = self._nodes[index]
        first = operands[0]
        match node.op:
            case "view":
                start, *strides = node.attributes
                shape = [n if stride else 1 for n, stride in zip(node.shape, strides, strict=True)]
                total = np.zeros_like(first)
                strided(total, shape, start, strides)[...] = _summed_to(shape, d)
                return [total]
            case "take":
                sums = np.bincount(self._stored_array(index).ravel(), d.ravel(), first.size)
                return [sums.astype(self._dtype).reshape(first.shape)]
            case "concatenate":
                (axis,) = node.attributes
                return np.split(
                    d, np.cumsum([a.shape[axis] for a in operands[:-1]], dtype=int), axis
                )
            case "sum":
                return [np.broadcast_to(d[:, None], first.shape)]
            case "max":
                return [maximum_backward(d, y, first)]
            case "matmul":
                return [d @ operands[1].swapaxes(1, 2), first.swapaxes(1, 2) @ d]
        gradients = POINTWISE[node.op].backward(d, y, *operands)
        return [
            None if gradient is None else _summed_to(operand.shape, np.asarray(gradient))
            for operand, gradient in zip(operands, gradients, strict=True)
        ]
