"""`forward` and `vjp`, with the arguments and results of a layer's own."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from rnnfast._base.checks import flag, reals
from rnnfast._base.gradients import Gradients
from rnnfast._base.int8 import NO_GRADIENTS
from rnnfast._base.types import Array, Seed
from rnnfast.layers import checked_interval
from rnnfast.layers._arguments import Call, shapes_of
from rnnfast.layers._recurrent import WEIGHT_MASK_STREAM, Recurrent
from rnnfast.reference._masks import dropout_scale, kept
from rnnfast.reference._rounding import rounded
from rnnfast.reference._stack import Parameters, States, run_stack
from rnnfast.reference._time import Batch

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def forward(
    layer: Recurrent,
    x: ArrayLike,
    state: Any = None,
    lengths: ArrayLike | None = None,
    resets: ArrayLike | None = None,
    *,
    return_cells: bool = False,
) -> tuple[Any, Any]:
    """`layer(x, ...)`, computed in NumPy."""
    return _run(layer, Call(layer, x, state, lengths, resets), None, return_cells, False)[:2]


def vjp(
    layer: Recurrent,
    x: ArrayLike,
    state: Any = None,
    lengths: ArrayLike | None = None,
    resets: ArrayLike | None = None,
    training: bool = True,
    rng: Seed = None,
    checkpoint_every: int | None = None,
    *,
    return_cells: bool = False,
) -> tuple[Any, Any, Callable[..., Gradients]]:
    """`layer.vjp(x, ...)`, computed in NumPy. The same `rng` gives the same masks.

    It keeps every step, whatever `checkpoint_every` is.
    """
    checked_interval(checkpoint_every)
    call = Call(layer, x, state, lengths, resets)
    return _run(layer, call, layer._mask_seed(training, rng), return_cells, True)


def _by_pass(layer: Recurrent, arrays: list[Array] | None, rows: int) -> States:
    if arrays is None:
        arrays = layer._state.flatten("state", layer.initial_state(rows), rows)
    layers = layer.num_layers
    if isinstance(layer.hidden_size, int):
        arrays = [piece for array in arrays for piece in np.split(array, layers)]
    return [
        [[array[direction] for array in arrays[level::layers]] for direction in range(len(first))]
        for level, first in enumerate(arrays[:layers])
    ]


def _by_array(layer: Recurrent, states: States) -> list[Array]:
    parts = range(len(states[0][0]))
    arrays = [[np.stack([state[part] for state in level]) for level in states] for part in parts]
    if isinstance(layer.hidden_size, int):
        return [np.concatenate(levels) for levels in arrays]
    return [array for levels in arrays for array in levels]


def _weight_masks(layer: Recurrent, seed: int | None) -> Parameters:
    rate = layer.weight_dropout
    if seed is None or rate == 0:
        return {}
    return {
        name: kept(rate, seed, WEIGHT_MASK_STREAM + index, 0, np.arange(shape[0]), shape[1])
        * layer.dtype.type(dropout_scale(rate))
        for index, (name, shape) in enumerate(layer._shapes().items())
        if name.startswith("weight_hh")
    }


def _run(
    layer: Recurrent, call: Call, seed: int | None, return_cells: bool, record: bool
) -> tuple[Any, Any, Callable[..., Gradients]]:
    reals("x", call.x, layer.dtype)  # refuses GPU memory
    if flag("return_cells", return_cells) and not hasattr(layer, "proj_size"):
        raise ValueError(f"{layer._cell} has no cell state to return")

    if record and layer.precision == "int8":
        raise ValueError(NO_GRADIENTS)

    def swap(array: Any) -> Any:
        return array.swapaxes(0, 1) if layer.batch_first and array is not None else array

    x = swap(call.x)
    steps, rows = x.shape[:2]
    lengths = np.full(rows, steps) if call.lengths is None else call.lengths.copy()
    masks = _weight_masks(layer, seed)
    weights = layer._parameters()
    values = weights | {name: weights[name] * mask for name, mask in masks.items()}
    if layer.precision == "bfloat16":  # an int8 layer holds its weights rounded
        values |= {name: rounded(w, "bfloat16") for name, w in values.items() if w.ndim == 2}
    gradients: Parameters = {}
    batch = Batch(layer, lengths, swap(call.resets), seed, record)
    y, cells, final, back = run_stack(
        batch, values, gradients, x, _by_pass(layer, call.states, rows)
    )
    result, state = call.results(
        swap(y), swap(cells) if return_cells else None, _by_array(layer, final)
    )
    shapes = shapes_of(result)

    def backward(dy: Any, dstate: Any = None) -> Gradients:
        dy, dcells, dstates = call.output_gradients(dy, dstate, shapes)
        gradients.update({name: np.zeros_like(array) for name, array in weights.items()})
        dx, d_initial = back(swap(dy), swap(dcells), _by_pass(layer, dstates, rows))
        params = gradients | {name: gradients[name] * mask for name, mask in masks.items()}
        d_state = layer._state.nest(_by_array(layer, d_initial), call.batched)
        return Gradients(call.as_given(swap(dx)), d_state, params)

    return result, state, backward
