"""Turns a call's arguments into the plain arrays that a sweep takes, and its results back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rnnfast._base.checks import booleans, integers, require_shape
from rnnfast._base.host import to_host
from rnnfast._base.types import Array
from rnnfast._gpu.libraries import NUMPY, Library, library_for

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike

_SEQUENCES = (tuple, list)


class StateLayout:
    """How the user's state, an array or nested sequences of them, maps to a flat list."""

    def __init__(
        self, shapes: list[tuple[int, int]], lists_of: int | None, dtype: np.dtype[Any]
    ) -> None:
        """`shapes` has (slots, width) for each array; `lists_of` is the layers in a part's list."""
        self.shapes = shapes
        self._lists_of = lists_of
        self._is_pair = len(shapes) == 2 * (lists_of or 1)
        self._dtype = dtype

    def flatten(
        self, name: str, state: Any, rows: int | None, library: Library = NUMPY
    ) -> list[Array]:
        """`rows` is None for an unbatched state, which gains its batch axis here."""
        parts = self._items(name, state, 2, "the pair (h, c)") if self._is_pair else (state,)
        if self._lists_of:
            wanted = f"a list of {self._lists_of} arrays, one for each layer"
            parts = [
                item for part in parts for item in self._items(name, part, self._lists_of, wanted)
            ]
        # A plain loop: on one step of a small layer, comprehensions and zip cost a tenth of a call.
        arrays: list[Array] = []
        for slots, width in self.shapes:
            array = library.reals(name, parts[len(arrays)], self._dtype)
            shape = (slots, width) if rows is None else (slots, rows, width)
            if array.shape != shape:
                require_shape(name + self._subscripts(len(arrays)), array, shape)
            arrays.append(array)
        return arrays if rows is not None else [array[:, None] for array in arrays]

    def nest(self, arrays: list[Array], batched: bool = True) -> Any:
        if not batched:
            arrays = [array[:, 0] for array in arrays]
        if count := self._lists_of:
            return (arrays[:count], arrays[count:]) if self._is_pair else arrays
        return tuple(arrays) if self._is_pair else arrays[0]

    def _subscripts(self, index: int) -> str:
        part, layer = divmod(index, self._lists_of or 1)
        return f"[{part}]" * self._is_pair + f"[{layer}]" * bool(self._lists_of)

    @staticmethod
    def _items(name: str, value: Any, count: int, wanted: str) -> Sequence[Any]:
        if not isinstance(value, _SEQUENCES):
            raise TypeError(f"{name} must be {wanted}, got {type(value).__name__}")
        if len(value) != count:
            raise ValueError(f"{name} must be {wanted}, got {len(value)} items")
        return value


class Call:
    """One call's arguments. An unbatched sequence becomes a batch of one."""

    __slots__ = ("_layer", "batched", "lengths", "library", "resets", "rows", "states", "x")

    def __init__(
        self,
        layer: Any,
        x: ArrayLike,
        state: Any,
        lengths: ArrayLike | None,
        resets: ArrayLike | None,
    ) -> None:
        self._layer = layer
        library = NUMPY if layer.device == "cpu" else library_for("x", x, layer.device)
        self.library = library
        given = library.reals("x", x, layer.dtype)
        shape = tuple(given.shape)
        self.batched = len(shape) == 3
        if len(shape) not in (2, 3) or shape[-1] != layer.input_size:
            axes = "N, T" if layer.batch_first else "T, N"
            width = layer.input_size
            raise ValueError(f"x has shape {shape}, but must be ({axes}, {width}) or (T, {width})")
        self.rows = shape[not layer.batch_first] if self.batched else None
        self.x = given if self.batched else self._with_batch_axis(given)
        self.states = self._flat_state("state", state)
        self.lengths = None if lengths is None else self._checked_lengths(lengths)
        self.resets = None
        if resets is not None:
            checked = require_shape("resets", booleans("resets", to_host(resets)), shape[:-1])
            self.resets = self._with_batch_axis(checked)

    @property
    def steps(self) -> int:
        steps: int = self.x.shape[self._layer.batch_first]
        return steps

    def results(self, y: Array, cells: Array | None, states: list[Array]) -> tuple[Any, Any]:
        """The call's (y, state)."""
        state = self._layer._state.nest(states, self.batched)
        if cells is None:
            return self.as_given(y), state
        return (self.as_given(y), self.as_given(cells)), state

    def as_given(self, sequence: Array) -> Array:
        return sequence if self.batched else sequence.squeeze(int(not self._layer.batch_first))

    def output_gradients(
        self, dy: Any, dstate: Any, shapes: Sequence[tuple[int, ...]]
    ) -> tuple[Array, Array | None, list[Array] | None]:
        """(dy, dcells, dstates), given the shapes of the y or (y, cells) that the user got."""
        named = {"dy": dy}
        if len(shapes) == 2:
            if not isinstance(dy, tuple | list) or len(dy) != 2:
                raise TypeError("with return_cells=True, dy must be the pair (doutputs, dcells)")
            named = {"dy[0]": dy[0], "dy[1]": dy[1]}
        reals, dtype = self.library.reals, self._layer.dtype
        arrays = [
            self._with_batch_axis(require_shape(name, reals(name, value, dtype), shape))
            for (name, value), shape in zip(named.items(), shapes, strict=True)
        ]
        return (
            arrays[0],
            arrays[1] if len(arrays) == 2 else None,
            self._flat_state("dstate", dstate),
        )

    def _flat_state(self, name: str, state: Any) -> list[Array] | None:
        layout: StateLayout = self._layer._state
        return None if state is None else layout.flatten(name, state, self.rows, self.library)

    def _with_batch_axis(self, array: Array) -> Array:
        if self.batched:
            return array
        return array[None] if self._layer.batch_first else array[:, None]

    def _checked_lengths(self, lengths: ArrayLike) -> Array:
        rows = 1 if self.rows is None else self.rows
        checked = require_shape("lengths", integers("lengths", to_host(lengths)), (rows,))
        steps = self.steps
        wrong = (checked < 0) | (checked > steps)
        if wrong.any():
            row = wrong.argmax()
            raise ValueError(
                f"lengths[{row}] is {checked[row]}, but must be from 0 to {steps}, the steps in x"
            )
        return checked


def shapes_of(y: Any) -> list[tuple[int, ...]]:
    """The shapes of a call's y, or of its (y, cells)."""
    return [tuple(array.shape) for array in (y if isinstance(y, tuple) else (y,))]
