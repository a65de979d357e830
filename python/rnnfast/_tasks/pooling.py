"""Pools a layer's outputs over time, into one vector for each row."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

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
        is_real = (np.arange(len(y))[:, None] < lengths)[..., None]
        chosen = np.where(is_real, y, -np.inf).argmax(0)[None]
    else:
        chosen = np.tile(np.maximum(lengths - 1, 0)[:, None], (1, 1, shape[2]))
        if bidirectional:
            chosen[..., shape[2] // 2 :] = 0  # the reverse direction ends at step 0

    def backward(d: Array) -> Array:
        dy = np.zeros(shape, d.dtype)
        np.put_along_axis(dy, chosen, d[None], 0)
        return dy

    return np.take_along_axis(y, chosen, 0)[0], backward
