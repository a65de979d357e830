"""Pools a layer's outputs over time, into one vector for each row."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from rnnfast import _core
from rnnfast._base.checks import integers, reals
from rnnfast._base.types import Array

POOLINGS = ("mean", "max", "last")


def pool(
    kind: str, y: Array, lengths: Array, bidirectional: bool
) -> tuple[Array, Callable[[Array], Array]]:
    """Return the pooled (N, width) outputs, and a function from their gradient to that of y.

    y is (T, N, width), with zeros past each row's length. An empty row pools to zeros.
    """
    shape = y.shape
    if kind == "mean":
        share = (1 / np.maximum(lengths, 1)).astype(y.dtype)[:, None]
        # The padding gets a gradient too, which is harmless because the layer ignores it.
        return y.sum(0) * share, lambda d: np.broadcast_to(d * share, shape)

    if kind == "max":
        pooled, chosen = _core.max_pool(reals("y", y, y.dtype), integers("lengths", lengths))
    else:
        chosen = np.tile(np.maximum(integers("lengths", lengths) - 1, 0)[:, None], shape[2])
        if bidirectional:
            chosen[:, shape[2] // 2 :] = 0  # the reverse direction ends at step 0
        pooled = np.take_along_axis(y, chosen[None], 0)[0]
    return pooled, lambda d: _core.unpool(reals("d", d, d.dtype), chosen.ravel(), shape[0])
