"""Builds an ONNX graph, and the bodies of its Scan nodes."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import helper, numpy_helper

_BOOLEAN_OPERATORS = ("And", "Equal", "Less", "LessOrEqual", "Not")


class Value(NamedTuple):
    """A tensor in a graph. `width` is the size of its last axis."""

    graph: Graph
    name: str
    width: int
    dtype: Any


def indices(*values: int) -> Any:
    return np.array(values, np.int64)


def value_info(name: str, dtype: Any, shape: Sequence[int | str]) -> Any:
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


class Graph:
    """An ONNX graph under construction: the main one or, with `outer`, the body of a Scan."""

    def __init__(self, dtype: np.dtype[Any], outer: Graph | None = None) -> None:
        self.dtype = dtype
        self.outer = outer
        self.nodes: list[Any] = []
        self.inputs: list[Any] = []
        self.outputs: list[Any] = []
        self.initializers: list[Any] = []
        # A Scan's body maps each outer sequence that it reads to its input for one step of that.
        self.scanned: dict[str, str] = {}
        self._numbers: itertools.count[int] = outer._numbers if outer else itertools.count()

    def name(self, stem: str) -> str:
        return f"{stem}_{next(self._numbers)}"

    def input(self, name: str, shape: Sequence[Any], dtype: Any = None) -> Value:
        dtype = self.dtype if dtype is None else dtype
        self.inputs.append(value_info(name, dtype, shape))
        return Value(self, name, shape[-1], dtype)

    def output(self, name: str, value: Value, axes: Sequence[int | str]) -> None:
        self.nodes.append(helper.make_node("Identity", [self.name_of(value)], [name]))
        self.outputs.append(value_info(name, self.dtype, [*axes, value.width]))

    def node(
        self, operator: str, inputs: Sequence[Any], widths: Sequence[int], **attributes: Any
    ) -> list[Value]:
        """Add a node with an output of each width. Inputs are values, names or constants."""
        names = [self.name(operator) for _ in widths]
        given = [self.name_of(value) for value in inputs]
        self.nodes.append(helper.make_node(operator, given, names, names[0], **attributes))
        dtype = np.bool_ if operator in _BOOLEAN_OPERATORS else self.dtype
        return [Value(self, *output, dtype) for output in zip(names, widths, strict=True)]

    def to_proto(self, name: str) -> Any:
        return helper.make_graph(self.nodes, name, self.inputs, self.outputs, self.initializers)

    def name_of(self, value: Any) -> str:
        """Return the name by which this graph's nodes read a value or a constant."""
        if isinstance(value, str):
            return value
        if not isinstance(value, Value):
            array = value if isinstance(value, np.ndarray) else np.array(value, self.dtype)
            name = self.name("constant")
            (self.outer or self).initializers.append(numpy_helper.from_array(array, name))
            return name
        if value.graph is self:
            return value.name
        if value.name not in self.scanned:
            step = self.input(self.name("step"), ["N", value.width], value.dtype)
            self.scanned[value.name] = step.name
        return self.scanned[value.name]


def apply(operator: str, *inputs: Any, width: int | None = None, **attributes: Any) -> Value:
    """Add one node and return its output. It goes in a Scan's body only if an input is there.

    Operations on x alone therefore run once for the whole sequence, outside the loop.
    """
    values = [value for value in inputs if isinstance(value, Value)]
    graph = next((value.graph for value in values if value.graph.outer), values[0].graph)
    width = max(value.width for value in values) if width is None else width
    return graph.node(operator, inputs, [width], **attributes)[0]


def concat(parts: Sequence[Value], axis: int = -1) -> Value:
    if len(parts) == 1:
        return parts[0]
    width = sum(part.width for part in parts) if axis == -1 else None
    return apply("Concat", *parts, width=width, axis=axis)


def columns(value: Value, start: int, end: int) -> Value:
    if end - start == value.width:
        return value
    return apply("Slice", value, indices(start), indices(end), indices(-1), width=end - start)
