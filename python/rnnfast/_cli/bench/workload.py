"""Describes what every contender computes: a layer, its random data and its FLOP count."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from rnnfast import _core
from rnnfast._base.types import Array
from rnnfast.layers import Recurrent

_RESET_CHANCE = 0.05


def flatten(value: Any) -> list[Any]:
    """Return the arrays of a state or an output, however they are nested."""
    if isinstance(value, tuple | list):
        return [array for part in value for array in flatten(part)]
    return [value]


def named_tensors(y: Any, state: Any, dx: Any = None, params: Any = None) -> dict[str, Array]:
    """Name each array of a call's results, so that two contenders' can be compared."""
    tensors = {f"y[{index}]": array for index, array in enumerate(flatten(y))}
    tensors |= {f"state[{index}]": array for index, array in enumerate(flatten(state))}
    if params is not None:
        tensors |= {
            f"the gradient of {name}": array for name, array in ({"x": dx} | params).items()
        }
    return tensors


def require_memory(layer: Recurrent, steps: int, rows: int, *, training: bool) -> None:
    """Refuse sizes beyond the memory, where overcommit would get the process killed later."""
    # Rough counts: each contender has the weights, a packed copy and their gradients, and the
    # reference records about twenty values for each unit.
    units = sum(layer._widths) * (20 * getattr(layer, "depth", 1) if training else 8)
    values = layer.num_parameters * (10 if training else 6)
    values += steps * rows * (units + 6 * layer.input_size)
    needed = values * layer.dtype.itemsize
    limit = _core.memory_limit("")
    if needed > limit:
        raise MemoryError(
            f"these sizes need about {needed / 1e9:,.0f} GB, of {limit / 1e9:,.0f} GB in all"
        )


class Workload:
    """One call of a layer, on random data. With `ragged`, the lengths are uniform from T/4 to T."""

    def __init__(
        self,
        layer: Recurrent,
        steps: int,
        rows: int,
        *,
        training: bool,
        ragged: bool = False,
        resets: bool = False,
        return_cells: bool = False,
    ) -> None:
        rng = np.random.default_rng(0)
        axes = (rows, steps) if layer.batch_first else (steps, rows)

        def normal(*shape: int) -> Array:
            return rng.standard_normal(shape, layer.dtype)

        self.layer, self.steps, self.rows, self.training = layer, steps, rows, training
        self.x = normal(*axes, layer.input_size)
        # From a zero state, a one-step call could skip its recurrent product.
        self.state = layer._state.nest(
            [normal(slots, rows, width) / 2 for slots, width in layer._state.shapes]
        )
        if layer._graphs:  # Not every state is valid: an sLSTM divides by one of its own.
            self.state = layer(self.x[:, :4] if layer.batch_first else self.x[:4])[1]
        self.lengths = rng.integers(max(steps // 4, 1), steps + 1, rows) if ragged else None
        self.resets = rng.random(axes) < _RESET_CHANCE if resets else None
        self.return_cells = return_cells
        self.dy: Any = normal(*axes, layer.output_size) if training else None
        if training and return_cells:
            self.dy = self.dy, normal(*axes, layer._widths[-1] * (1 + layer.bidirectional))

    @property
    def flops(self) -> int:
        """The matrix products' FLOP count, which leaves out padding and pointwise operations.

        Each entry of a weight matrix is one multiply and one add for each step of each row.
        Training adds two such products: the operand's gradient and the weight's.
        """
        entries: int = sum(
            columns * depth
            for hoisted, step, _ in self.layer._stack.programs()
            for phase in hoisted + step
            for kind, columns, factors in phase
            if kind == "product"
            for _, depth in factors
        )
        frames = self.steps * self.rows if self.lengths is None else int(self.lengths.sum())
        return 2 * entries * frames * (3 if self.training else 1)

    @property
    def features(self) -> set[str]:
        """The options and call arguments in use, which a contender must support to take part."""
        config = self.layer._config()
        used = {
            field.name: config[field.name] != field.default
            for field in dataclasses.fields(self.layer)
            if field.name not in ("input_size", "hidden_size", "num_layers", "seed")
        } | {
            "widths": not isinstance(self.layer.hidden_size, int),
            "lengths": self.lengths is not None,
            "resets": self.resets is not None,
            "return_cells": self.return_cells,
        }
        return {name for name, is_used in used.items() if is_used}
