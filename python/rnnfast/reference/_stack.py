"""A stack of layers: directions, dropout between layers, and skips."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rnnfast._base.types import Array
from rnnfast.reference._cells import State
from rnnfast.reference._masks import Stream, dropout_scale, kept
from rnnfast.reference._step import Weights, sigmoid
from rnnfast.reference._time import Batch, run_pass

# A stack's state, as [layer][direction][part].
States = list[list[State]]
Parameters = dict[str, Array]


def _between_layers_mask(batch: Batch, level: int, x: Array) -> Any:
    rate = batch.layer.dropout
    if level == 0 or batch.seed is None or rate == 0:
        return 1
    steps, rows = np.indices(x.shape[:2], sparse=True)
    mask = kept(rate, batch.seed, Stream.BETWEEN.of(level), steps, rows, x.shape[2])
    return (mask * dropout_scale(rate)).astype(x.dtype)


def skip(
    layer: Any, weights: Weights, x: Array, fresh: Array
) -> tuple[Array, Callable[[Array], tuple[Any, Array]]]:
    """The layer's output, and a backward that gives the gradients of (x, fresh)."""
    if weights.layer == 0 or layer.skip is None:
        return fresh, lambda dy: (0, dy)
    if layer.skip == "residual":
        return x + fresh, lambda dy: (dy, dy)

    flat = x.reshape(-1, x.shape[-1])

    def gate(name: str) -> tuple[Array, Callable[[Array], Array]]:
        a, back = weights.biased(f"bias_{name}", weights.product(f"weight_{name}", flat))
        value = sigmoid(a).reshape(x.shape)
        return value, lambda d: back((d * value * (1 - value)).reshape(flat.shape)).reshape(x.shape)

    t, back_t = gate("transform")
    if layer.skip_coupled:
        y = fresh * t + x * (1 - t)
        return y, lambda dy: (dy * (1 - t) + back_t(dy * (fresh - x)), dy * t)
    c, back_c = gate("carry")
    return fresh * t + x * c, lambda dy: (dy * c + back_t(dy * fresh) + back_c(dy * x), dy * t)


def run_stack(
    batch: Batch, values: Parameters, gradients: Parameters, x: Array, initial: States
) -> tuple[Array, Array, States, Callable[[Array, Array | None, States], tuple[Array, States]]]:
    """Return (y, the top layer's last state part at every step, the final states, backward).

    Backward adds to `gradients`, and returns those of x and the initial states.
    """
    final: States = []
    tape = []
    cells: list[Array] = []
    for level, layer_state in enumerate(initial):
        mask = _between_layers_mask(batch, level, x)
        carries = level > 0 and batch.layer._cell == "HighwayLSTM"
        passes = [
            run_pass(
                batch,
                Weights(values, gradients, level, direction, batch.layer.precision),
                x * mask,
                state,
                cells[direction] if carries else None,
            )
            for direction, state in enumerate(layer_state)
        ]
        cells = [sequences[-1] for sequences, _, _ in passes]
        fresh = np.concatenate([sequences[0] for sequences, _, _ in passes], axis=2)
        skip_weights = Weights(values, gradients, level, 0, batch.layer.precision)
        x, back_skip = skip(batch.layer, skip_weights, x, fresh)
        final.append([state for _, state, _ in passes])
        tape.append((mask, passes, back_skip))

    def backward(dy: Array, dcells: Array | None, d_final: States) -> tuple[Array, States]:
        directions = len(initial[0])
        valid = (np.arange(len(dy))[:, None] < batch.lengths)[..., None]
        dy = np.where(valid, dy, 0)
        d_cells: list[Any] = [None] * directions
        if dcells is not None:
            d_cells = np.split(dcells, directions, axis=2)
        d_initial: States = []
        for (mask, passes, back_skip), d_layer in zip(tape[::-1], d_final[::-1], strict=True):
            dy, d_fresh = back_skip(dy)
            d_initial.insert(0, [])
            for direction, dh in enumerate(np.split(d_fresh, directions, axis=2)):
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
