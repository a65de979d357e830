"""Runs a layer step by step on independent sequences, and keeps their state between calls."""

from __future__ import annotations

import os
import threading
import weakref
from typing import TYPE_CHECKING, Any, Generic

import numpy as np

from rnnfast import _core
from rnnfast._base import checks
from rnnfast._base.checks import reals
from rnnfast._base.docstrings import filled
from rnnfast._base.inputs import JoinedInputs
from rnnfast._base.types import Array, StateLike, StateT
from rnnfast.layers._compiled import CompiledLayer

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_ROWS = """
    rows : array_like of int or bool, optional
        The sequences to act on: distinct indices in any order, or a boolean mask of length
        `batch_size`. The others keep their state. The default is all of them.
"""

_live_streams: weakref.WeakSet[Stream] = weakref.WeakSet()


class Stream(Generic[StateT]):
    """The state of independent sequences that a layer takes a step or a chunk at a time.

    `layer.stream(batch_size)` makes one. A row's results have the same bits as one call of the
    layer on its whole sequence. If the layer gets new weights, they apply from the next call. A
    call that fails or is interrupted leaves the state as it was.

    A stream can be copied and pickled. Threads that share one take turns, so give each its own to
    run them at once.

    Examples
    --------
    >>> import numpy as np
    >>> import rnnfast as rf
    >>> stream = rf.GRU(3, 8, seed=0).stream(batch_size=2)
    >>> stream.run(np.ones((10, 2, 3))).shape
    (10, 2, 8)
    >>> saved = stream.state
    >>> y = stream.step(np.ones((2, 3)))
    >>> stream.state = saved
    >>> np.array_equal(stream.step(np.ones((2, 3))), y)
    True
    """

    def __init__(self, layer: CompiledLayer, batch_size: int) -> None:
        if layer.bidirectional:
            raise ValueError("a bidirectional layer needs the whole sequence, so it cannot stream")
        if layer.device != "cpu":
            raise ValueError(
                "streams run on the CPU: use layer.to('cpu').stream(), or on the GPU pass each "
                "call's state to the next"
            )
        self._layer = layer
        self._rows = checks.integer("batch_size", batch_size, 1)
        self._states = layer._start_states(self._rows)
        self._start()
        _live_streams.add(self)

    def _start(self) -> None:
        self._lock = threading.RLock()
        self._stepper: _core.Stepper32 = self._layer._stack.stepper(self._states)

    @property
    def batch_size(self) -> int:
        """The number of sequences."""
        return self._rows

    @property
    def state(self) -> StateT:
        """A copy of the state, shaped as `layer.initial_state(batch_size)`. Assigning copies in."""
        with self._lock:
            state: StateT = self._layer._state.nest([array.copy() for array in self._states])
        return state

    @state.setter
    def state(self, state: StateLike) -> None:
        given = self._layer._state.flatten("state", state, self._rows)
        with self._lock:
            for array, values in zip(self._states, given, strict=True):
                array[...] = values

    @filled(rows=_ROWS)
    def step(self, x: ArrayLike, rows: ArrayLike | None = None, out: Array | None = None) -> Array:
        """Advance the sequences by one step.

        Parameters
        ----------
        x : array_like of shape (N, input_size)
            One row for each sequence in `rows`, in that order. The N axis stays even if N is 1.
        $rows
        out : ndarray of shape (N, output_size), optional
            Where to write the result. It has the layer's dtype and contiguous rows, and does not
            overlap x. With it, repeated steps allocate no array, provided that x is a contiguous
            array of the layer's dtype and `rows` is None or an int64 array.

        Returns
        -------
        ndarray of shape (N, output_size)
            The top layer's output, which is `out` if that was given.

        Examples
        --------
        >>> import numpy as np
        >>> import rnnfast as rf
        >>> stream = rf.GRU(3, 8, seed=0).stream(batch_size=3)
        >>> stream.step(np.ones((2, 3)), rows=[2, 0]).shape
        (2, 8)
        >>> stream.state[0].any(axis=1).tolist()  # sequence 1 has not started
        [True, False, True]
        """
        layer = self._layer
        if isinstance(layer.input_size, tuple):
            x = JoinedInputs("x", x, layer.input_size, False, layer.dtype).array
        x = reals("x", x, layer.dtype)
        chosen = None if rows is None else self._indices(rows)
        call = object()
        try:
            with self._lock:
                return self._stepper.step(layer._version.bound, x, chosen, out, call)
        except BaseException:
            self._undo(call)
            raise

    @filled(rows=_ROWS)
    def run(self, chunk: ArrayLike, rows: ArrayLike | None = None) -> Array:
        """Advance the sequences by several steps.

        Parameters
        ----------
        chunk : array_like of shape (T, N, input_size)
            T steps of each sequence in `rows`. With `batch_first`, it is (N, T, input_size).
        $rows

        Returns
        -------
        ndarray of shape (T, N, output_size)
            The top layer's output at every step. With `batch_first`, it is (N, T, output_size).

        Examples
        --------
        >>> import numpy as np
        >>> import rnnfast as rf
        >>> stream = rf.LSTM(3, 8, seed=0).stream()
        >>> stream.run(np.ones((10, 1, 3))).shape
        (10, 1, 8)
        """
        layer = self._layer
        if isinstance(sizes := layer.input_size, tuple):
            chunk = JoinedInputs("chunk", chunk, sizes, layer.batch_first, layer.dtype).array
        chunk = reals("chunk", chunk, layer.dtype)
        chosen = None if rows is None else self._indices(rows)
        call = object()
        try:
            with self._lock:
                return self._stepper.run(layer._version.bound, chunk, chosen, call)
        except BaseException:
            self._undo(call)
            raise

    @filled(rows=_ROWS)
    def reset(self, rows: ArrayLike | None = None) -> None:
        """Return sequences to the layer's `initial_state`.

        Parameters
        ----------
        $rows

        Examples
        --------
        >>> import numpy as np
        >>> import rnnfast as rf
        >>> stream = rf.GRU(3, 8, seed=0).stream(batch_size=2)
        >>> y = stream.step(np.ones((2, 3)))
        >>> stream.reset(rows=[0])
        >>> stream.state[0].any(axis=1).tolist()
        [False, True]
        """
        chosen = np.arange(self._rows) if rows is None else self._indices(rows)
        outside = chosen[(chosen < 0) | (chosen >= self._rows)]
        if outside.size:
            raise ValueError(f"rows holds {outside[0]}, but must be from 0 to {self._rows - 1}")
        # A repeat suggests a mask of zeros and ones, which would otherwise reset rows 0 and 1.
        repeated = np.flatnonzero(np.bincount(chosen) > 1)
        if repeated.size:
            raise ValueError(f"rows holds {repeated[0]} twice; a mask must be boolean")
        with self._lock:
            for array, start in zip(self._states, self._layer._start_states(1), strict=True):
                array[:, chosen] = start

    def _undo(self, call: object) -> None:
        """Restore the state if the extension finished `call`, but a signal then raised an error."""
        with self._lock:
            self._stepper.undo(call)

    def _indices(self, rows: ArrayLike) -> Array:
        try:
            given = np.asarray(rows)
        except ValueError as error:
            raise ValueError("rows must be a flat list of indices, or a boolean mask") from error
        if given.dtype == np.bool_:
            return np.flatnonzero(checks.require_shape("rows", given, (self._rows,)))
        if given.ndim > 1:
            raise ValueError(f"rows has shape {given.shape}, but must be a list of indices")
        if given.ndim == 1 and given.dtype == np.int64 and given.flags.carray:
            return given
        return checks.integers("rows", rows).ravel()

    def __reduce__(self) -> tuple[Any, ...]:
        # Unpickling assigns the last item's entries as attributes, so `state`'s setter runs.
        return Stream, (self._layer, self._rows), (None, {"state": self.state})


def _restart_streams() -> None:
    """Give a forked child new locks and workspaces, as a parent's thread may have held them."""
    for stream in _live_streams:
        stream._start()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_streams)
