"""One time step of a cell that is traced: its graph's nodes forward, and then backward."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rnnfast._base.types import Array
from rnnfast._graph.graph import Node, StepGraph
from rnnfast._graph.pointwise import POINTWISE, maximum_backward
from rnnfast._graph.rows import RowInterpreter, block_of, runs_in
from rnnfast.reference._cells import StateArrays
from rnnfast.reference._masks import MaskStream
from rnnfast.reference._rounding import rounded
from rnnfast.reference._step import Step

# This maps the gradients of (what a step emits, its new state) to those of (x, the state, low).
StepBackward = Callable[[StateArrays, StateArrays], tuple[Array, StateArrays, Any]]
_STREAMS = {"input_dropout": MaskStream.INPUT, "recurrent_dropout": MaskStream.RECURRENT}


class _Interpreter(RowInterpreter):
    def __init__(self, graph: StepGraph, step: Step) -> None:
        super().__init__(graph, {index: step.weights.array(f"@{index}") for index in graph.arrays})
        self._step = step
        self._precision = step.weights.precision

    def product(self, node: Node, operand: Array) -> Any:
        return rounded(operand, self._precision) @ self._matrix(node).T

    def dropout_mask(self, node: Node, operand: Array) -> Any:
        return self._step.dropout(_STREAMS[node.op], getattr(self._step.layer, node.op), operand)

    def backward(self, values: list[Array], totals: dict[int, Array]) -> None:
        """Complete `totals`, which holds the gradients of the results, and add to the weights'."""
        for index, node in reversed(list(enumerate(self.graph.rows))):
            if index not in totals:
                continue
            operands = [values[operand] for operand in node.operands]
            with np.errstate(all="ignore"):
                found = self._backward(node, totals[index], values[index], operands)
                for operand, gradient in zip(node.operands, found, strict=True):
                    if gradient is not None:
                        totals[operand] = totals.get(operand, 0) + gradient

    def _matrix(self, node: Node) -> Array:
        matrix = block_of(self.graph, node, self.arrays)
        array = self.arrays[node.attributes[0]]
        # In int8, slices of a stored row share that row's scale.
        if self._precision == "int8" and node.attributes[2:] == (*array.shape[1:], 0):
            return block_of(self.graph, node, {node.attributes[0]: rounded(array, "int8")})
        return rounded(matrix, self._precision)

    def _add_to_weight(self, node: Node, gradient: Array) -> None:
        index = node.attributes[0]
        total = self._step.weights.array(f"@{index}", gradient=True)
        block_of(self.graph, node, {index: total})[...] += gradient

    def _backward(self, node: Node, d: Array, y: Array, operands: list[Array]) -> Sequence[Any]:
        match node.op:
            case "input" | "state" | "number":
                return []
            case "vector":
                self._add_to_weight(node, d.sum(0))
                return []
            case "product":
                d = rounded(d, self._precision)
                self._add_to_weight(node, d.T @ rounded(operands[0], self._precision))
                return [d @ self._matrix(node)]
            case "gather":
                gradients = [np.zeros(operand.shape, d.dtype) for operand in operands]
                for source, read, written in runs_in(node):
                    total = gradients[node.operands.index(source)]
                    np.add.at(total.T, read, d.T[written])
                return gradients
            case "row_maximum":
                groups = operands[0].reshape(*y.shape, -1)
                return [maximum_backward(d, y, groups).reshape(operands[0].shape)]
            case "input_dropout" | "recurrent_dropout":
                return [d * self.dropout_mask(node, operands[0])]
        return POINTWISE[node.op].backward(d, y, *operands)


def graph_step(
    step: Step, x: Array, old: StateArrays, low: Any
) -> tuple[StateArrays, StateArrays, StepBackward]:
    """Run a traced cell with zoneout. Return ([the output], the new state, backward)."""
    graph: StepGraph = step.layer._graphs.graphs[step.weights.layer]
    interpreter = _Interpreter(graph, step)
    values = interpreter.run(x, old)
    nodes = [after for _, after in graph.states]
    new = [values[node] for node in nodes]
    shares = [step.zoneout(0, part) for part in old]
    if step.layer.zoneout:
        new = [s * a + (1 - s) * b for s, a, b in zip(shares, new, old, strict=True)]
    # An output that is a state's next value is taken after zoneout, as in the built-in cells.
    emitted = nodes.index(graph.output) if graph.output in nodes else None

    def backward(d_emitted: StateArrays, d_new: StateArrays) -> tuple[Array, StateArrays, Any]:
        totals: dict[int, Any] = {}
        if emitted is None:
            totals[graph.output] = d_emitted[0]
        else:
            d_new[emitted] += d_emitted[0]
        for node, d, share in zip(nodes, d_new, shares, strict=True):
            totals[node] = totals.get(node, 0) + d * share
        interpreter.backward(values, totals)
        dx = np.zeros_like(x)
        d_old = [d * (1 - share) for d, share in zip(d_new, shares, strict=True)]
        for index, total in totals.items():
            leaf = graph.rows[index]
            if leaf.op == "input":
                dx += total
            elif leaf.op == "state":
                d_old[leaf.attributes[0]] += total
        return dx, d_old, None

    return [values[graph.output] if emitted is None else new[emitted]], new, backward
