"""Exports one pass of the engine's graph: a direction of a layer as a Scan node, or a skip.

csrc/bindings/cpu/inspection.cpp gives the graph, and csrc/graph/graph.h says what its nodes mean.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rnnfast._base.types import Array
from rnnfast._graph.rows import gather_table
from rnnfast._graph.weights import strided
from rnnfast.onnx._graph import Graph, Value, apply, columns, concat, indices
from rnnfast.onnx._pointwise import pointwise

# A run is (source, from, from_step, to, to_step, count).
_Run = tuple[Value, int, int, int, int, int]


class Masks(NamedTuple):
    """Booleans of shape (T, N, 1), or None where the file has no lengths or no resets."""

    valid: Value | None
    resets: Value | None


def _restarts(resets: Value, reverse: bool) -> Value:
    """Return the steps before which this direction's state is reset.

    A reset at t lies between t - 1 and t, so the reverse direction meets it before step t - 1.
    """
    if reverse:
        padded = apply("Pad", resets, indices(0, 0, 0, 1, 0, 0))
        resets = apply("Slice", padded, indices(1), indices(np.iinfo(np.int64).max))
    return resets._replace(dtype=np.bool_)


def _total(values: Sequence[Any]) -> Any:
    """Add values, starting with those outside the loop so that their sum is outside it too."""
    ordered = sorted(values, key=lambda one: isinstance(one, Value) and one.graph.outer is not None)
    total = ordered[0]
    for value in ordered[1:]:
        total = apply("Add", total, value)
    return total


def _gathered(runs: Sequence[_Run], width: int, reduction: str = "ReduceSum") -> Value:
    runs = sorted(runs, key=lambda run: run[3])
    ends = np.cumsum([0, *(run[5] for run in runs)]).tolist()
    if [*(run[3] for run in runs), width] == ends and all(run[2] == run[4] == 1 for run in runs):
        return concat([columns(source, start, start + count) for source, start, *_, count in runs])

    sources = list({run[0].name: run[0] for run in runs}.values())
    offsets = dict(
        zip((s.name for s in sources), np.cumsum([0, *(s.width for s in sources)]), strict=False)
    )
    table = gather_table([(offsets[run[0].name] + run[1], *run[2:]) for run in runs], width)
    picked = apply("Gather", concat(sources), table, axis=-1, width=width)
    if (table < 0).any():
        picked = apply("Where", table >= 0, picked, 0)
    if reduction == "ReduceMax":
        return apply(reduction, picked, axes=[-1], keepdims=0)
    return apply(reduction, picked, indices(-1), keepdims=0)


class PassExporter:
    """Adds a pass's nodes. A value is a Value, or a NumPy vector if it is the same in every row."""

    def __init__(
        self, graph: Mapping[str, Any], arrays: Sequence[Array], x: Value, masks: Masks
    ) -> None:
        self._graph = graph
        self._arrays = arrays
        self._x = x
        self._masks = masks
        self._widths: list[int] = graph["widths"]
        self._values: dict[int, Any] = {
            value: sum(self._block(part)[0] for part in slices)
            for value, slices in graph["vectors"].items()
        }
        with np.errstate(over="ignore"):
            for value, number in graph["constants"].items():
                self._values[value] = np.array(number).astype(x.graph.dtype)

    def run(
        self, inputs: Sequence[Value], initial: Sequence[Value]
    ) -> tuple[list[Value], list[Value]]:
        """Take a value for each of the graph's inputs and states. Return its outputs and states."""
        graph, outer = self._graph, self._x.graph
        body = Graph(outer.dtype, outer)
        self._values |= {
            value: one for (value, *_), one in zip(graph["inputs"], inputs, strict=True)
        }
        for previous, *_ in graph["states"]:
            self._values[previous] = body.input(body.name("state"), ["N", self._widths[previous]])
        for kind, *fields in graph["nodes"]:
            getattr(self, f"_{kind}")(*fields)
        outputs = [self._with_rows(value) for value, *_ in graph["outputs"]]
        if not initial:
            return outputs, []

        for previous, after, *_ in graph["states"]:
            state = self._with_rows(after)
            if self._masks.valid is not None:
                state = apply(
                    "Where", self._masks.valid, state, self._values[previous], width=state.width
                )
            body.output(body.name("next"), state, ["N"])
        emitted = [output for output in outputs if output.graph is body]
        for output in emitted:
            body.output(body.name("emitted"), output, ["N"])
        if not body.scanned:  # A Scan takes its number of steps from a sequence.
            body.name_of(self._x)
        results = outer.node(
            "Scan",
            [*initial, *body.scanned],
            [value.width for value in (*initial, *emitted)],
            body=body.to_proto(body.name("step")),
            num_scan_inputs=len(body.scanned),
            scan_input_directions=[int(graph["reverse"])] * len(body.scanned),
            **(
                {"scan_output_directions": [int(graph["reverse"])] * len(emitted)}
                if emitted
                else {}
            ),
        )
        sequences = iter(results[len(initial) :])
        return [next(sequences) if one.graph is body else one for one in outputs], results[
            : len(initial)
        ]

    def _block(self, part: tuple[int, ...]) -> Array:
        array, start, rows, width, *strides = part
        return strided(self._arrays[array], (rows, width), start, strides)

    def _with_rows(self, index: int) -> Value:
        value, width = self._values[index], self._widths[index]
        if isinstance(value, Value):
            return value
        axes = apply("Slice", apply("Shape", self._x), indices(0), indices(2))
        shape = apply("Concat", axes, indices(width), axis=0)
        return apply("Expand", value, shape, width=width)

    def _sum(self, target: int, addend: int | None, terms: Sequence[Any]) -> None:
        width = self._widths[target]
        whole = [] if addend is None else [self._values[addend]]
        blocks: list[_Run] = []
        for operand, matrix, read, (start, end) in terms:
            source = columns(self._with_rows(operand), *read)
            product = apply("MatMul", source, self._block(matrix).T, width=end - start)
            if end - start == width:
                whole.append(product)
            else:
                blocks.append((product, 0, 1, start, 1, end - start))
        self._values[target] = _total([*whole, _gathered(blocks, width)] if blocks else whole)

    def _gather(self, target: int, runs: Sequence[Any], is_maximum: bool) -> None:
        sources = {source: self._with_rows(source) for source, *_ in runs}
        self._values[target] = _gathered(
            [(sources[source], a, b, c, d, count) for source, a, b, c, d, count in runs],
            self._widths[target],
            "ReduceMax" if is_maximum else "ReduceSum",
        )

    def _norm(self, parts: Sequence[Any], epsilon: float) -> None:
        # LayerNormalization is avoided, because it is specified to take its statistics in float32.
        joined = concat([self._with_rows(part[0]) for part in parts])
        centred = apply("Sub", joined, apply("ReduceMean", joined, axes=[-1]))
        variance = apply("ReduceMean", apply("Mul", centred, centred), axes=[-1])
        unit = apply("Div", centred, apply("Sqrt", apply("Add", variance, epsilon)))
        start = 0
        for _, gain, addend, output in parts:
            scaled = apply(
                "Mul", columns(unit, start, start + self._widths[output]), self._values[gain]
            )
            self._values[output] = (
                scaled if addend is None else apply("Add", scaled, self._values[addend])
            )
            start += self._widths[output]

    def _pointwise(self, target: int, op: str, operands: Sequence[int]) -> None:
        values = [self._values[operand] for operand in operands]
        has_rows = [isinstance(value, Value) for value in values]
        if not any(has_rows[:1] if op in ("where", "custom_gradient", "blend") else has_rows):
            values[0] = self._with_rows(operands[0])
        self._values[target] = pointwise(op, *values)

    def _not_reset(self, target: int) -> None:
        assert self._masks.resets is not None
        self._values[target] = apply("Not", _restarts(self._masks.resets, self._graph["reverse"]))
