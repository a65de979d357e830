"""`forward` and `vjp`, which take and return what a layer's own call and `vjp` do."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from rnnfast._base import call_docs
from rnnfast._base.checks import booleans, flag, integers, reals
from rnnfast._base.docstrings import filled
from rnnfast._base.gradients import Gradients, RecurrentBackward
from rnnfast._base.host import to_host
from rnnfast._base.inputs import JoinedInputs
from rnnfast._base.int8 import NO_GRADIENTS
from rnnfast._base.types import Array, Seed, StateLike, StateT
from rnnfast.reference._layout import Layout
from rnnfast.reference._masks import FIRST_WEIGHT_STREAM, dropout_scale, kept
from rnnfast.reference._protocol import RecurrentLayer
from rnnfast.reference._rounding import rounded
from rnnfast.reference._stack import Parameters, run_stack
from rnnfast.reference._time import CallContext

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_LAYER = """
    layer : recurrent layer
        The layer whose arguments and weights are used. None of its kernels is run. For a cell of
        your own, each operation of its graph is run in NumPy.
"""


@overload
def forward(
    layer: RecurrentLayer[StateT],
    x: ArrayLike,
    state: StateLike | None = ...,
    lengths: ArrayLike | None = ...,
    resets: ArrayLike | None = ...,
    *,
    return_cells: Literal[False] = ...,
) -> tuple[Array, StateT]: ...


@overload
def forward(
    layer: RecurrentLayer[StateT],
    x: ArrayLike,
    state: StateLike | None = ...,
    lengths: ArrayLike | None = ...,
    resets: ArrayLike | None = ...,
    *,
    return_cells: Literal[True],
) -> tuple[tuple[Array, Array], StateT]: ...


@overload
def forward(
    layer: RecurrentLayer[StateT],
    x: ArrayLike,
    state: StateLike | None = ...,
    lengths: ArrayLike | None = ...,
    resets: ArrayLike | None = ...,
    *,
    return_cells: bool,
) -> tuple[Any, StateT]: ...


@filled(layer=_LAYER, **call_docs.SECTIONS)
def forward(
    layer: RecurrentLayer[StateT],
    x: ArrayLike,
    state: StateLike | None = None,
    lengths: ArrayLike | None = None,
    resets: ArrayLike | None = None,
    *,
    return_cells: bool = False,
) -> tuple[Array | tuple[Array, Array], StateT]:
    """Compute `layer(x, ...)` in plain NumPy, to check the kernels or to step through the maths.

    The tests hold the two to 1e-4 in float32 and 1e-10 in float64, relative to each array's largest
    value. In bfloat16 and int8 the reference rounds as the kernels do, but a value next to a tie
    can round the other way, so the two may differ by as much as the rounding itself.

    Parameters
    ----------
    $layer
    $inputs
    $return_cells

    Returns
    -------
    $outputs

    Examples
    --------
    >>> import numpy as np
    >>> import rnnfast as rf
    >>> layer = rf.LSTM(3, 8, dtype="float64", seed=0)
    >>> x = np.random.default_rng(0).normal(size=(5, 2, 3))
    >>> y, (h, c) = rf.reference.forward(layer, x)
    >>> bool(np.abs(y - layer(x)[0]).max() < 1e-10)
    True
    """
    layer._validate(x, state, lengths, resets, None)
    y, final, _ = _run(layer, x, state, lengths, resets, None, return_cells, record=False)
    return y, final


@overload
def vjp(
    layer: RecurrentLayer[StateT],
    x: ArrayLike,
    state: StateLike | None = ...,
    lengths: ArrayLike | None = ...,
    resets: ArrayLike | None = ...,
    training: bool = ...,
    rng: Seed = ...,
    checkpoint_every: int | None = ...,
    *,
    return_cells: Literal[False] = ...,
) -> tuple[Array, StateT, RecurrentBackward[StateT]]: ...


@overload
def vjp(
    layer: RecurrentLayer[StateT],
    x: ArrayLike,
    state: StateLike | None = ...,
    lengths: ArrayLike | None = ...,
    resets: ArrayLike | None = ...,
    training: bool = ...,
    rng: Seed = ...,
    checkpoint_every: int | None = ...,
    *,
    return_cells: Literal[True],
) -> tuple[tuple[Array, Array], StateT, RecurrentBackward[StateT]]: ...


@overload
def vjp(
    layer: RecurrentLayer[StateT],
    x: ArrayLike,
    state: StateLike | None = ...,
    lengths: ArrayLike | None = ...,
    resets: ArrayLike | None = ...,
    training: bool = ...,
    rng: Seed = ...,
    checkpoint_every: int | None = ...,
    *,
    return_cells: bool,
) -> tuple[Any, StateT, RecurrentBackward[StateT]]: ...


@filled(layer=_LAYER, **call_docs.SECTIONS)
def vjp(
    layer: RecurrentLayer[StateT],
    x: ArrayLike,
    state: StateLike | None = None,
    lengths: ArrayLike | None = None,
    resets: ArrayLike | None = None,
    training: bool = True,
    rng: Seed = None,
    checkpoint_every: int | None = None,
    *,
    return_cells: bool = False,
) -> tuple[Array | tuple[Array, Array], StateT, RecurrentBackward[StateT]]:
    """Compute `layer.vjp(x, ...)` in plain NumPy. The same `rng` gives the same masks as there.

    Parameters
    ----------
    $layer
    $inputs
    $masks
    checkpoint_every : int, optional
        It is checked but has no effect, as the reference keeps every step.
    $return_cells

    Returns
    -------
    $outputs
    $backward

    Examples
    --------
    >>> import numpy as np
    >>> import rnnfast as rf
    >>> layer = rf.RHN(3, 8, depth=2, recurrent_dropout=0.25, dtype="float64", seed=0)
    >>> x = np.random.default_rng(0).normal(size=(5, 2, 3))
    >>> y, h, plain_backward = rf.reference.vjp(layer, x, rng=1)
    >>> y, h, fast_backward = layer.vjp(x, rng=1)
    >>> bool(np.abs(plain_backward(y).x - fast_backward(y).x).max() < 1e-10)
    True
    """
    validate_gradients = layer._validate(x, state, lengths, resets, checkpoint_every)
    seed = layer._mask_seed(training, rng)
    y, final, back = _run(layer, x, state, lengths, resets, seed, return_cells, record=True)
    shapes = [array.shape for array in y] if return_cells else [y.shape]

    def backward(dy: ArrayLike, dstate: StateLike | None = None) -> Gradients[StateT]:
        """Return the gradients `.x`, `.state` and `.params`, given those of y and the state."""
        validate_gradients(dy, dstate, shapes)
        return back(dy, dstate)

    return y, final, backward


def _weight_masks(layer: RecurrentLayer, weights: Parameters, seed: int | None) -> Parameters:
    """Return the scaled masks of `weight_dropout`, by the name of the weight."""
    rate = layer.weight_dropout
    if seed is None or rate == 0:
        return {}
    names, scale = layer._recurrent_matrices(), layer.dtype.type(dropout_scale(rate))
    masks = {}
    for index, (name, w) in enumerate(weights.items()):
        if name in names:
            rows = np.arange(w.size // w.shape[-1])
            mask = kept(rate, seed, FIRST_WEIGHT_STREAM + index, 0, rows, w.shape[-1])
            masks[name] = mask.reshape(w.shape) * scale
    return masks


def _run(
    layer: RecurrentLayer,
    x: ArrayLike,
    state: StateLike | None,
    lengths: ArrayLike | None,
    resets: ArrayLike | None,
    seed: int | None,
    return_cells: bool,
    record: bool,
) -> tuple[Any, Any, Callable[[Any, Any], Gradients]]:
    """Return (y, the final state, backward) for arguments that the layer has validated."""
    inputs = None
    if isinstance(layer.input_size, tuple):
        inputs = JoinedInputs("x", x, layer.input_size, layer.batch_first, layer.dtype)
    x = reals("x", x if inputs is None else inputs.array, layer.dtype)
    graphs = layer._graphs
    if flag("return_cells", return_cells) and not layer._has_cell_state:
        raise ValueError(f"{'this cell' if graphs else layer._cell} has no cell state to return")
    if record and layer.precision == "int8":
        raise ValueError(NO_GRADIENTS)

    layout = Layout(layer, batched=x.ndim == 3)
    x = layout.unpack_sequence(x)
    steps, rows = x.shape[:2]
    context = CallContext(layer, np.full(rows, steps), None, seed, record)
    if lengths is not None:
        context.lengths = integers("lengths", to_host(lengths)).copy()
    if resets is not None:
        context.resets = layout.unpack_sequence(booleans("resets", to_host(resets)))

    weights = layer._parameters()
    masks = _weight_masks(layer, weights, seed)
    dropped = weights | {name: weights[name] * mask for name, mask in masks.items()}
    values = dict(dropped)
    if layer.precision == "bfloat16":  # An int8 layer's weights are rounded already.
        values |= {name: rounded(w, "bfloat16") for name, w in values.items() if w.ndim == 2}
    if graphs:
        values |= graphs.arrays(dropped)
    gradients: Parameters = {}
    initial = layout.unpack_state(state, rows)
    y, cells, final, back = run_stack(context, values, gradients, x, initial)

    def backward(dy: Any, dstate: Any) -> Gradients:
        dcells = None
        if return_cells:
            dy, dcells = dy[0], layout.unpack_sequence(reals("dy", dy[1], layer.dtype))
        dy = layout.unpack_sequence(reals("dy", dy, layer.dtype))
        gradients.update({name: np.zeros_like(array) for name, array in values.items()})
        d_final = layout.unpack_state(dstate, rows)
        if dstate is None:
            d_final = [[[np.zeros_like(a) for a in one] for one in level] for level in d_final]
        dx, d_initial = back(dy, dcells, d_final)
        params = graphs.gradients(dropped, gradients) if graphs else dict(gradients)
        params |= {name: params[name] * mask for name, mask in masks.items()}
        dx = layout.pack_sequence(dx)
        return Gradients(
            dx if inputs is None else inputs.split(dx), layout.pack_state(d_initial), params
        )

    y = layout.pack_sequence(y)
    outputs = (y, layout.pack_sequence(cells)) if return_cells else y
    return outputs, layout.pack_state(final), backward
