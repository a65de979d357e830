"""Runs a recurrent layer: inference, gradients and streams."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, Literal, overload

import numpy as np

from rnnfast import _core
from rnnfast._base import call_docs
from rnnfast._base.checks import draw_seed, flag, integer
from rnnfast._base.docstrings import filled
from rnnfast._base.gradients import Gradients, RecurrentBackward
from rnnfast._base.host import gpu_library_name
from rnnfast._base.types import Array, Seed, StateLike, StateT
from rnnfast._gpu.weights import drop
from rnnfast.layers._arguments import Call, Wanted, shapes_of
from rnnfast.layers._compiled import CompiledLayer
from rnnfast.layers._segments import SegmentedCall, checked_interval
from rnnfast.layers._stream import Stream

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# Each mask is a hash of the seed and a stream number. The engine's own numbers are below this one.
_WEIGHT_MASK_STREAM = 2**32


class Recurrent(CompiledLayer, Generic[StateT]):
    """The base class of all recurrent layers: a stack of one cell, and the ways to run it."""

    def initial_state(self, batch_size: int) -> StateT:
        """Return the state from which a call starts by default: zeros, or a cell's `start_state`.

        Parameters
        ----------
        batch_size : int
            The number of sequences, N.

        Returns
        -------
        ndarray, or a pair or list of them
            h, or (h, c) for the LSTMs, each of shape (num_layers × directions, N, width). If
            `hidden_size` is a list, each is a list of (directions, N, width) arrays. A cell of your
            own has an array for each width in its `state_size`, without the first axis in a `scan`.

        Examples
        --------
        >>> import rnnfast as rf
        >>> h, c = rf.LSTM(3, 8, num_layers=2, proj_size=4, seed=0).initial_state(5)
        >>> h.shape, c.shape
        ((2, 5, 4), (2, 5, 8))
        """
        state: StateT = self._state.nest(self._start_states(integer("batch_size", batch_size, 0)))
        return state

    @overload
    def __call__(
        self,
        x: ArrayLike,
        state: StateLike | None = ...,
        lengths: ArrayLike | None = ...,
        resets: ArrayLike | None = ...,
        *,
        return_cells: Literal[False] = ...,
    ) -> tuple[Array, StateT]: ...

    @overload
    def __call__(
        self,
        x: ArrayLike,
        state: StateLike | None = ...,
        lengths: ArrayLike | None = ...,
        resets: ArrayLike | None = ...,
        *,
        return_cells: Literal[True],
    ) -> tuple[tuple[Array, Array], StateT]: ...

    @overload
    def __call__(
        self,
        x: ArrayLike,
        state: StateLike | None = ...,
        lengths: ArrayLike | None = ...,
        resets: ArrayLike | None = ...,
        *,
        return_cells: bool,
    ) -> tuple[Any, StateT]: ...

    @filled(**call_docs.SECTIONS)
    def __call__(
        self,
        x: ArrayLike,
        state: StateLike | None = None,
        lengths: ArrayLike | None = None,
        resets: ArrayLike | None = None,
        *,
        return_cells: bool = False,
    ) -> tuple[Array | tuple[Array, Array], StateT]:
        """Run inference, in which dropout is off and zoneout takes its mean.

        Parameters
        ----------
        $inputs
        $return_cells

        Returns
        -------
        $outputs

        Raises
        ------
        TypeError, ValueError
            If an argument has the wrong type, shape or value. The message names it.

        Notes
        -----
        Arrays may have any strides or byte order, and the results are always new arrays.

        Past a row's length, x and `resets` are ignored, even if x holds NaN. In `vjp`, so is dy,
        and the gradient of x is zero there. A row of length 0 keeps its state, as does every row
        if T is 0. A reset at step 0 discards the forward direction's given state.

        Examples
        --------
        >>> import numpy as np
        >>> import rnnfast as rf
        >>> layer = rf.GRU(3, 8, seed=0)
        >>> x = np.random.default_rng(0).normal(size=(10, 2, 3))
        >>> first, state = layer(x[:4])
        >>> rest, state = layer(x[4:], state)
        >>> np.array_equal(np.concatenate([first, rest]), layer(x)[0])
        True
        """
        if self._takes_plain_calls and lengths is resets is None and return_cells is False:
            # Checking arguments in Python would take as long as one step of a small layer.
            is_tuple = self._state_parts is not None
            results: tuple[Array, StateT] | None = self._version.bound.plain(x, state, is_tuple)
            if results is not None:
                return results
        call = Call(self, x, state, lengths, resets)
        wants_cells = flag("return_cells", return_cells)
        y, cells, states, _ = self._version.bound.forward(
            call.x, call.states, call.lengths, call.resets, wants_cells, False, None
        )
        return call.results(y, cells, states)

    @overload
    def vjp(
        self,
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
        self,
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
        self,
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

    @filled(**call_docs.SECTIONS)
    def vjp(
        self,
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
        """Run the layer, and also return a function that backpropagates through time.

        `backward` keeps what it needs, the weights included, in memory proportional to T × N. So
        later changes to x, y or the layer's weights do not affect it.

        Parameters
        ----------
        $inputs
        $masks
        checkpoint_every : int, optional
            Bounds the memory by gradient checkpointing: only the state at every so many steps is
            kept, and `backward` runs the steps between again. About √T, or a few hundred at least,
            suits most layers. x is then not copied, and `backward` raises if it has changed.
        $return_cells

        Returns
        -------
        $outputs
        $backward

        Raises
        ------
        TypeError, ValueError
            If an argument has the wrong type, shape or value, or the layer's precision is "int8".

        Examples
        --------
        One step of gradient descent on the loss sum(y²):

        >>> import numpy as np
        >>> import rnnfast as rf
        >>> layer = rf.LSTM(3, 8, seed=0)
        >>> x = np.random.default_rng(0).normal(size=(10, 2, 3))
        >>> y, state, backward = layer.vjp(x)
        >>> grads = backward(2 * y)
        >>> grads.x.shape
        (10, 2, 3)
        >>> weights = layer.state_dict()
        >>> layer.load_state_dict({k: w - 0.01 * grads.params[k] for k, w in weights.items()})
        >>> bool((layer(x)[0] ** 2).sum() < (y**2).sum())
        True
        """
        call = Call(self, x, state, lengths, resets)
        every = checked_interval(checkpoint_every)
        wants_cells = flag("return_cells", return_cells)
        return self._record(call, wants_cells, self._mask_seed(training, rng), every)

    def _vjp_of_weights(
        self, x: Array, lengths: Array, rng: Seed, *, with_input: bool
    ) -> tuple[Array, StateT, RecurrentBackward[StateT]]:
        """Do as `vjp`, but leave out the gradient of x unless it is wanted."""
        call, wanted = (
            Call(self, x, None, lengths, None),
            Wanted(with_input, False, {*self._shapes()}),
        )
        return self._record(call, False, self._mask_seed(True, rng), None, wanted)

    def _record(
        self,
        call: Call,
        wants_cells: bool,
        seed: int | None,
        every: int | None,
        wanted: Wanted | None = None,
    ) -> tuple[Any, StateT, RecurrentBackward[StateT]]:
        """Do the work of `vjp`. A gradient that is not wanted is None, or means nothing."""
        arrays, bound = self._version
        flags = wanted and [wanted.x, wanted.state, *self._engine_flags(wanted.parameters)]
        if seed is not None and self.weight_dropout > 0:
            arrays = self._drop_weights(arrays, seed)
            bound = self._bind(arrays)
        recording: Any
        if every is not None and every < call.steps:
            recording = SegmentedCall(self, bound, call, wants_cells, seed, every, flags)
            y, cells, states = recording.forward()
        else:
            y, cells, states, recording = bound.forward(
                call.x, call.states, call.lengths, call.resets, wants_cells, True, seed, 0, flags
            )
        outputs, final = call.results(y, cells, states)
        shapes = shapes_of(outputs)

        def backward(dy: ArrayLike, dstate: StateLike | None = None) -> Gradients[StateT]:
            """Backpropagate a loss's gradients through the call that returned this function.

            Parameters
            ----------
            dy : array_like, or a pair of them with `return_cells`
                The gradient with respect to y, shaped as y.
            dstate : array_like, or a pair or list of them, optional
                The gradient with respect to the final state, shaped as it. The default is zeros.

            Returns
            -------
            Gradients
                The gradients `.x`, `.state` (the initial one) and `.params`, keyed as `state_dict`.
            """
            dx, dstates, dparams = recording.backward(*call.output_gradients(dy, dstate, shapes))
            params = self._named_gradients(arrays, dparams, call.library)
            if seed is not None and self.weight_dropout > 0:
                params = self._drop_weights(params, seed)
            dstate = self._state.nest(dstates, call.batched)
            return Gradients(dx if dx is None else call.input_gradient(dx), dstate, params)

        return outputs, final, backward

    def stream(self, batch_size: int = 1) -> Stream[StateT]:
        """Return a stream, which keeps the state while sequences arrive a step or chunk at a time.

        Its results have the same bits as one call on the whole sequence.

        Parameters
        ----------
        batch_size : int, default 1
            The number of independent sequences.

        Returns
        -------
        Stream
            It starts from `initial_state`, and has `step`, `run`, `reset` and `state`.

        Raises
        ------
        ValueError
            If the layer is bidirectional or on a GPU.

        Examples
        --------
        >>> import numpy as np
        >>> import rnnfast as rf
        >>> layer = rf.GRU(3, 8, seed=0)
        >>> x = np.random.default_rng(0).normal(size=(10, 2, 3))
        >>> stream = layer.stream(batch_size=2)
        >>> np.array_equal([stream.step(frame) for frame in x], layer(x)[0])
        True
        """
        return Stream(self, batch_size)

    def _portable(self) -> Recurrent:
        return self

    def _validate(
        self,
        x: ArrayLike,
        state: StateLike | None,
        lengths: ArrayLike | None,
        resets: ArrayLike | None,
        checkpoint_every: int | None,
    ) -> Callable[[Any, Any, list[tuple[int, ...]]], object]:
        """Raise what a call with these arguments would, so that the reference has the same errors.

        The function returned does the same for `backward`, given dy, dstate and the shapes of y.
        """
        checked_interval(checkpoint_every)
        return Call(self, x, state, lengths, resets).output_gradients

    @property
    def _has_masks(self) -> bool:
        rates = (
            self.dropout if self.num_layers > 1 else 0,
            self.input_dropout,
            self.recurrent_dropout,
            self.weight_dropout,
            getattr(self, "highway_dropout", 0),
            *self._zoneout,
        )
        return any(rates)

    def _mask_seed(self, training: bool, rng: Seed) -> int | None:
        """Draw the seed of a call's masks. Without masks, return None and leave `rng` as it is."""
        if flag("training", training) and self._has_masks:
            return draw_seed(rng, "rng")
        if rng is not None and not isinstance(rng, np.random.Generator):
            integer("rng", rng, 0, 2**64 - 1)  # An invalid seed is an error even if it is unused.
        return None

    def _drop_weights(self, arrays: dict[str, Array], seed: int) -> dict[str, Array]:
        """Apply `weight_dropout`'s masks to the weights or, equally, to their gradients."""
        names = self._recurrent_matrices()
        results = dict(arrays)
        for index, (name, array) in enumerate(arrays.items()):
            if name in names and array is not None:
                dropped = drop if gpu_library_name(array) else _core.drop
                matrix = array.reshape(-1, array.shape[-1])
                masked = dropped(matrix, self.weight_dropout, seed, _WEIGHT_MASK_STREAM + index)
                results[name] = masked.reshape(array.shape)
        return results
