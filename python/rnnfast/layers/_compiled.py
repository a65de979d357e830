"""Builds a recurrent layer from its arguments: the engine's plans, state layout and weights."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np

from rnnfast import _core
from rnnfast._base.module import EngineLayer
from rnnfast._base.types import Array
from rnnfast._gpu.extension import extension
from rnnfast._gpu.weights import GpuWeights
from rnnfast.layers._initial import initial_weights
from rnnfast.layers._options import Options
from rnnfast.layers._state import StateLayout


class CompiledLayer(Options, EngineLayer):
    """What calls and streams need of a layer. `Recurrent` adds the methods that run it."""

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
        list_length = None if isinstance(self.hidden_size, int) else self.num_layers
        self._settle(_state=StateLayout(stack.state_shapes(), list_length, self.dtype))

    @property
    def output_size(self) -> int:
        """The width of y: the top layer's hidden size or `proj_size`, doubled if bidirectional."""
        width: int = getattr(self, "proj_size", 0) or self._widths[-1]
        return width * (2 if self.bidirectional else 1)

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

    def _zero_states(self, rows: int) -> list[Array]:
        return [np.zeros((slots, rows, width), self.dtype) for slots, width in self._state.shapes]

    def _initial(self, rng: np.random.Generator) -> dict[str, Array]:
        return initial_weights(self._shapes(), self._widths, self.init == "orthogonal", rng)

    def _bind(self, arrays: dict[str, Array]) -> Any:
        if self.device == "cpu":
            return super()._bind(arrays)
        return GpuWeights(self._gpu_stack, str(self.device), list(arrays.values()))

    def _twin(self, arrays: dict[str, Array]) -> Self:
        """Return a layer that shares this one's plans and owns `arrays`, which nobody may write."""
        layer = object.__new__(type(self))
        vars(layer).update(vars(self))
        layer._replace(arrays)
        return layer
