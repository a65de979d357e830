"""Replays one step of a layer from the engine's graphs, on traced or on real arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rnnfast._graph.graph import Node, ancestors
from rnnfast._graph.rows import gather_table
from rnnfast._graph.weights import decoded, strided
from rnnfast._tracer._values import pointwise
from rnnfast._tracer._weight import Weight

_INPUT_ARRAY, _OUTPUT_ARRAY = 0, 1  # as in csrc/plan/stack.h


def replay_layer(
    layer: Any, weights: Mapping[str, Any], x: Any, state: Sequence[Any]
) -> tuple[Any, list[Any]]:
    """Return the output and the new state. `state` has an array for each slot of each array."""
    first_slots = np.cumsum([0, *(slots for slots, _ in layer._state.shapes)])
    arrays = _engine_arrays(layer, weights)
    sequences = {_INPUT_ARRAY: x}
    new: list[dict[int, Any]] = [{} for _ in state]
    for graph in layer._stack.graphs(False, False, False):
        step = _Pass(graph, arrays, x)
        for value, array, _ in graph["inputs"]:
            step.values[value] = sequences[array]
        for value, _, array, slot, column in graph["states"]:
            whole = state[first_slots[array] + slot]
            step.values[value] = whole[:, column : column + graph["widths"][value]]
        for kind, *fields in graph["nodes"]:
            getattr(step, kind)(*fields)
        sequences |= {array: step.rows(value) for value, array, _ in graph["outputs"]}
        for _, value, array, slot, column in graph["states"]:
            new[first_slots[array] + slot][column] = step.rows(value)
    joined = [np.concatenate([parts[key] for key in sorted(parts)], -1) for parts in new]
    return sequences[_OUTPUT_ARRAY], joined


def _strided(array: Any, shape: Sequence[int], start: int, strides: Sequence[int]) -> Any:
    def view(real: Any) -> Any:
        return strided(np.ascontiguousarray(real), shape, start, strides)

    return array.contiguous().rearranged(view) if isinstance(array, Weight) else view(array)


def _engine_arrays(layer: Any, weights: Mapping[str, Any]) -> list[Any]:
    named, stack = dict(weights), layer._graphs
    for level, suffix in () if stack is None else stack.passes():
        graph, values = stack.graphs[level], {}
        for index in ancestors(graph.weights, graph.arrays):
            node = graph.weights[index]
            if node.op == "parameter":
                values[index] = weights[stack.named(node.text, suffix)]
            else:
                values[index] = _computed(node, [values[one] for one in node.operands])
        named |= {f"@{index}{suffix}": values[index] for index in graph.arrays}
    return [named[name] for name in layer._stack.parameter_shapes()]


def _computed(node: Node, operands: list[Any]) -> Any:
    match node.op:
        case "number":
            return np.array(float(node.text))
        case "constant":
            return decoded(node)
        case "view":
            return _strided(operands[0], node.shape, node.attributes[0], node.attributes[1:])
        case "take":
            return operands[0].take(decoded(node))
        case "concatenate":
            return np.concatenate(operands, node.attributes[0])
        case "sum" | "max":
            return getattr(operands[0], node.op)(-1)
        case "matmul":
            return operands[0] @ operands[1]
    return pointwise(node.op, *operands)


class _Pass:
    """The values of one layer or skip. A node's kind is the name of the method that computes it."""

    def __init__(self, graph: Mapping[str, Any], arrays: Sequence[Any], x: Any) -> None:
        self._widths: list[int] = graph["widths"]
        self._arrays = arrays
        self._x = x
        self.values = {v: np.full(self._widths[v], n) for v, n in graph["constants"].items()}
        for value, slices in graph["vectors"].items():
            first, *others = (self._block(part)[0] for part in slices)
            self.values[value] = sum(others, first)

    def rows(self, value: int) -> Any:
        """Return a value with its batch axis, which one that depends on weights alone lacks."""
        found = self.values[value]
        return (
            found
            if found.ndim == 2
            else np.zeros_like(self._x, shape=(len(self._x), len(found))) + found
        )

    def _block(self, part: tuple[int, ...]) -> Any:
        array, start, rows, width, *strides = part
        return _strided(self._arrays[array], (rows, width), start, strides)

    def sum(self, target: int, addend: int | None, terms: Sequence[Any]) -> None:
        parts = [
            np.pad(
                self.rows(operand)[:, slice(*read)] @ self._block(matrix).T,
                [(0, 0), (start, self._widths[target] - end)],
            )
            for operand, matrix, read, (start, end) in terms
        ]
        total = sum(parts[1:], parts[0])
        self.values[target] = total if addend is None else total + self.values[addend]

    def pointwise(self, target: int, op: str, operands: Sequence[int]) -> None:
        a, *others = (self.values[operand] for operand in operands)
        if op == "blend":
            self.values[target] = a * others[1] + others[0] * (1 - others[1])
        else:
            self.values[target] = a if op == "copy" else pointwise(op, a, *others)

    def gather(self, target: int, runs: Sequence[Any], is_maximum: bool) -> None:
        sources = list(dict.fromkeys(run[0] for run in runs))
        ends = np.cumsum([0, *(self._widths[source] for source in sources)]).tolist()
        moves = [(ends[sources.index(run[0])] + run[1], *run[2:]) for run in runs]
        joined = np.concatenate([self.rows(source) for source in sources], -1)
        # The table's -1 picks the zero that this appends.
        picked = np.pad(joined, [(0, 0), (0, 1)])[:, gather_table(moves, self._widths[target])]
        self.values[target] = picked.max(-1) if is_maximum else picked.sum(-1)

    def norm(self, parts: Sequence[Any], epsilon: float) -> None:
        joined = np.concatenate([self.rows(part[0]) for part in parts], -1)
        centred = joined - joined.mean(-1, keepdims=True)
        unit = centred / np.sqrt(np.square(centred).mean(-1, keepdims=True) + epsilon)
        for _, gain, addend, output in parts:
            own, unit = unit[:, : self._widths[output]], unit[:, self._widths[output] :]
            scaled = own * self.values[gain]
            self.values[output] = scaled if addend is None else scaled + self.values[addend]
