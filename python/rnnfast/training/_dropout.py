"""Dropout between the layers of a model."""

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
    """Zero elements at random, and scale the others to keep the expected value.

    With a mask whose elements are 0 with probability `rate`, and otherwise 1::

        y = x * mask / (1 - rate)

    It always drops, so call it only in training.

    Parameters
    ----------
    x : array of any shape
        The input. float32 stays float32, and any other type becomes float64.
    rate : float
        The probability that an element is zeroed, from 0 to 1.
    rng : numpy.random.Generator, int or None, default None
        The mask's source. A seed gives the same mask at every call, so train with a generator.
        None takes fresh entropy.
    shared_axes : sequence of int, default ()
        The axes along which the mask is constant. ``(0,)`` keeps one mask for all the steps of a
        (T, N, width) sequence, which is variational dropout.

    Returns
    -------
    y : ndarray, shaped as x
        The output.
    backward : callable
        ``backward(dy)`` applies the same mask to y's gradient, and returns that of x.

    Examples
    --------
    >>> import numpy as np
    >>> from rnnfast.training import dropout
    >>> y, backward = dropout(np.ones((5, 100)), 0.5, np.random.default_rng(0), shared_axes=(0,))
    >>> np.unique(y).tolist(), bool((y == y[0]).all())
    ([0.0, 2.0], True)
    >>> bool((backward(np.ones((5, 100))) == y).all())
    True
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
