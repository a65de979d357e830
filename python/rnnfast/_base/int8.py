"""Weight matrices on int8's grid: each row is a scale times integers from -127 to 127."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import numpy as np

from rnnfast._base.types import Array

SCALES = ".scales"  # ends the name of a matrix's scales in a file
NO_GRADIENTS = (
    "precision int8 has no gradients: train in float32 or bfloat16, then convert the model with "
    "rnnfast.with_precision"
)
# With 17 bits in a scale, 127 times it is exact. So a row on the grid gives its scale back.
_SCALE_BITS = np.uint32(0xFFFFFF80)


def _split(weight: Array) -> tuple[Array, Array]:
    with np.errstate(all="ignore"):
        scales = np.abs(weight).max(1) / np.float32(127)
        scales = (scales.view(np.uint32) & _SCALE_BITS).view(np.float32)
        scales[scales < np.finfo(np.float32).tiny] = 0  # as the kernels read it
        levels = np.nan_to_num(np.rint(weight / scales[:, None]), posinf=0, neginf=0)
    return levels.astype(np.int8), scales


def _joined(levels: Array, scales: Array) -> Array:
    with np.errstate(all="ignore"):
        weight: Array = levels * scales[:, None]
    return weight


def rounded(weight: Array) -> Array:
    return _joined(*_split(weight))


def for_file(weights: Mapping[str, Array], names: Collection[str]) -> dict[str, Array]:
    """The weights, with the named ones as integers and scales."""
    tensors = dict(weights)
    for name in names:
        tensors[name], tensors[name + SCALES] = _split(weights[name])
    return tensors


def from_file(tensors: Mapping[str, Array], names: Collection[str]) -> dict[str, Array]:
    weights = dict(tensors)
    for name in names:
        levels, scales = weights[name], weights.pop(name + SCALES)
        if levels.dtype != np.int8 or levels.ndim != 2 or scales.shape != levels.shape[:1]:
            raise ValueError(f"{name} is not a matrix of int8 with a scale for each row")
        weights[name] = _joined(levels, scales)
    return weights
