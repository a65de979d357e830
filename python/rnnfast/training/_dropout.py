"""Dropout between the parts of a model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from rnnfast import _core
from rnnfast._base import checks
from rnnfast._base.types import Array, Seed

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def dropout(
    x: ArrayLike, rate: float, rng: Seed = None, *, shared_axes: Sequence[int] = ()
) -> tuple[Array, Callable[[ArrayLike], Array]]:
    """Zero each element with probability `rate`, and scale the rest by 1 / (1 - rate).

    Returns (y, backward), where `backward(dy)` is x's gradient. The mask is constant along
    `shared_axes`: (0,) keeps one mask for all the steps of a (T, N, width) sequence.
    """
    given = checks.floats("x", x)
    shape, dtype = given.shape, given.dtype
    rate = checks.rate("rate", rate)
    seed = checks.draw_seed(rng, "rng")
    mask_shape = list(shape)
    for axis in checks.sequence("shared_axes", shared_axes):
        mask_shape[checks.integer("shared_axes", axis, -len(shape), len(shape) - 1)] = 1

    def drop(array: Array) -> Array:
        rows = array.reshape(-1, array.shape[-1] if array.ndim > 1 else array.size)
        return _core.drop(rows, rate, seed, 0).reshape(array.shape)

    def apply(array: Array) -> Array:
        if rate == 0 or array.size == 0:
            return array
        if tuple(mask_shape) == shape:
            return drop(array)
        dropped: Array = array * drop(np.ones(mask_shape, dtype))
        return dropped

    def backward(dy: ArrayLike) -> Array:
        return apply(checks.require_shape("dy", checks.reals("dy", dy, dtype), shape))

    return apply(given), backward
