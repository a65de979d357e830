"""The windows of a convolution or a pooling over a frame, for traced and for real arrays."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rnnfast._tracer._errors import Untraceable
from rnnfast._tracer._traced import Traced

_MAX_ELEMENTS = 2**24


def _require_traceable(x: Any, elements: int) -> None:
    if isinstance(x, Traced) and elements > _MAX_ELEMENTS:
        raise Untraceable(
            f"its windows have {elements:,} elements, and the limit is {_MAX_ELEMENTS:,}. Use a "
            "shorter frame, or apply it outside the layer"
        )


def windows(
    x: Any,
    kernel: Sequence[int],
    strides: Sequence[int],
    padding: Sequence[Sequence[int]],
    dilations: Sequence[int],
    fill: float = 0,
) -> Any:
    """Take (N, channels, *frame), and return (N, *positions, taps, channels)."""
    lengths = [length + sum(pair) for length, pair in zip(x.shape[2:], padding, strict=True)]
    axes = list(zip(lengths, kernel, strides, dilations, strict=True))
    counts = [(length - (taps - 1) * gap - 1) // stride + 1 for length, taps, stride, gap in axes]
    if min(counts) < 1:
        raise ValueError(f"a kernel of {tuple(kernel)} is larger than a frame of {tuple(lengths)}")
    _require_traceable(x, x.shape[1] * max(math.prod(lengths), math.prod([*counts, *kernel])))
    x = np.pad(np.moveaxis(x, 1, -1), [(0, 0), *padding, (0, 0)], constant_values=fill)
    grids = np.indices([*counts, *kernel], sparse=True)
    keys = [
        grids[axis] * stride + grids[len(axes) + axis] * gap
        for axis, (_, _, stride, gap) in enumerate(axes)
    ]
    return x[(slice(None), *keys)].reshape(len(x), *counts, -1, x.shape[-1])


def overlap_added(
    parts: Any, strides: Sequence[int], cuts: Sequence[Sequence[int]], dilations: Sequence[int]
) -> Any:
    """Sum windows (N, *positions, *kernel, channels) to (N, *frame, channels), with cut ends."""
    for axis, (stride, (before, after), gap) in enumerate(
        zip(strides, cuts, dilations, strict=True), 1
    ):
        # The taps of the earlier axes are gone, so this axis's now follow the positions.
        parts = np.moveaxis(parts, (axis, len(strides) + 1), (1, 2))
        rows, count, taps, *rest = parts.shape
        length = (count - 1) * stride + (taps - 1) * gap + 1 - before - after
        if length < 1:
            raise ValueError("the padding leaves nothing of the output")
        _require_traceable(parts, length * taps * math.prod(rest))
        position, remainder = np.divmod(
            np.arange(length)[:, None] + before - np.arange(taps) * gap, stride
        )
        is_hit = (remainder == 0) & (position >= 0) & (position < count)
        # Each line lists the windows' elements that land on one output, and then a zero.
        table = np.sort(np.where(is_hit, position * taps + np.arange(taps), count * taps), 1)
        flat = parts.reshape(rows, count * taps, *rest)
        padded = np.pad(flat, [(0, 0), (0, 1), *[(0, 0)] * len(rest)])
        terms = [padded[:, column] for column in table.T[: max(is_hit.sum(1).max(), 1)]]
        parts = np.moveaxis(sum(terms[1:], terms[0]), 1, axis)
    return parts
