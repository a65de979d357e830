"""Converts between the layouts that users pass and the one that the reference computes in."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from rnnfast._base.checks import reals
from rnnfast._base.types import Array
from rnnfast.reference._protocol import RecurrentLayer
from rnnfast.reference._stack import StackState


@dataclass
class Layout:
    """The layout of one call's arguments, which the layer has already validated.

    Inside the reference, a sequence is (T, N, ...). A call that is not `batched` has N = 1.
    """

    layer: RecurrentLayer
    batched: bool

    def unpack_sequence(self, sequence: Array) -> Array:
        if not self.batched:
            return sequence[:, None]
        return sequence.swapaxes(0, 1) if self.layer.batch_first else sequence

    def pack_sequence(self, sequence: Array) -> Array:
        if not self.batched:
            return sequence[:, 0]
        return sequence.swapaxes(0, 1) if self.layer.batch_first else sequence

    def unpack_state(self, state: Any, rows: int) -> StackState:
        """Split a state, or the default one for None, into its layers and directions."""
        layer = self.layer
        if state is None:
            state = layer.initial_state(rows)
        parts = []
        for part in state if layer._state_parts else [state]:
            if not layer._has_layer_axis:
                levels = [reals("state", part, layer.dtype)[None]]
            elif isinstance(layer.hidden_size, int):
                levels = np.split(reals("state", part, layer.dtype), layer.num_layers)
            else:
                levels = [reals("state", level, layer.dtype) for level in part]
            parts.append([level if level.ndim == 3 else level[:, None] for level in levels])
        # `parts` is indexed by [part][layer][direction], so the part's index moves to the end.
        return [
            [list(direction) for direction in zip(*level, strict=True)]
            for level in zip(*parts, strict=True)
        ]

    def pack_state(self, state: StackState) -> Any:
        parts: list[Any] = []
        for part in range(len(state[0][0])):
            levels = [np.stack([direction[part] for direction in level]) for level in state]
            if not self.batched:
                levels = [level[:, 0] for level in levels]
            if not self.layer._has_layer_axis:
                parts.append(levels[0][0])
            elif isinstance(self.layer.hidden_size, int):
                parts.append(np.concatenate(levels))
            else:
                parts.append(levels)
        return tuple(parts) if self.layer._state_parts else parts[0]
