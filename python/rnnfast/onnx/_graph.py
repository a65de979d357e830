"""Builds ONNX graphs from values that record the NumPy operations applied to them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from onnx import helper, numpy_helper

from rnnfast.reference import sigmoid

_OPERATORS: dict[np.ufunc, str] = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.maximum: "Max",
    np.matmul: "MatMul",
    np.sqrt: "Sqrt",
    np.tanh: "Tanh",
}
_IDENTITY_ELEMENTS: dict[np.ufunc, int] = {np.add: 0, np.multiply: 1}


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
        self.nodes.append(helper.make_node("Identity", [self._name_of(value)], [name]))
        self.outputs.append(value_info(name, self.dtype, [*axes, value.width]))

    def node(
        self, operator: str, inputs: Sequence[Any], widths: Sequence[int], **attributes: Any
    ) -> list[Value]:
        """Add a node with an output of each width. Inputs are values, names or constants."""
        names = [self.name(operator) for _ in widths]
        given = [self._name_of(value) for value in inputs]
        self.nodes.append(helper.make_node(operator, given, names, names[0], **attributes))
        dtype = np.bool_ if operator in ("Less", "And") else self.dtype
        return [Value(self, *output, dtype) for output in zip(names, widths, strict=True)]

    def to_proto(self, name: str) -> Any:
        return helper.make_graph(self.nodes, name, self.inputs, self.outputs, self.initializers)

    def _name_of(self, value: Any) -> str:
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
    parts = [part for part in parts if part.width]
    if len(parts) == 1:
        return parts[0]
    width = sum(part.width for part in parts) if axis == -1 else None
    return apply("Concat", *parts, width=width, axis=axis)


class Value(NDArrayOperatorsMixin):
    """A tensor in a graph, which NumPy code can use as an array of shape (rows, width).

    All its axes but the last count as rows.
    """

    def __init__(self, graph: Graph, name: str, width: int, dtype: Any) -> None:
        self.graph, self.name, self.width, self.dtype = graph, name, width, dtype
        self.shape = (-1, width)

    def reshape(self, *shape: Any) -> Value:
        """Do nothing. The reference only merges or splits the axes that count as rows here."""
        return self

    def __getitem__(self, key: tuple[slice, slice]) -> Value:
        start, stop, _ = key[1].indices(self.width)
        if stop - start in (0, self.width):
            return Value(self.graph, self.name, stop - start, self.dtype)
        return apply("Slice", self, indices(start), indices(stop), indices(-1), width=stop - start)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any) -> Value:
        last = inputs[-1]
        if isinstance(last, int) and last == _IDENTITY_ELEMENTS.get(ufunc):
            return self
        width = last.shape[1] if ufunc is np.matmul else None
        return apply(_OPERATORS[ufunc], *inputs, width=width)

    def __array_function__(
        self, function: Callable[..., Any], types: Any, args: Any, kwargs: Any
    ) -> Any:
        return _FUNCTIONS[function](*args, **kwargs)


def _split(value: Value, cuts: Any) -> list[Value]:
    widths = [len(part) for part in np.split(np.arange(value.width), cuts)]
    return value.graph.node("Split", [value, indices(*widths)], widths, axis=-1)


_FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    np.hsplit: _split,
    np.hstack: concat,
    np.zeros_like: lambda value: 0,
}


_sigmoid: Callable[..., Any] = partial(apply, "Sigmoid")
sigmoid.register(Value, _sigmoid)
