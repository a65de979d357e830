"""A traced value that depends on the parameters alone, and so is the same in every row and step."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rnnfast._base.types import Array
from rnnfast._graph.graph import Node
from rnnfast._graph.weights import is_view
from rnnfast._tracer._errors import Untraceable, refusal
from rnnfast._tracer._recorder import Recorder
from rnnfast._tracer._traced import Traced


def constant_array(value: Any) -> Array:
    """Return a number or array that a step uses beside its arguments."""
    array = np.asarray(value)
    if array.dtype.kind == "c":
        raise Untraceable("a step has no complex numbers. Keep the real and imaginary parts apart")
    if array.dtype.kind not in "fiub":
        raise Untraceable(f"it is given {type(value).__name__}. Pass a number or a NumPy array")
    return array


def _unrepeated(array: Array) -> Array:
    """Return the smallest array that broadcasts to this one."""
    for axis in range(array.ndim):
        first = array.take([0], axis)
        # The last slice alone nearly always settles it, and is quicker to compare than the whole.
        if np.array_equal(first, array.take([-1], axis)) and (array == first).all():
            array = first
    return array


class Weight(Traced):
    """A view of a node of `weights`.

    `layout` is a view of `_memory`, which has a byte for each element of the node and is never
    read. So NumPy works out the start and strides of a slice or a transpose, at no cost for a large
    matrix.
    """

    def __init__(self, recorder: Recorder, index: int, is_bool: bool = False) -> None:
        self.index = index
        self._memory = np.empty(recorder.weights.nodes[index].shape, np.uint8)
        super().__init__(recorder, self._memory, is_bool)

    @classmethod
    def of(cls, recorder: Recorder, value: Any) -> Weight:
        if isinstance(value, Weight):
            return value
        array = constant_array(value)
        index = recorder.constant(_unrepeated(array))
        return cls(recorder, index, array.dtype == bool).broadcast(array.shape)

    @property
    def start(self) -> int:
        return int(self.layout.ctypes.data - self._memory.ctypes.data)

    @property
    def strides(self) -> tuple[int, ...]:
        axes = zip(self.shape, self.layout.strides, strict=True)
        return tuple(stride if extent > 1 else 0 for extent, stride in axes)

    def node(self) -> int:
        """Return a node that holds exactly this value."""
        if self.shape == self._memory.shape and self.layout.flags.c_contiguous:
            return self.index
        view = Node("view", self.shape, (self.index,), (self.start, *self.strides))
        return self.recorder.weights.add(view)

    def contiguous(self) -> Weight:
        return Weight(self.recorder, self.node(), self.is_bool)

    def broadcast(self, shape: tuple[int, ...]) -> Weight:
        if shape == self.shape:
            return self
        return self.rearranged(lambda layout: np.broadcast_to(layout, shape))

    def unbroadcast(self) -> Weight:
        """Return the value without its repeats.

        Work is done on this and then broadcast, so that the rows of `np.ones((N, 1)) * p["h"]` are
        still known to be equal.
        """
        key = (*(slice(None if stride else 1) for stride in self.strides), ...)
        return self.rearranged(lambda layout: layout[key])

    def positions(self) -> Array:
        """Return the flat position in the node of each element."""
        axes = zip(np.indices(self.shape, sparse=True), self.strides, strict=True)
        return np.asarray(sum((index * stride for index, stride in axes), self.start))

    def rearranged(self, move: Callable[[Array], Any]) -> Weight:
        view = self._viewed(move)
        if view is None:  # Reshaping a transposed matrix gives a view of its contiguous copy.
            view = self.contiguous()._viewed(move)
        if view is not None:
            return view
        positions = np.asarray(move(self.positions()))
        index = self.recorder.taken(self.index, _unrepeated(positions))
        return Weight(self.recorder, index, self.is_bool).broadcast(positions.shape)

    def reduced(self, op: str) -> Weight:
        node = Node(op, self.shape[:1], (self.node(),))
        return Weight(self.recorder, self.recorder.weights.add(node))

    def overwrite(self, value: Traced) -> None:
        is_parameter = self.recorder.weights.nodes[self.index].op == "parameter"
        if is_parameter or not isinstance(value, Weight):
            raise Untraceable("it changes a weight in place. Write a = a + b, not a += b")
        vars(self).update(vars(value))

    def __setitem__(self, key: Any, value: Any) -> None:
        reason = "it changes a weight in place. Use np.where with a mask, or np.concatenate"
        raise refusal("an assignment", reason)

    def _viewed(self, move: Callable[[Array], Any]) -> Weight | None:
        view = object.__new__(Weight)
        vars(view).update(vars(self), layout=np.asarray(move(self.layout)))
        if view.size == 0:
            return view
        size = math.prod(self._memory.shape)
        is_shared = np.may_share_memory(view.layout, self._memory)
        return view if is_shared and is_view(view.shape, view.start, view.strides, size) else None
