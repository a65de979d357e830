"""The time loop of one layer in one direction, with lengths, resets and zoneout."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rnnfast._base.types import Array
from rnnfast.reference._cells import CELLS, StateArrays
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


def run_pass(
    context: CallContext, weights: Weights, x: Array, initial: StateArrays, low: Array | None
) -> tuple[StateArrays, StateArrays, PassBackward]:
    """Return one pass's ([h] or [h, c] at every step, final state, backward)."""
    layer = context.layer
    state = [part.copy() for part in initial]
    # An RNN of higher order keeps older outputs beside the newest.
    widths = [part.shape[1] // getattr(layer, "order", 1) for part in state]
    sequences = [np.zeros((*x.shape[:2], width), x.dtype) for width in widths]
    tape = []
    for count in range(context.lengths.max(initial=0)):
        rows = np.flatnonzero(context.lengths > count)
        times = (
            context.lengths[rows] - 1 - count if weights.direction else np.full_like(rows, count)
        )
        reset = _reset_rows(context, times, rows, weights.direction)
        for part in state:
            part[reset] = 0

        step = Step(layer, weights, context.seed, times, rows)
        old = [part[rows] for part in state]
        below = None if low is None else low[times, rows]
        new, back = CELLS[layer._cell](step, x[times, rows], old, below)
        shares = [step.zoneout(index, old[index][:, :width]) for index, width in enumerate(widths)]
        for index, (width, share) in enumerate(zip(widths, shares, strict=True)):
            value = new[index][:, :width]
            if layer._zoneout[index]:
                value = share * value + (1 - share) * old[index][:, :width]
            state[index][rows] = new[index]
            state[index][rows, :width] = sequences[index][times, rows] = value
        if context.record:
            tape.append((times, rows, reset, shares, back))

    def backward(
        d_sequences: StateArrays, d_final: StateArrays
    ) -> tuple[Array, StateArrays, Array | None]:
        dx = np.zeros_like(x)
        d_low = None if low is None else np.zeros_like(low)
        d_state = [part.copy() for part in d_final]
        for times, rows, reset, shares, back in reversed(tape):
            d_new = [part[rows] for part in d_state]
            d_kept = []
            for d, d_sequence, width, share in zip(d_new, d_sequences, widths, shares, strict=True):
                d[:, :width] += d_sequence[times, rows]
                d_kept.append(d[:, :width] * (1 - share))
                d[:, :width] *= share
            dx[times, rows], d_old, d_below = back(d_new)
            if d_low is not None:
                d_low[times, rows] = d_below
            for part, d, extra, width in zip(d_state, d_old, d_kept, widths, strict=True):
                d[:, :width] += extra
                part[rows] = d
                part[reset] = 0
        return dx, d_state, d_low

    return sequences, state, backward
