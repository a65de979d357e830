"""The time loop of one layer in one direction, with lengths, resets and zoneout."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rnnfast._base.types import Array
from rnnfast.reference._cells import CELLS, StateArrays
from rnnfast.reference._graphs import StepBackward, graph_step
from rnnfast.reference._step import Step, Weights


@dataclass
class CallContext:
    """What all the layers and directions of a call share. `resets` is (T, N)."""

    layer: Any
    lengths: Array
    resets: Array | None
    seed: int | None
    record: bool


# This maps the gradients of (the sequences, the final state) to those of (x, the state, low).
PassBackward = Callable[[StateArrays, StateArrays], tuple[Array, StateArrays, Array | None]]


def _reset_rows(context: CallContext, times: Array, rows: Array, direction: int) -> Array:
    """Return the rows that restart. A reset at t lies between t - 1 and t, in both directions."""
    if context.resets is None:
        return rows[:0]
    later = times + direction
    inside = later < context.lengths[rows]
    reset: Array = rows[inside][context.resets[later[inside], rows[inside]]]
    return reset


def _built_in_step(
    step: Step, x: Array, old: StateArrays, low: Array | None
) -> tuple[StateArrays, StateArrays, StepBackward]:
    """Run a built-in cell with zoneout. Return ([h] or [h, c], the new state, backward)."""
    layer = step.layer
    widths = _emitted_widths(layer, step.weights.layer, old)
    new, back = CELLS[layer._cell](step, x, old, low)
    shares = [step.zoneout(index, old[index][:, :width]) for index, width in enumerate(widths)]
    emitted, state = [], []
    for index, (width, share) in enumerate(zip(widths, shares, strict=True)):
        value = new[index][:, :width]
        if layer._zoneout[index]:
            value = share * value + (1 - share) * old[index][:, :width]
        emitted.append(value)
        state.append(np.hstack([value, new[index][:, width:]]))

    def backward(d_emitted: StateArrays, d_new: StateArrays) -> tuple[Array, StateArrays, Any]:
        d_kept = []
        for d, d_value, width, share in zip(d_new, d_emitted, widths, shares, strict=True):
            d[:, :width] += d_value
            d_kept.append(d[:, :width] * (1 - share))
            d[:, :width] *= share
        dx, d_old, d_low = back(d_new)
        for d, extra, width in zip(d_old, d_kept, widths, strict=True):
            d[:, :width] += extra
        return dx, d_old, d_low

    return emitted, state, backward


def _emitted_widths(layer: Any, level: int, state: StateArrays) -> list[int]:
    if layer._graphs:
        return [layer._graphs.graphs[level].output_width]
    # An RNN of higher order keeps older outputs beside the newest.
    order = layer.order if layer._cell == "RNN" else 1
    return [part.shape[1] // order for part in state]


def run_pass(
    context: CallContext, weights: Weights, x: Array, initial: StateArrays, low: Array | None
) -> tuple[StateArrays, StateArrays, PassBackward]:
    """Return one pass's ([output] or [h, c] at every step, final state, backward)."""
    layer = context.layer
    run_step = graph_step if layer._graphs else _built_in_step
    starts = layer._graphs.starts(weights.layer) if layer._graphs else [0] * len(initial)
    state = [part.copy() for part in initial]
    widths = _emitted_widths(layer, weights.layer, state)
    sequences = [np.zeros((*x.shape[:2], width), x.dtype) for width in widths]
    tape = []
    for count in range(context.lengths.max(initial=0)):
        rows = np.flatnonzero(context.lengths > count)
        times = (
            context.lengths[rows] - 1 - count if weights.direction else np.full_like(rows, count)
        )
        reset = _reset_rows(context, times, rows, weights.direction)
        for part, start in zip(state, starts, strict=True):
            part[reset] = start

        step = Step(layer, weights, context.seed, times, rows)
        below = None if low is None else low[times, rows]
        emitted, new, back = run_step(step, x[times, rows], [part[rows] for part in state], below)
        for sequence, value in zip(sequences, emitted, strict=True):
            sequence[times, rows] = value
        for part, value in zip(state, new, strict=True):
            part[rows] = value
        if context.record:
            tape.append((times, rows, reset, back))

    def backward(
        d_sequences: StateArrays, d_final: StateArrays
    ) -> tuple[Array, StateArrays, Array | None]:
        dx = np.zeros_like(x)
        d_low = None if low is None else np.zeros_like(low)
        d_state = [part.copy() for part in d_final]
        for times, rows, reset, back in reversed(tape):
            d_emitted = [d_sequence[times, rows] for d_sequence in d_sequences]
            dx[times, rows], d_old, d_below = back(d_emitted, [part[rows] for part in d_state])
            if d_low is not None:
                d_low[times, rows] = d_below
            for part, d in zip(d_state, d_old, strict=True):
                part[rows] = d
                part[reset] = 0
        return dx, d_state, d_low

    return sequences, state, backward
