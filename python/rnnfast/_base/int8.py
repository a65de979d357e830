"""Quantises weight matrices to int8: each row is a scale times integers from -127 to 127."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import numpy as np

from rnnfast._base.chunks import chunks
from rnnfast._base.types import Array

SCALES = ".scales"  # In a file, the scales of the matrix NAME are NAME.scales.
NO_GRADIENTS = (
    "precision int8 has no gradients: train in float32 or bfloat16, then convert the model with "
    "rnnfast.with_precision"
)
# A scale keeps 17 significant bits, so that 127 times it is exact in float32. Quantising a row that
# is already quantised then finds the same scale, and saving and loading change nothing.
_SCALE_BITS = np.uint32(0xFFFFFF80)
_CHUNK_ELEMENTS = 2**18


def _quantise(weight: Array) -> tuple[Array, Array]:
    levels, scales = np.empty(weight.shape, np.int8), np.empty(len(weight), np.float32)
    for rows in chunks(len(weight), weight.shape[1], _CHUNK_ELEMENTS):
        levels[rows], scales[rows] = _quantise_rows(weight[rows])
    return levels, scales


def _quantise_rows(weight: Array) -> tuple[Array, Array]:
    with np.errstate(all="ignore"):
        scales = np.abs(weight).max(1) / np.float32(127)
        scales = (scales.view(np.uint32) & _SCALE_BITS).view(np.float32)
        scales[scales < np.finfo(np.float32).tiny] = 0  # The kernels flush subnormals to zero.
        levels = np.nan_to_num(np.rint(weight / scales[:, None]), posinf=0, neginf=0)
    return levels.astype(np.int8), scales


def _dequantise(levels: Array, scales: Array) -> Array:
    with np.errstate(all="ignore"):
        weight: Array = levels * scales[:, None]
    return weight


def rounded(weight: Array) -> Array:
    """Return the float32 matrix that quantising `weight` leaves, which may be `weight` itself."""
    levels, scales = _quantise(weight)
    is_rounded = all(
        _dequantise(levels[rows], scales[rows]).tobytes() == weight[rows].tobytes()
        for rows in chunks(len(weight), weight.shape[1], _CHUNK_ELEMENTS)
    )
    return weight if is_rounded else _dequantise(levels, scales)


def for_file(weights: Mapping[str, Array], names: Collection[str]) -> dict[str, Array]:
    """Return the tensors to save: the weights, with the named ones as integers and scales."""
    tensors = dict(weights)
    for name in names:
        tensors[name], tensors[name + SCALES] = _quantise(weights[name])
    return tensors


def from_file(tensors: Mapping[str, Array], names: Collection[str]) -> dict[str, Array]:
    """Undo `for_file`."""
    weights = dict(tensors)
    for name in names:
        levels, scales = weights[name], weights.pop(name + SCALES)
        if levels.dtype != np.int8 or levels.ndim != 2 or scales.shape != levels.shape[:1]:
            raise ValueError(f"{name} is not a matrix of int8 with a scale for each row")
        weights[name] = _dequantise(levels, scales)
    return weights
