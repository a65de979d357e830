"""Converts a call's arguments to the arrays that the engine takes, and its results back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from rnnfast._base.checks import booleans, integers, require_shape
from rnnfast._base.host import to_host
from rnnfast._base.inputs import JoinedInputs
from rnnfast._base.types import Array
from rnnfast._gpu.libraries import NUMPY, library_for
from rnnfast.layers._compiled import CompiledLayer

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Wanted(NamedTuple):
    """The gradients that a backward pass must compute. `parameters` holds names."""

    x: bool
    state: bool
    parameters: set[str]


class Call:
    """One call's checked arguments. An unbatched sequence becomes a batch of one."""

    __slots__ = (
        "_inputs",
        "_layer",
        "batched",
        "lengths",
        "library",
        "resets",
        "rows",
        "states",
        "x",
    )

    def __init__(
        self,
        layer: CompiledLayer,
        x: ArrayLike,
        state: Any,
        lengths: ArrayLike | None,
        resets: ArrayLike | None,
    ) -> None:
        self._layer = layer
        width: Any = layer.input_size
        self._inputs = None
        library = NUMPY
        if layer.device != "cpu":
            is_joined = isinstance(width, tuple) and isinstance(x, tuple | list) and len(x) > 0
            library = library_for("x", x[0] if is_joined else x, str(layer.device))  # type: ignore[index]
        self.library = library
        if isinstance(width, tuple):
            with library.scope():
                self._inputs = JoinedInputs(
                    "x", x, width, layer.batch_first, layer.dtype, library.reals, library.module
                )
            x, width = self._inputs.array, sum(width)
        given = library.reals("x", x, layer.dtype)
        shape = tuple(given.shape)
        self.batched = len(shape) == 3
        if len(shape) not in (2, 3) or shape[-1] != width:
            axes = "N, T" if layer.batch_first else "T, N"
            raise ValueError(f"x has shape {shape}, but must be ({axes}, {width}) or (T, {width})")
        self.rows = shape[0 if layer.batch_first else 1] if self.batched else None
        self.x = given if self.batched else self._with_batch_axis(given)
        self.states = self._flat_state("state", state)
        if state is None and layer._starts is not None:
            starts = layer._start_states(1 if self.rows is None else self.rows)
            self.states = [library.from_host(start) for start in starts]
        self.lengths = None if lengths is None else self._checked_lengths(lengths)
        self.resets = None
        if resets is not None:
            checked = require_shape("resets", booleans("resets", to_host(resets)), shape[:-1])
            self.resets = self._with_batch_axis(checked)

    @property
    def steps(self) -> int:
        steps: int = self.x.shape[1 if self._layer.batch_first else 0]
        return steps

    def results(self, y: Array, cells: Array | None, states: list[Array]) -> tuple[Any, Any]:
        """Return the engine's results as the (y, state) that the user gets."""
        state = self._layer._state.nest(states, self.batched)
        if cells is None:
            return self.as_given(y), state
        return (self.as_given(y), self.as_given(cells)), state

    def as_given(self, sequence: Array) -> Array:
        """Remove the batch axis if x came without one."""
        return sequence if self.batched else sequence.squeeze(0 if self._layer.batch_first else 1)

    def input_gradient(self, dx: Array) -> Any:
        """Return the engine's gradient of x in the form in which the user gave x."""
        if self._inputs is None:
            return self.as_given(dx)
        with self.library.scope():
            return self._inputs.split(self.as_given(dx))

    def output_gradients(
        self, dy: Any, dstate: Any, shapes: Sequence[tuple[int, ...]]
    ) -> tuple[Array, Array | None, list[Array] | None]:
        """Check the arguments of `backward` and return (dy, dcells, dstates) for the engine.

        `shapes` are those of the y, or the (y, cells), that the user got.
        """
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
        layout = self._layer._state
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
    """Return the shapes of a call's y, or of its (y, cells)."""
    return [tuple(array.shape) for array in (y if isinstance(y, tuple) else (y,))]
