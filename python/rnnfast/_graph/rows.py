"""Runs the `rows` of a graph for one step, in NumPy."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from rnnfast._base.types import Array
from rnnfast._graph.graph import Node, StepGraph
from rnnfast._graph.pointwise import POINTWISE
from rnnfast._graph.weights import strided

RUN_FIELDS = 6


def runs_in(node: Node) -> Iterator[tuple[int, Array, Array]]:
    """Yield each run of a gather: its source node, the columns read and the columns written."""
    for first in range(0, len(node.attributes), RUN_FIELDS):
        fields = node.attributes[first : first + RUN_FIELDS]
        operand, source, source_step, to, to_step, count = fields
        steps = np.arange(count)
        yield node.operands[operand], source + source_step * steps, to + to_step * steps


def gather_table(runs: Sequence[tuple[int, ...]], width: int) -> Array:
    """Return a line for each column of a gather, with the columns that it sums and then -1s.

    A run is (from, from_step, to, to_step, count), in the sources laid side by side.
    """
    terms: list[list[int]] = [[] for _ in range(width)]
    for start, step, to, to_step, count in runs:
        for k in range(count):
            terms[to + k * to_step].append(start + k * step)
    depth = max(map(len, terms))
    return np.array([line + [-1] * (depth - len(line)) for line in terms], np.int64)


def block_of(graph: StepGraph, node: Node, arrays: Mapping[int, Array]) -> Array:
    """Return the view that a node reads: a vector, or a matrix with a row for each output."""
    array, start, *layout = node.attributes
    if node.op == "vector":
        return strided(arrays[array], node.shape, start, [1])
    stride, transposed = layout
    shape = node.shape + graph.rows[node.operands[0]].shape
    return strided(arrays[array], shape, start, [1, stride] if transposed else [stride, 1])


class RowInterpreter:
    """Computes every node. The reference overrides the methods that round and drop."""

    def __init__(self, graph: StepGraph, arrays: Mapping[int, Array]) -> None:
        self.graph = graph
        self.arrays = arrays

    def run(self, x: Array, states: Sequence[Array]) -> list[Array]:
        """Return the value of each node, of shape (N, width)."""
        values: list[Array] = []
        with np.errstate(all="ignore"):
            for node in self.graph.rows:
                value = np.asarray(self._value(node, values, x, states), x.dtype)
                values.append(np.broadcast_to(value, (len(x), *node.shape)))
        return values

    def product(self, node: Node, operand: Array) -> Any:
        return operand @ block_of(self.graph, node, self.arrays).T

    def dropout_mask(self, node: Node, operand: Array) -> Any:
        return 1

    def _value(self, node: Node, values: list[Array], x: Array, states: Sequence[Array]) -> Any:
        operands = [values[operand] for operand in node.operands]
        match node.op:
            case "input":
                return x
            case "state":
                return states[node.attributes[0]]
            case "number":
                return float(node.text)
            case "vector":
                return block_of(self.graph, node, self.arrays)
            case "product":
                return self.product(node, operands[0])
            case "gather":
                total = np.zeros((len(x), *node.shape), x.dtype)
                for source, read, written in runs_in(node):
                    np.add.at(total.T, written, values[source].T[read])
                return total
            case "row_maximum":
                return operands[0].reshape(len(x), *node.shape, -1).max(-1)
            case "input_dropout" | "recurrent_dropout":
                return operands[0] * self.dropout_mask(node, operands[0])
        return POINTWISE[node.op].forward(*operands)
