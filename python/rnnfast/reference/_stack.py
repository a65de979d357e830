"""Runs a stack of layers: their directions, the dropout between them and the skip connections."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rnnfast._base.types import Array
from rnnfast.reference._cells import StateArrays
from rnnfast.reference._masks import MaskStream, dropout_scale, kept
from rnnfast.reference._step import Weights, sigmoid
from rnnfast.reference._time import CallContext, run_pass

# A stack's state is indexed by [layer][direction][0 for h, 1 for c].
StackState = list[list[StateArrays]]
Parameters = dict[str, Array]


def _between_layers_mask(context: CallContext, level: int, x: Array) -> Any:
    rate = context.layer.dropout
    if level == 0 or context.seed is None or rate == 0:
        return 1
    steps, rows = np.indices(x.shape[:2], sparse=True)
    mask = kept(rate, context.seed, MaskStream.BETWEEN.of(level), steps, rows, x.shape[2])
    return (mask * dropout_scale(rate)).astype(x.dtype)


def skip(
    layer: Any, weights: Weights, x: Array, output: Array
) -> tuple[Array, Callable[[Array], tuple[Any, Array]]]:
    """Join a layer's x and output by its skip connection. Backward gives the gradients of both."""
    if weights.layer == 0 or layer.skip is None:
        return output, lambda dy: (0, dy)
    if layer.skip == "residual":
        return x + output, lambda dy: (dy, dy)

    flat = x.reshape(-1, x.shape[-1])

    def gate(name: str) -> tuple[Array, Callable[[Array], Array]]:
        a, back = weights.biased(f"bias_{name}", weights.product(f"weight_{name}", flat))
        value = sigmoid(a).reshape(x.shape)
        return value, lambda d: back((d * value * (1 - value)).reshape(flat.shape)).reshape(x.shape)

    t, back_t = gate("transform")
    if layer.skip_coupled:
        y = output * t + x * (1 - t)
        return y, lambda dy: (dy * (1 - t) + back_t(dy * (output - x)), dy * t)
    c, back_c = gate("carry")
    return output * t + x * c, lambda dy: (dy * c + back_t(dy * output) + back_c(dy * x), dy * t)


def run_stack(
    context: CallContext, values: Parameters, gradients: Parameters, x: Array, initial: StackState
) -> tuple[
    Array, Array, StackState, Callable[[Array, Array | None, StackState], tuple[Array, StackState]]
]:
    """Return (y, the top layer's last state part at every step, the final states, backward).

    Backward adds to `gradients`, and returns those of x and the initial states.
    """
    final: StackState = []
    tape = []
    cells: list[Array] = []
    for level, layer_state in enumerate(initial):
        mask = _between_layers_mask(context, level, x)
        carries = (
            level > 0 and context.layer._has_cell_state and context.layer._cell == "HighwayLSTM"
        )
        passes = [
            run_pass(
                context,
                Weights(values, gradients, level, direction, context.layer.precision),
                x * mask,
                state,
                cells[direction] if carries else None,
            )
            for direction, state in enumerate(layer_state)
        ]
        cells = [sequences[-1] for sequences, _, _ in passes]
        output = np.concatenate([sequences[0] for sequences, _, _ in passes], axis=2)
        skip_weights = Weights(values, gradients, level, 0, context.layer.precision)
        x, back_skip = skip(context.layer, skip_weights, x, output)
        final.append([state for _, state, _ in passes])
        tape.append((mask, passes, back_skip))

    def backward(dy: Array, dcells: Array | None, d_final: StackState) -> tuple[Array, StackState]:
        directions = len(initial[0])
        valid = (np.arange(len(dy))[:, None] < context.lengths)[..., None]
        dy = np.where(valid, dy, 0)
        d_cells: list[Any] = [None] * directions
        if dcells is not None:
            d_cells = np.split(dcells, directions, axis=2)
        d_initial: StackState = []
        for (mask, passes, back_skip), d_layer in zip(tape[::-1], d_final[::-1], strict=True):
            dy, d_output = back_skip(dy)
            d_initial.insert(0, [])
            for direction, dh in enumerate(np.split(d_output, directions, axis=2)):
                sequences, _, back_pass = passes[direction]
                dc = d_cells[direction]
                d_sequences = [dh, np.zeros_like(sequences[-1]) if dc is None else dc]
                dx, d_state, d_cells[direction] = back_pass(
                    d_sequences[: len(sequences)], d_layer[direction]
                )
                dy = dy + dx * mask
                d_initial[0].append(d_state)
        return dy, d_initial

    return x, np.concatenate(cells, axis=2), final, backward
