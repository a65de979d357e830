"""A traced value that differs between the rows of the batch.

The step is traced with a batch of three. Each element of a value is an integer, 3 × its column +
its row, where the recorder numbers the columns of all nodes. NumPy itself slices, reshapes and
joins these integers, and nothing is recorded until a value is computed with. For example, if h has
the columns 5 and 6, then

    h = [[15, 18],        h[:, ::-1] = [[18, 15],        h[::-1] = [[17, 20],
         [16, 19],                      [19, 16],                   [16, 19],
         [17, 20]]                      [20, 17]]                   [15, 18]]

The second takes columns 6 and 5 in every row, so it becomes a gather. Adding the third to h would
add row 2 to row 0, so that is refused. With a batch of one, as for an ONNX graph, every element
belongs to the one row, so no axis need be the batch.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rnnfast._base.types import Array
from rnnfast._graph.graph import Node
from rnnfast._tracer._errors import MIXES_ROWS, Untraceable, naming
from rnnfast._tracer._recorder import Recorder
from rnnfast._tracer._traced import Traced, require_static
from rnnfast._tracer._weight import Weight, constant_array


def _common(by_row: Array) -> Array:
    """Return what each row has, which must be the same."""
    if not all(np.array_equal(by_row[0], row, equal_nan=True) for row in by_row[1:]):
        raise Untraceable(MIXES_ROWS)
    first: Array = by_row[0]
    return first


class Arrangement:
    """Says which elements of an array belong to each row of the batch, given each one's row."""

    def __init__(self, recorder: Recorder, rows: Array, columns: Array | None = None) -> None:
        """A row's elements are taken in the order of `columns`, or else in that of the array."""
        self._recorder = recorder
        self._rows = rows
        self._batch = batch = recorder.batch_size
        if rows.size % batch:
            raise Untraceable(MIXES_ROWS)
        self._places = np.argsort(rows, axis=None, kind="stable").reshape(batch, -1)
        if (rows.ravel()[self._places] != np.arange(batch)[:, None]).any():
            raise Untraceable(MIXES_ROWS)
        if columns is not None:
            order = np.argsort(columns.ravel()[self._places[0]], kind="stable")
            self._places = self._places[:, order]

    @classmethod
    def of_batch(cls, recorder: Recorder, shape: Sequence[int]) -> Arrangement:
        """Return that of an array whose first axis is the batch."""
        if not shape or shape[0] != recorder.batch_size:
            raise Untraceable(MIXES_ROWS)
        return cls(recorder, np.broadcast_to(np.indices(shape, sparse=True)[0], shape))

    def node_of(self, value: Any) -> int:
        """Return the row node of any value that broadcasts to this shape."""
        if isinstance(value, Rows):
            return self._recorder.gathered(
                self.columns_in(self._broadcast(value.layout)[..., None])
            )
        if isinstance(value, Weight):
            return self._recorder.weight_row(value.index, self._in_a_row(value.positions()))
        return self._recorder.constant_row(self._in_a_row(constant_array(value).astype(float)))

    def columns_in(self, lines: Array) -> Array:
        """Take a layout with one more axis, and return the columns of one row's lines."""
        if (lines % self._batch != self._rows[..., None]).any():
            raise Untraceable(MIXES_ROWS)
        return _common(lines.reshape(self._rows.size, -1)[self._places] // self._batch)

    def lines_of(self, columns: Array) -> Rows:
        """Undo `columns_in`."""
        layout = np.empty((self._rows.size, columns.shape[1]), np.int64)
        layout[self._places] = columns * self._batch + np.arange(self._batch)[:, None, None]
        return Rows(self._recorder, layout.reshape(*self._rows.shape, -1))

    def value_of(self, index: int, is_bool: bool = False) -> Rows:
        """Undo `node_of`."""
        lines = self.lines_of(self._recorder.columns_of(index)[:, None])
        return Rows(self._recorder, lines.layout[..., 0], is_bool)

    def lifted(self, value: Any) -> Rows:
        """Return any value that broadcasts to this shape as Rows."""
        return self.value_of(self.node_of(value))

    def _broadcast(self, array: Array) -> Array:
        return np.broadcast_to(array, self._rows.shape)

    def _in_a_row(self, array: Array) -> Array:
        return _common(self._broadcast(array).ravel()[self._places])


class Rows(Traced):
    def arrangement(self, shape: tuple[int, ...] | None = None) -> Arrangement:
        """Return that of this value, broadcast to a shape."""
        rows = self.layout % self.recorder.batch_size
        if shape not in (None, self.shape):
            return Arrangement(self.recorder, np.broadcast_to(rows, shape))
        # Pointwise work on a transposed value, as after a convolution, then moves no columns.
        return Arrangement(self.recorder, rows, self.layout if self.ndim > 2 else None)

    def lines(self) -> tuple[Arrangement, Array]:
        """Return the arrangement of the lines along the last axis, and the columns of one row's."""
        arrangement = Arrangement(self.recorder, self.layout[..., 0] % self.recorder.batch_size)
        return arrangement, arrangement.columns_in(self.layout)

    def rearranged(self, move: Callable[[Array], Any]) -> Rows:
        return Rows(self.recorder, np.asarray(move(self.layout)), self.is_bool)

    def reduced(self, op: str) -> Rows:
        arrangement, columns = self.lines()
        if op == "sum":
            return arrangement.value_of(self.recorder.gathered(columns))
        groups = self.recorder.gathered(columns.reshape(-1, 1))
        node = Node("row_maximum", columns.shape[:1], (groups,))
        return arrangement.value_of(self.recorder.rows.add(node))

    def overwrite(self, value: Traced) -> None:
        self[...] = value

    def __setitem__(self, key: Any, value: Any) -> None:
        with naming("an assignment"):
            require_static(key)
            target = self.rearranged(lambda layout: layout[key])
            if self.is_bool:
                value = value != 0
            if target.size:
                self.layout[key] = target.arrangement().lifted(value).layout
