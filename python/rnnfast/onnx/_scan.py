"""Exports any cell as a Scan node, whose body is traced from the NumPy reference's step."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from rnnfast.onnx._graph import Graph, Value, apply, concat, indices
from rnnfast.reference import ALL, CELLS, EPSILON, Step, Weights


class Masks(NamedTuple):
    """Booleans of shape (T, N, 1), or None where the file has no lengths or no resets."""

    valid: Value | None
    resets: Value | None


def _mean(value: Any) -> Any:
    return apply("ReduceMean", value, width=1, axes=[-1])


class TracedWeights(Weights):
    def normalised(self, gain: str, piece: tuple[Any, Any], rows: slice = ALL) -> tuple[Any, Any]:
        # LayerNormalization is avoided, because it is specified to take its statistics in float32.
        if gain not in self:
            return piece
        centred = piece[0] - _mean(piece[0])
        return self.scale(gain, centred / np.sqrt(_mean(centred * centred) + EPSILON), rows)


def _restarts(resets: Value, direction: int) -> Value:
    """Return the steps before which this direction's state is zeroed.

    A reset at t lies between t - 1 and t, so the reverse direction meets it before step t - 1.
    """
    if direction:
        padded = apply("Pad", resets, indices(0, 0, 0, 1, 0, 0))
        resets = apply("Slice", padded, indices(1), indices(np.iinfo(np.int64).max))
    return Value(resets.graph, resets.name, 1, np.bool_)


def scan(
    layer: Any, weights: Weights, x: Any, initial: list[Value], low: Value | None, masks: Masks
) -> tuple[list[Value], list[Value]]:
    """Add one direction of one layer. Return ([h] or [h, c] at every step, the final state)."""
    body = Graph(layer.dtype, outer=x.graph)
    carried = [body.input(body.name("state"), ["N", part.width]) for part in initial]
    old: list[Any] = carried
    if masks.resets is not None:
        restarts = _restarts(masks.resets, weights.direction)
        old = [apply("Where", restarts, 0, part) for part in carried]

    step = Step(layer, weights, None, indices(), indices())
    new: list[Any] = CELLS[layer._cell](step, x, old, low)[0]
    emitted = []
    for index, (before, after) in enumerate(zip(old, new, strict=True)):
        # An RNN of higher order keeps older outputs beside the newest.
        width = after.width // getattr(layer, "order", 1)
        value = after[:, :width]
        if rate := layer._zoneout[index]:
            value = (1 - rate) * value + rate * before[:, :width]
            after = concat([value, after[:, width:]])
        if masks.valid is not None:
            after = apply("Where", masks.valid, after, before)
        body.output(body.name("next"), after, ["N"])
        emitted.append(value)
    for value in emitted:
        body.output(body.name("emitted"), value, ["N"])

    results = x.graph.node(
        "Scan",
        [*initial, *body.scanned],
        [value.width for value in initial + emitted],
        body=body.to_proto(body.name("step")),
        num_scan_inputs=len(body.scanned),
        scan_input_directions=[weights.direction] * len(body.scanned),
        scan_output_directions=[weights.direction] * len(emitted),
    )
    return results[len(initial) :], results[: len(initial)]
