"""Gradient checkpointing: backpropagation through time in bounded memory.

The sequence is cut into segments, and only the state at their boundaries is kept. The backward pass
recomputes each segment from its checkpoint, so only one segment's activations exist at a time.

For example, 10 steps with `checkpoint_every=4` make three segments and four boundaries:

    boundary   0           1           2       3
    segment    |  0 1 2 3  |  4 5 6 7  |  8 9  |

The forward pass runs segments 0, 1 and 2 without recording, and stores the state at boundaries 1, 2
and 3. The backward pass reruns segment 2 from boundary 2 with recording, backpropagates through it,
and passes the state's gradient on to segment 1, then to segment 0. The weights' gradients add up.

In a bidirectional stack, the reverse direction enters segment k at boundary k + 1, so no order of
segments finds all its inputs ready. The segments are therefore swept in alternate directions, and
each sweep makes more of the checkpoints exact. With two layers:

    sweep 1, left to right   layer 0 forward
    sweep 2, right to left   layer 0 reverse, which completes layer 1's input; so layer 1 reverse
    sweep 3, left to right   layer 1 forward, and with it y

So L layers take L + 1 sweeps, and only the last one's outputs are kept. The gradients take as many
sweeps, from the top layer down.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from rnnfast._base.checks import integer
from rnnfast._base.types import Array
from rnnfast.layers._arguments import Call
from rnnfast.layers._compiled import CompiledLayer

_States = list[Array]


def checked_interval(every: object) -> int | None:
    """Check the argument `checkpoint_every`."""
    return None if every is None else integer("checkpoint_every", every, 1, 2**62)


def _checksum(array: Array) -> int | None:
    return zlib.crc32(array.data) if isinstance(array, np.ndarray) else None


class SegmentedCall:
    """A call cut into segments of `every` steps. It has the `backward` of an engine's recording.

    A list of checkpoints has one array of shape (boundaries, slots, N, width) for each array of the
    state. In a bidirectional stack, the even slots are forward and the odd slots are reverse.
    """

    def __init__(
        self,
        layer: CompiledLayer,
        bound: Any,
        call: Call,
        cells: bool,
        seed: int | None,
        every: int,
        wanted: list[bool] | None,
    ) -> None:
        self._layer = layer
        self._bound = bound
        self._cells = cells
        self._seed = seed
        # The state's gradient passes from segment to segment, so it is always wanted.
        self._wanted = wanted and [wanted[0], True, *wanted[2:]]
        self._library = call.library
        # x is copied on a GPU, where computing a checksum would synchronise the stream.
        self._x = call.x if isinstance(call.x, np.ndarray) else call.library.copy(call.x)
        self._lengths = None if call.lengths is None else call.lengths.copy()
        self._resets = None if call.resets is None else call.resets.copy()
        self._starts = range(0, call.steps, every)
        self._time_axis = 1 if layer.batch_first else 0
        self._directions = 2 if layer.bidirectional else 1
        rows = call.x.shape[1 - self._time_axis]
        self._shapes = [(slots, rows, width) for slots, width in layer._state.shapes]
        with self._library.scope():
            self._checkpoints = self._new_checkpoints(call.states)
        # A copy of x would grow with the sequence, so checksums detect a change to it instead.
        self._checksums = [_checksum(self._segment(call.x, k)) for k in range(len(self._starts))]

    def forward(self) -> tuple[Array, Array | None, _States]:
        with self._library.scope():
            return self._forward()

    def backward(
        self, dy: Array, dcells: Array | None, dstates: _States | None
    ) -> tuple[Any, _States, list[Any]]:
        with self._library.scope():
            return self._backward(dy, dcells, dstates)

    def _forward(self) -> tuple[Array, Array | None, _States]:
        results: list[Array] = []
        for k, is_last_sweep in self._sweeps(rightwards=True):
            y, cells, states, _ = self._run(k, self._segment(self._x, k), record=False)
            self._store(self._checkpoints, k, states, is_gradient=False)
            if is_last_sweep:
                pieces = [y, cells] if self._cells else [y]
                if not results:
                    results = [self._full_length_like(piece) for piece in pieces]
                for result, piece in zip(results, pieces, strict=True):
                    result[self._index(k)] = piece
        final = self._load(self._checkpoints, len(self._starts), 0)
        return results[0], results[1] if self._cells else None, final

    def _backward(
        self, dy: Array, dcells: Array | None, dstates: _States | None
    ) -> tuple[Any, _States, list[Any]]:
        gradients = self._new_checkpoints(dstates)
        dx = self._full_length_like(self._x) if not self._wanted or self._wanted[0] else None
        totals: list[Any] = []
        for k, is_last_sweep in self._sweeps(rightwards=False):
            x = self._segment(self._x, k)
            if _checksum(x) != self._checksums[k]:
                raise ValueError(
                    "x was changed between vjp and backward: with checkpoint_every, pass a copy"
                )
            piece, dstates, dparams = self._run(k, x, record=True)[3].backward(
                self._segment(dy, k),
                None if dcells is None else self._segment(dcells, k),
                self._load(gradients, k + 1, k),
            )
            self._store(gradients, k, dstates, is_gradient=True)
            if is_last_sweep:
                if dx is not None:
                    dx[self._index(k)] = piece
                if totals:
                    for total, gradient in zip(totals, dparams, strict=True):
                        if total is not None:
                            total += gradient
                else:
                    totals = dparams
        return dx, self._load(gradients, 0, len(self._starts)), totals

    def _sweeps(self, rightwards: bool) -> Iterator[tuple[int, bool]]:
        """Yield each segment to run, and whether it is in the last sweep, which is exact."""
        count = self._layer.num_layers + 1 if self._layer.bidirectional else 1
        order = range(len(self._starts))[:: 1 if rightwards else -1]
        for sweep in range(1, count + 1):
            yield from ((k, sweep == count) for k in order)
            order = order[::-1]

    def _run(self, k: int, x: Array, record: bool) -> Any:
        start = self._starts[k]
        lengths = self._lengths
        if lengths is not None:
            lengths = np.clip(lengths - start, 0, x.shape[self._time_axis])
        resets = self._resets
        if resets is not None:
            resets = np.ascontiguousarray(resets[self._index(k)])
        states = self._load(self._checkpoints, k, k + 1)
        return self._bound.forward(
            x,
            states,
            lengths,
            resets,
            self._cells,
            record,
            self._seed,
            start,
            self._wanted if record else None,
        )

    def _index(self, k: int) -> tuple[slice, ...]:
        steps = slice(self._starts[k], self._starts[k] + self._starts.step)
        return (slice(None), steps) if self._layer.batch_first else (steps,)

    def _segment(self, sequence: Array, k: int) -> Array:
        piece: Array = self._library.reals("x", sequence[self._index(k)], self._layer.dtype)
        return piece

    def _full_length_like(self, piece: Array) -> Any:
        return self._library.new_array((*self._x.shape[:2], piece.shape[2]), self._layer.dtype)

    def _new_checkpoints(self, given: _States | None) -> list[Array]:
        """Return zeros, with `given` at both ends because each direction starts from its own."""
        count = len(self._starts) + 1
        checkpoints = [
            self._library.new_array((count, *shape), self._layer.dtype) for shape in self._shapes
        ]
        for stored in checkpoints:
            stored[...] = 0
        for stored, state in zip(checkpoints, given or (), strict=False):
            stored[0] = stored[-1] = state
        return checkpoints

    def _load(self, checkpoints: list[Array], forward_at: int, reverse_at: int) -> _States:
        """Return a state whose forward and reverse slots come from these two boundaries."""
        states = [self._library.copy(stored[forward_at]) for stored in checkpoints]
        if self._layer.bidirectional:
            for state, stored in zip(states, checkpoints, strict=True):
                state[1::2] = stored[reverse_at, 1::2]
        return states

    def _store(self, checkpoints: list[Array], k: int, states: _States, is_gradient: bool) -> None:
        """Store the state that leaves segment k, or its gradient, which leaves at the other end."""
        forward_at, reverse_at = (k, k + 1) if is_gradient else (k + 1, k)
        starts = None if is_gradient else self._layer._starts
        for index, (stored, state) in enumerate(zip(checkpoints, states, strict=True)):
            stored[forward_at, :: self._directions] = state[:: self._directions]
            if self._layer.bidirectional:
                stored[reverse_at, 1::2] = state[1::2]
                start = 0 if starts is None else self._library.from_host(starts[index][1::2])
                stored[reverse_at, 1::2][:, self._reset_rows(reverse_at)] = start

    def _reset_rows(self, boundary: int) -> Any:
        """Return an index of the rows that have a reset exactly at this boundary.

        The reverse direction applies a reset at step t on its way from t to t - 1. If those steps
        are in different segments, the engine never sees it, so the checkpoint is reset instead.
        """
        if self._resets is None or not 0 < boundary < len(self._starts):
            return slice(0)
        step = self._starts[boundary]
        resets = self._resets.take(step, axis=self._time_axis)
        if self._lengths is not None:
            resets = resets & (step < self._lengths)
        return self._library.from_host(resets)
