"""Draws the regularisers' masks, from the engine's hash of (seed, stream, step, row, unit)."""

import enum

import numpy as np

from rnnfast._base.types import Array

_BITS = 24
# `weight_dropout` masks the k-th weight of the state dict with the stream of this number plus k.
FIRST_WEIGHT_STREAM = 2**32


class MaskStream(enum.IntEnum):
    """The uses of masks. Each has an independent random stream in each layer and direction."""

    BETWEEN = 0
    INPUT = 1
    RECURRENT = 2
    ZONE_H = 3
    ZONE_C = 4
    HIGHWAY = 5

    def of(self, layer: int, direction: int = 0) -> int:
        """Return the number of this stream in a layer and direction."""
        return (layer * 2 + direction) * 8 + self


def _fold_in(key: Array, part: Array | int) -> Array:
    z = key + (np.atleast_1d(part).astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    mixed: Array = z ^ (z >> np.uint64(31))
    return mixed


def kept(rate: float, seed: int, stream: int, steps: Array | int, rows: Array, width: int) -> Array:
    """Return `width` booleans for each step and batch row, each false with probability `rate`."""
    key = _fold_in(_fold_in(_fold_in(np.array([seed], np.uint64), stream), steps), rows)[..., None]
    z = key.astype(np.uint32) + np.arange(width, dtype=np.uint32) * np.uint32(0x9E3779B9)
    z = ((z ^ (z >> 16)) * np.uint32(0x7FEB352D)) ^ (key >> np.uint64(32)).astype(np.uint32)
    z = (z ^ (z >> 15)) * np.uint32(0x846CA68B)
    result: Array = z >> (32 - _BITS) >= int(rate * 2**_BITS)
    return result


def dropout_scale(rate: float) -> float:
    return 1 / (1 - rate) if rate < 1 else 0.0
