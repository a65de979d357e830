"""BPTT in bounded memory: keep the state between segments, and run each segment again."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from rnnfast._base.checks import integer
from rnnfast._base.types import Array
from rnnfast.layers._arguments import Call

States = list[Array]


def checked_interval(every: object) -> int | None:
    return None if every is None else integer("checkpoint_every", every, 1, 2**62)


def _checksum(array: Array) -> int | None:
    return zlib.crc32(array.data) if isinstance(array, np.ndarray) else None


class Segments:
    """A call cut into segments of `every` steps. It stands in for the extension's recording.

    Edge k lies before segment k. It holds what crosses there, left to right in the forward
    direction's slots and right to left in the reverse direction's.
    """

    def __init__(
        self, layer: Any, bound: Any, call: Call, cells: bool, seed: int | None, every: int
    ) -> None:
        self._layer = layer
        self._bound = bound
        self._cells = cells
        self._seed = seed
        self._library = call.library
        # A checksum of GPU memory would wait for the stream, so there x is copied after all.
        self._x = call.x if isinstance(call.x, np.ndarray) else call.library.copy(call.x)
        self._lengths = None if call.lengths is None else call.lengths.copy()
        self._resets = None if call.resets is None else call.resets.copy()
        self._starts = range(0, call.steps, every)
        self._directions = 2 if layer.bidirectional else 1
        rows = call.x.shape[not layer.batch_first]
        self._shapes = [(slots, rows, width) for slots, width in layer._state.shapes]
        with self._library.scope():
            self._edges = self._new_edges(call.states)
        # A copy of x would not be bounded, so a change to it is detected instead.
        self._checksums = [_checksum(self._cut(call.x, k)) for k in range(len(self._starts))]

    def forward(self) -> tuple[Array, Array | None, States]:
        with self._library.scope():
            return self._forward()

    def backward(
        self, dy: Array, dcells: Array | None, dstates: States | None
    ) -> tuple[Array, States, list[Array]]:
        with self._library.scope():
            return self._backward(dy, dcells, dstates)

    def _forward(self) -> tuple[Array, Array | None, States]:
        results: list[Array] = []
        for k, is_last_sweep in self._sweeps(rightwards=True):
            y, cells, states, _ = self._run(k, self._cut(self._x, k), record=False)
            self._leave(self._edges, k, states, is_gradient=False)
            if is_last_sweep:
                pieces = [y, cells] if self._cells else [y]
                results = results or [self._whole_like(piece) for piece in pieces]
                for result, piece in zip(results, pieces, strict=True):
                    result[self._span(k)] = piece
        final = self._join(self._edges, len(self._starts), 0)
        return results[0], results[1] if self._cells else None, final

    def _backward(
        self, dy: Array, dcells: Array | None, dstates: States | None
    ) -> tuple[Array, States, list[Array]]:
        edges = self._new_edges(dstates)
        dx = self._whole_like(self._x)
        totals: list[Array] = []
        for k, is_last_sweep in self._sweeps(rightwards=False):
            x = self._cut(self._x, k)
            if _checksum(x) != self._checksums[k]:
                raise ValueError(
                    "x was changed between vjp and backward: with checkpoint_every, pass a copy"
                )
            piece, dstates, dparams = self._run(k, x, record=True)[3].backward(
                self._cut(dy, k),
                None if dcells is None else self._cut(dcells, k),
                self._join(edges, k + 1, k),
            )
            self._leave(edges, k, dstates, is_gradient=True)
            if is_last_sweep:
                dx[self._span(k)] = piece
                for total, part in zip(totals, dparams, strict=False):
                    total += part
                totals = totals or dparams
        return dx, self._join(edges, 0, len(self._starts)), totals

    def _sweeps(self, rightwards: bool) -> Iterator[tuple[int, bool]]:
        """Each segment to run, and whether all its edges are known by then.

        A bidirectional layer needs the one below in both directions, so every sweep, to and fro,
        settles one more layer.
        """
        count = self._layer.num_layers + 1 if self._layer.bidirectional else 1
        order = range(len(self._starts))[:: 1 if rightwards else -1]
        for sweep in range(1, count + 1):
            yield from ((k, sweep == count) for k in order)
            order = order[::-1]

    def _run(self, k: int, x: Array, record: bool) -> Any:
        start = self._starts[k]
        lengths = self._lengths
        if lengths is not None:
            lengths = np.clip(lengths - start, 0, x.shape[self._layer.batch_first])
        resets = None if self._resets is None else np.ascontiguousarray(self._resets[self._span(k)])
        states = self._join(self._edges, k, k + 1)
        return self._bound.forward(
            x, states, lengths, resets, self._cells, record, self._seed, start
        )

    def _span(self, k: int) -> tuple[slice, ...]:
        steps = slice(self._starts[k], self._starts[k] + self._starts.step)
        return (slice(None), steps) if self._layer.batch_first else (steps,)

    def _cut(self, sequence: Array, k: int) -> Array:
        piece: Array = self._library.reals("x", sequence[self._span(k)], self._layer.dtype)
        return piece

    def _whole_like(self, piece: Array) -> Any:
        return self._library.blank((*self._x.shape[:2], piece.shape[2]), self._layer.dtype)

    def _new_edges(self, given: States | None) -> list[Array]:
        count = len(self._starts) + 1
        edges = [self._library.blank((count, *shape), self._layer.dtype) for shape in self._shapes]
        for edge in edges:
            edge[...] = 0
        for edge, state in zip(edges, given or (), strict=False):
            edge[0] = edge[-1] = state
        return edges

    def _join(self, edges: list[Array], forward_edge: int, reverse_edge: int) -> States:
        states = [self._library.copy(edge[forward_edge]) for edge in edges]
        if self._layer.bidirectional:
            for state, edge in zip(states, edges, strict=True):
                state[1::2] = edge[reverse_edge, 1::2]
        return states

    def _leave(self, edges: list[Array], k: int, states: States, is_gradient: bool) -> None:
        """Store what leaves segment k. A gradient flows against its direction."""
        forward_edge, reverse_edge = (k, k + 1) if is_gradient else (k + 1, k)
        for edge, state in zip(edges, states, strict=True):
            edge[forward_edge, :: self._directions] = state[:: self._directions]
            if self._layer.bidirectional:
                edge[reverse_edge, 1::2] = state[1::2]
                edge[reverse_edge, 1::2][:, self._cut_rows(reverse_edge)] = 0

    def _cut_rows(self, edge: int) -> Any:
        """Rows with a reset on this edge, which a reversed pass sees in neither segment."""
        if self._resets is None or not 0 < edge < len(self._starts):
            return slice(0)
        step = self._starts[edge]
        resets = self._resets.take(step, axis=int(self._layer.batch_first))
        cut = resets if self._lengths is None else resets & (step < self._lengths)
        return self._library.from_host(cut)
