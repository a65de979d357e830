"""Builds a recurrent layer from its arguments: the engine's plans, state layout and weights."""

from __future__ import annotations

from typing import Any, ClassVar, Self, cast

import numpy as np

from rnnfast import _core
from rnnfast._base.module import EngineLayer, Version
from rnnfast._base.types import Array
from rnnfast._gpu.extension import extension
from rnnfast._gpu.libraries import Library
from rnnfast._gpu.weights import GpuWeights
from rnnfast._graph.stack import GraphStack
from rnnfast.layers._explanation import explanation
from rnnfast.layers._initial import initial_weights
from rnnfast.layers._options import Options
from rnnfast.layers._state import StateLayout

# These number the sequence arrays in the engine's graphs, as in csrc/plan/stack.h.
INPUT_ARRAY, OUTPUT_ARRAY, CELLS_ARRAY = 0, 1, 2


class CompiledLayer(Options, EngineLayer):
    """What calls and streams need of a layer. `Recurrent` adds the methods that run it."""

    _has_layer_axis: ClassVar[bool] = True
    # This is the number of arrays in a state that is a tuple, and None for a bare array.
    _state_parts = cast("int | None", None)
    # Each array of the flat state starts from one of these, of shape (slots, 1, width). None is
    # zero.
    _starts = cast("list[Array] | None", None)
    _state: StateLayout
    _takes_plain_calls: bool
    _gpu_stack: Any

    def __post_init__(self) -> None:
        options = self._checked_options()
        self._settle(**options)
        self._settle_seed()
        spec = self._spec(options)
        stack = _core.make_stack(spec, self.batch_first, self.dtype.itemsize)
        self._settle_stack(stack)
        if self.device != "cpu":
            self._settle(_gpu_stack=extension().make_stack(spec, self.batch_first))
        layout = StateLayout(
            stack.state_shapes(),
            self._state_parts,
            None if isinstance(self.hidden_size, int) else self.num_layers,
            self._has_layer_axis,
            "the pair (h, c)" if self._has_cell_state else f"a tuple of {self._state_parts} arrays",
            self.dtype,
        )
        is_plain = isinstance(self.hidden_size, int) and self.device == "cpu" and not self._graphs
        self._settle(_state=layout, _takes_plain_calls=is_plain)

    @property
    def output_size(self) -> int:
        """The width of y: that of the top layer's output, doubled if bidirectional."""
        width: int = self._stack.output_width()
        return width

    @property
    def _graphs(self) -> GraphStack | None:
        return None

    def explain(self) -> str:
        """Describe how the engine runs the layer's inference, to show where the time goes.

        Work that does not depend on the state is hoisted out of the time loop, and done for many
        steps at once. The rest is repeated at each step. There, threads that share a row's columns
        wait for each other at each barrier. A product "from 3" reads 3 columns.

        Returns
        -------
        str
            Lines to print, for each direction of each layer.

        Examples
        --------
        >>> import rnnfast as rf
        >>> print(rf.RNN(3, 8).explain())
        Layer 0:
          Hoisted out of the time loop:
            product, 8 wide: weight_ih_l0 from 3
          In each step (products: 1, barriers: 1):
            barrier
            product, 8 wide: weight_hh_l0 from 8
            pointwise, 8 wide: tanh
        """
        titles = []
        for level in range(self.num_layers):
            titles.append(f"Layer {level}")
            if self.bidirectional:
                titles.append(f"Layer {level}, reverse")
            if level and self.skip:
                titles.append(f"Layer {level}, skip connection")
        return explanation(self._stack.programs(), titles, self._engine_labels())

    def to(self, device: str) -> Self:
        """Return a layer with the same arguments and weights that runs on another device.

        Parameters
        ----------
        device : str
            "cpu", "cuda" or one such as "cuda:1".

        Returns
        -------
        layer
            A new layer of the same class. This one is unchanged.

        Examples
        --------
        >>> import rnnfast as rf
        >>> rf.GRU(3, 8, seed=0).to("cpu")
        GRU(3, 8)
        """
        moved = self._from_config(self._config() | {"device": device})
        moved._replace(self._parameters())
        return moved

    def _start_states(self, rows: int) -> list[Array]:
        if self._starts is not None:
            return [start.repeat(rows, 1) for start in self._starts]
        return [np.zeros((slots, rows, width), self.dtype) for slots, width in self._state.shapes]

    def _recurrent_matrices(self) -> set[str]:
        """Return the names of the weights that `weight_dropout` acts on."""
        return {name for name in self._shapes() if name.startswith("weight_hh")}

    def _engine_arrays(self, arrays: dict[str, Array]) -> list[Array]:
        """Return the arrays that the engine reads for these weights."""
        return list(arrays.values())

    def _engine_flags(self, names: set[str]) -> list[bool]:
        """Return whether each of `_engine_arrays` depends on any of these weights."""
        return [name in names for name in self._shapes()]

    def _engine_labels(self) -> list[str]:
        """Return a name for each of `_engine_arrays`."""
        return list(self._shapes())

    def _named_gradients(
        self, arrays: dict[str, Array], gradients: list[Array], library: Library
    ) -> dict[str, Array]:
        """Return the gradients of these weights, from those of their `_engine_arrays`."""
        return dict(zip(arrays, gradients, strict=True))

    def _initial(self, rng: np.random.Generator) -> dict[str, Array]:
        return initial_weights(self._shapes(), self._widths, self.init == "orthogonal", rng)

    def _bind(self, arrays: dict[str, Array]) -> Any:
        if self.device == "cpu":
            return self._stack.bind(self._engine_arrays(arrays))
        return GpuWeights(self._gpu_stack, str(self.device), self._engine_arrays(arrays))

    def _twin(self, arrays: dict[str, Array]) -> Self:
        """Return a layer that shares this one's plans and owns `arrays`, which nobody may write."""
        layer = object.__new__(type(self))
        vars(layer).update(vars(self))
        layer._replace(arrays)
        return layer

    def _borrowing(self, arrays: dict[str, Array]) -> Self:
        """Return a layer for inference on the CPU that reads `arrays` in place.

        They may be written between calls, unless the step computes anything from its weights alone.
        """
        layer = object.__new__(type(self))
        bound = self._stack.borrow(self._engine_arrays(arrays))
        vars(layer).update(vars(self), _version=Version(arrays, bound))
        return layer
