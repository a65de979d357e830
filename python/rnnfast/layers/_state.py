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
    one layer. `list_length` is the number of layers if h and c are lists, and otherwise None. For
    example, the state ([h0, h1], [c0, c1]) has a `list_length` of 2 and becomes [h0, h1, c0, c1].
    """

    def __init__(
        self, shapes: list[tuple[int, int]], list_length: int | None, dtype: np.dtype[Any]
    ) -> None:
        self.shapes = shapes
        self._list_length = list_length
        self._is_pair = len(shapes) == 2 * (list_length or 1)
        self._dtype = dtype

    def flatten(
        self, name: str, state: Any, rows: int | None, library: Library = NUMPY
    ) -> list[Array]:
        """Check a state and list its arrays. If `rows` is None, they gain a batch axis of 1."""
        parts = self._items(name, state, 2, "the pair (h, c)") if self._is_pair else (state,)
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
            if array.shape != shape:
                require_shape(name + self._subscripts(len(arrays)), array, shape)
            arrays.append(array)
        return arrays if rows is not None else [array[:, None] for array in arrays]

    def nest(self, arrays: list[Array], batched: bool = True) -> Any:
        """Undo `flatten`."""
        if not batched:
            arrays = [array[:, 0] for array in arrays]
        if count := self._list_length:
            return (arrays[:count], arrays[count:]) if self._is_pair else arrays
        return tuple(arrays) if self._is_pair else arrays[0]

    def _subscripts(self, index: int) -> str:
        """Return where the user's state holds an array of the flat list, such as "[1][0]"."""
        part, layer = divmod(index, self._list_length or 1)
        subscripts = f"[{part}]" if self._is_pair else ""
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
