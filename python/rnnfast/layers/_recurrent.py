"""Calling a stack of recurrent layers, for inference and for training."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from rnnfast import _core
from rnnfast._base.checks import draw_seed, flag, integer
from rnnfast._base.gradients import Gradients
from rnnfast._base.host import gpu_library_name
from rnnfast._base.module import EngineLayer
from rnnfast._base.types import Array, Seed
from rnnfast._gpu.extension import extension
from rnnfast._gpu.weights import GpuWeights, drop
from rnnfast.layers._arguments import Call, StateLayout, shapes_of
from rnnfast.layers._initial import initial_weights
from rnnfast.layers._options import Options
from rnnfast.layers._segments import Segments, checked_interval
from rnnfast.layers._stream import Stream

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# The engine numbers its own mask streams below this.
WEIGHT_MASK_STREAM = 2**32


class Recurrent(Options, EngineLayer):
    """A stack of one kind of cell. Its arguments are described in docs/layers.md."""

    _cell: ClassVar[str]
    _state: StateLayout
    _gpu_stack: Any

    def __post_init__(self) -> None:
        options = self._checked_options()
        self._settle(**options)
        self._settle_seed()
        spec = self._spec(self._cell, options)
        stack = _core.make_stack(spec, self.batch_first, self.dtype.itemsize)
        self._settle_stack(stack)
        if self.device != "cpu":
            self._settle(_gpu_stack=extension().make_stack(spec, self.batch_first))
        lists_of = None if isinstance(self.hidden_size, int) else self.num_layers
        self._settle(_state=StateLayout(stack.state_shapes(), lists_of, self.dtype))

    @property
    def output_size(self) -> int:
        """The width of y."""
        width: int = getattr(self, "proj_size", 0) or self._widths[-1]
        return width * (2 if self.bidirectional else 1)

    def initial_state(self, batch_size: int) -> Any:
        """The zero state: h of shape (layers × directions, N, width), or (h, c) for the LSTMs."""
        rows = integer("batch_size", batch_size, 0)
        zeros = [np.zeros((slots, rows, width), self.dtype) for slots, width in self._state.shapes]
        return self._state.nest(zeros)

    def __call__(
        self,
        x: ArrayLike,
        state: Any = None,
        lengths: ArrayLike | None = None,
        resets: ArrayLike | None = None,
        *,
        return_cells: bool = False,
    ) -> tuple[Any, Any]:
        """Run inference and return (y, the final state).

        x is (T, N, input_size), or (T, input_size) for one sequence. `lengths` is (N,); `resets`
        is (T, N), true where a row starts again from the zero state. With `return_cells`, y is
        the pair (outputs, the top layer's c at every step).
        """
        call = Call(self, x, state, lengths, resets)
        wants_cells = flag("return_cells", return_cells)
        y, cells, states, _ = self._version.bound.forward(
            call.x, call.states, call.lengths, call.resets, wants_cells, False, None
        )
        return call.results(y, cells, states)

    def vjp(
        self,
        x: ArrayLike,
        state: Any = None,
        lengths: ArrayLike | None = None,
        resets: ArrayLike | None = None,
        training: bool = True,
        rng: Seed = None,
        checkpoint_every: int | None = None,
        *,
        return_cells: bool = False,
    ) -> tuple[Any, Any, Callable[..., Gradients]]:
        """Run the layer and return (y, the final state, backward).

        `backward(dy, dstate=None)` returns the gradients `.x`, `.state` and `.params`. It keeps
        its own copy of all that it needs, the weights included, and can be called repeatedly.
        With `training`, dropout and zoneout draw their masks from `rng`, a generator or a seed.
        With `checkpoint_every`, only every so many steps' state is kept, and `backward` runs the
        steps between again: it then needs x unchanged, and raises otherwise.
        """
        call = Call(self, x, state, lengths, resets)
        every = checked_interval(checkpoint_every)
        wants_cells = flag("return_cells", return_cells)
        seed = self._mask_seed(training, rng)
        version = self._version
        bound = version.bound
        if seed is not None and self.weight_dropout > 0:
            bound = self._bind(self._drop_weights(version.arrays, seed))
        recording: Any
        if every is not None and every < call.steps:
            recording = Segments(self, bound, call, wants_cells, seed, every)
            y, cells, states = recording.forward()
        else:
            y, cells, states, recording = bound.forward(
                call.x, call.states, call.lengths, call.resets, wants_cells, True, seed
            )
        y, state = call.results(y, cells, states)
        shapes = shapes_of(y)

        def backward(dy: Any, dstate: Any = None) -> Gradients:
            dx, dstates, dparams = recording.backward(*call.output_gradients(dy, dstate, shapes))
            params = dict(zip(version.arrays, dparams, strict=True))
            if seed is not None and self.weight_dropout > 0:
                params = self._drop_weights(params, seed)
            return Gradients(call.as_given(dx), self._state.nest(dstates, call.batched), params)

        return y, state, backward

    def stream(self, batch_size: int = 1) -> Stream:
        """`batch_size` independent sequences, to be fed a step or a chunk at a time."""
        return Stream(self, batch_size)

    def to(self, device: str) -> Self:
        """A layer with these options and weights, which runs on `device`. This one is unchanged."""
        moved = self._from_config(self._config() | {"device": device})
        moved._replace(self._parameters())
        return moved

    def _bind(self, arrays: dict[str, Array]) -> Any:
        if self.device == "cpu":
            return super()._bind(arrays)
        return GpuWeights(self._gpu_stack, str(self.device), list(arrays.values()))

    def _twin(self, arrays: dict[str, Array]) -> Self:
        """A layer with the same options and plans, on these arrays, which nobody may write."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin._replace(arrays)
        return twin

    @property
    def _has_masks(self) -> bool:
        rates = (
            self.dropout * (self.num_layers > 1),
            self.input_dropout,
            self.recurrent_dropout,
            self.weight_dropout,
            getattr(self, "highway_dropout", 0),
            *self._zoneout,
        )
        return any(rates)

    def _mask_seed(self, training: bool, rng: Seed) -> int | None:
        """The seed of a call's masks, or None if it has none."""
        if flag("training", training) and self._has_masks:
            return draw_seed(rng, "rng")
        if rng is not None and not isinstance(rng, np.random.Generator):
            integer("rng", rng, 0, 2**64 - 1)  # unused, but a wrong one is a mistake all the same
        return None

    def _drop_weights(self, arrays: dict[str, Array], seed: int) -> dict[str, Array]:
        dropped = drop if gpu_library_name(next(iter(arrays.values()))) else _core.drop
        return {
            name: dropped(array, self.weight_dropout, seed, WEIGHT_MASK_STREAM + index)
            if name.startswith("weight_hh")
            else array
            for index, (name, array) in enumerate(arrays.items())
        }

    def _initial(self, rng: np.random.Generator) -> dict[str, Array]:
        return initial_weights(self._shapes(), self._widths, self.init == "orthogonal", rng)
