"""Running a layer step by step, for many independent streams."""

from __future__ import annotations

import os
import threading
import weakref
from typing import TYPE_CHECKING, Any

import numpy as np

from rnnfast import _core
from rnnfast._base import checks
from rnnfast._base.checks import reals
from rnnfast._base.types import Array

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from rnnfast.layers._recurrent import Recurrent

_live_streams: weakref.WeakSet[Stream] = weakref.WeakSet()


class Stream:
    """The state of `batch_size` independent sequences, made by `layer.stream()`.

    Results have the same bits as one call on a row's whole sequence. `rows` picks some of the
    sequences, by index or by a boolean mask; x and the result then have one row for each.
    Threads that share a stream take turns.
    """

    def __init__(self, layer: Recurrent, batch_size: int) -> None:
        if layer.bidirectional:
            raise ValueError("a bidirectional layer needs the whole sequence, so it cannot stream")
        if layer.device != "cpu":
            raise ValueError(
                "streams run on the CPU: use layer.to('cpu').stream(), or on the GPU pass each "
                "call's state to the next"
            )
        self._layer = layer
        self._rows = checks.integer("batch_size", batch_size, 1)
        self._states = layer._state.flatten("state", layer.initial_state(self._rows), self._rows)
        self._start()
        _live_streams.add(self)

    def _start(self) -> None:
        self._lock = threading.RLock()
        self._stepper: _core.Stepper32 = self._layer._stack.stepper(self._states)

    @property
    def batch_size(self) -> int:
        return self._rows

    @property
    def state(self) -> Any:
        """A copy of the state, shaped as the layer's. Assign one to restore it."""
        with self._lock:
            return self._layer._state.nest([array.copy() for array in self._states])

    @state.setter
    def state(self, state: Any) -> None:
        given = self._layer._state.flatten("state", state, self._rows)
        with self._lock:
            for array, values in zip(self._states, given, strict=True):
                array[...] = values

    def step(self, x: ArrayLike, rows: ArrayLike | None = None, out: Array | None = None) -> Array:
        """Take one step: (N, input_size) to (N, output_size), written into `out` if given."""
        layer = self._layer
        x = reals("x", x, layer.dtype)
        chosen = None if rows is None else self._indices(rows)
        with self._lock:
            return self._stepper.step(layer._version.bound, x, chosen, out)

    def run(self, chunk: ArrayLike, rows: ArrayLike | None = None) -> Array:
        """Take several steps. `chunk` is (T, N, input_size), or (N, T, ...) with `batch_first`."""
        layer = self._layer
        chunk = reals("chunk", chunk, layer.dtype)
        chosen = None if rows is None else self._indices(rows)
        with self._lock:
            return self._stepper.run(layer._version.bound, chunk, chosen)

    def reset(self, rows: ArrayLike | None = None) -> None:
        """Return these rows, or all, to the zero state."""
        chosen = np.arange(self._rows) if rows is None else self._indices(rows)
        outside = chosen[(chosen < 0) | (chosen >= self._rows)]
        if outside.size:
            raise ValueError(f"rows holds {outside[0]}, but must be from 0 to {self._rows - 1}")
        # A mask of zeros and ones would otherwise reset rows 0 and 1.
        repeated = np.flatnonzero(np.bincount(chosen) > 1)
        if repeated.size:
            raise ValueError(f"rows holds {repeated[0]} twice; a mask must be boolean")
        with self._lock:
            for array in self._states:
                array[:, chosen] = 0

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
        return Stream, (self._layer, self._rows), (None, {"state": self.state})


def _restart_streams() -> None:
    # A thread that did not survive the fork may have held a lock or a workspace.
    for stream in _live_streams:
        stream._start()


os.register_at_fork(after_in_child=_restart_streams)
