"""What the reference reads from a layer. The reference imports nothing of the layers themselves."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from rnnfast._base.types import Array, Seed, StateT
from rnnfast._graph.stack import GraphStack


# The frozen dataclass tells type checkers that the attributes are read-only, as a layer's are.
@dataclass(frozen=True, match_args=False)
class RecurrentLayer(Protocol[StateT]):
    """Any recurrent layer. Each cell's step also reads that cell's own arguments."""

    input_size: Any
    hidden_size: int | Sequence[int]
    num_layers: int
    batch_first: bool
    weight_dropout: float
    dtype: np.dtype[Any]
    precision: str | None
    _cell: ClassVar[str]
    _has_cell_state: ClassVar[bool]
    _has_layer_axis: ClassVar[bool]
    _state_parts: int | None

    @property
    def _graphs(self) -> GraphStack | None:
        """The steps of a cell that is traced, or None for a built-in one."""

    def initial_state(self, batch_size: int) -> StateT:
        """Return the state that a call starts from by default."""

    def _recurrent_matrices(self) -> set[str]:
        """Return the names of the weights that `weight_dropout` acts on."""

    def _parameters(self) -> dict[str, Array]:
        """Return the weights, which must not be written."""

    def _mask_seed(self, training: bool, rng: Seed) -> int | None:
        """Draw the seed of a call's masks, or return None if it has none."""

    def _validate(
        self, x: Any, state: Any, lengths: Any, resets: Any, checkpoint_every: int | None
    ) -> Callable[[Any, Any, list[tuple[int, ...]]], object]:
        """Raise for a bad call. Return a like check of `backward`'s (dy, dstate, shapes of y)."""
