"""Converts between the state that users pass and the flat list of arrays that the engine takes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rnnfast._base.checks import require_shape
from rnnfast._base.types import Array
from rnnfast._gpu.libraries import NUMPY, Library

if TYPE_CHECKING:
    import numpy as np

_SEQUENCES = (tuple, list)


class StateLayout:
    """How one layer's state, an array or nested sequences of them, maps to a flat list.

    `shapes` has (slots, width) for each array of the flat list, where a slot is one direction of
    one layer. `parts` is the length of a state that is a tuple, which errors call `tuple_name`.
    `list_length` is the number of layers if each part is a list. For example, the state
    ([h0, h1], [c0, c1]) has 2 of each, and becomes [h0, h1, c0, c1].
    """

    def __init__(
        self,
        shapes: list[tuple[int, int]],
        parts: int | None,
        list_length: int | None,
        has_layer_axis: bool,
        tuple_name: str,
        dtype: np.dtype[Any],
    ) -> None:
        self.shapes = shapes
        self._parts = parts
        self._list_length = list_length
        self._has_layer_axis = has_layer_axis
        self._tuple_name = tuple_name
        self._dtype = dtype

    def flatten(
        self, name: str, state: Any, rows: int | None, library: Library = NUMPY
    ) -> list[Array]:
        """Check a state and list its arrays. If `rows` is None, they gain a batch axis of 1."""
        parts = self._items(name, state, self._parts, self._tuple_name) if self._parts else (state,)
        if self._list_length:
            wanted = f"a list of {self._list_length} arrays, one for each layer"
            parts = [
                item
                for part in parts
                for item in self._items(name, part, self._list_length, wanted)
            ]
        # A comprehension with zip would add a tenth to the time of one step of a small layer.
        arrays: list[Array] = []
        for slots, width in self.shapes:
            array = library.reals(name, parts[len(arrays)], self._dtype)
            shape = (slots, width) if rows is None else (slots, rows, width)
            if not self._has_layer_axis:
                array = require_shape(name + self._subscripts(len(arrays)), array, shape[1:])[None]
            elif array.shape != shape:
                require_shape(name + self._subscripts(len(arrays)), array, shape)
            arrays.append(array)
        return arrays if rows is not None else [array[:, None] for array in arrays]

    def nest(self, arrays: list[Array], batched: bool = True) -> Any:
        """Undo `flatten`."""
        if not batched:
            arrays = [array[:, 0] for array in arrays]
        parts: list[Any] = arrays
        if not self._has_layer_axis:
            parts = [array[0] for array in arrays]
        elif count := self._list_length:
            parts = [arrays[first : first + count] for first in range(0, len(arrays), count)]
        return tuple(parts) if self._parts else parts[0]

    def _subscripts(self, index: int) -> str:
        """Return where the user's state holds an array of the flat list, such as "[1][0]"."""
        part, layer = divmod(index, self._list_length or 1)
        subscripts = f"[{part}]" if self._parts else ""
        if self._list_length:
            subscripts += f"[{layer}]"
        return subscripts

    @staticmethod
    def _items(name: str, value: Any, count: int, wanted: str) -> Sequence[Any]:
        if not isinstance(value, _SEQUENCES):
            raise TypeError(f"{name} must be {wanted}, got {type(value).__name__}")
        if len(value) != count:
            raise ValueError(f"{name} must be {wanted}, got {len(value)} items")
        return value
