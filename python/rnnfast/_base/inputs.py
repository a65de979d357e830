"""Sizes that are one width or several, and the joining of a layer's several inputs into one."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from rnnfast._base import checks

Sizes: TypeAlias = int | tuple[int, ...]
_MAX_PARTS = 1024


def widths_in(sizes: Sizes) -> tuple[int, ...]:
    return (sizes,) if isinstance(sizes, int) else sizes


def checked_sizes(name: str, sizes: object) -> Sizes:
    if not isinstance(sizes, tuple | list):
        return checks.integer(name, sizes, 1, checks.MAX_WIDTH)
    if any(isinstance(size, tuple | list) for size in sizes):
        raise TypeError(
            f"{name} must be a width or a flat tuple of widths: a step takes vectors, so cells "
            "with a matrix for their state, such as mLSTM and Mamba, are not supported"
        )
    checks.integer(f"the length of {name}", len(sizes), 1, _MAX_PARTS)
    return tuple(checks.integer(name, size, 1, checks.MAX_WIDTH) for size in sizes)


class JoinedInputs:
    """A tuple of inputs, side by side in `array`.

    A part with one axis fewer than the others has no time axis, and is the same at every step.
    `reals` and `module` are those of the library that the arrays come from.
    """

    def __init__(
        self,
        name: str,
        given: Any,
        widths: tuple[int, ...],
        batch_first: bool,
        dtype: np.dtype[Any],
        reals: Callable[..., Any] = checks.reals,
        module: Any = np,
    ) -> None:
        wanted = f"{name} must be a tuple of {len(widths)} arrays, as input_size is {widths}"
        if not isinstance(given, tuple | list):
            raise TypeError(f"{wanted}, got {type(given).__name__}")
        if len(given) != len(widths):
            raise ValueError(f"{wanted}, got {len(given)} items")
        parts = [reals(f"{name}[{index}]", part, dtype) for index, part in enumerate(given)]
        leading = max((tuple(part.shape[:-1]) for part in parts), key=len)
        self._widths = widths
        self._time_axis = axis = 1 if batch_first and len(leading) == 2 else 0
        self._is_constant = [part.ndim == len(leading) > 0 for part in parts]
        spread = []
        for index, (part, width) in enumerate(zip(parts, widths, strict=True)):
            shape = (*leading, width)
            if self._is_constant[index]:
                checks.require_shape(f"{name}[{index}]", part, shape[:axis] + shape[axis + 1 :])
                part = module.broadcast_to(part[:, None] if axis else part, shape)
            spread.append(checks.require_shape(f"{name}[{index}]", part, shape))
        self.array = module.concatenate(spread, -1)

    def split(self, gradient: Any) -> tuple[Any, ...]:
        """Return the gradient of each part, from that of `array`."""
        ends = itertools.pairwise(itertools.accumulate(self._widths, initial=0))
        parts = [gradient[..., start:end] for start, end in ends]
        return tuple(
            part.sum(self._time_axis) if is_constant else part
            for part, is_constant in zip(parts, self._is_constant, strict=True)
        )
