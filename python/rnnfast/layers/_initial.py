"""Draws a recurrent layer's initial weights."""

from __future__ import annotations

import re

import numpy as np

from rnnfast._base.module import Shapes
from rnnfast._base.types import Array

_SKIP_TRANSFORM_BIAS = -1.0


def layer_of(name: str) -> int:
    """Return the index of the layer that a weight belongs to: 2 for "weight_ih_l2_reverse"."""
    return int(re.findall(r"_l(\d+)", name)[0])


def _orthogonal(rng: np.random.Generator, rows: int, columns: int) -> Array:
    q, r = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
    q *= np.sign(np.diag(r))  # Without this, QR's sign convention would bias the draw.
    return q if rows >= columns else np.ascontiguousarray(q.T)


def initial_weights(
    shapes: Shapes, widths: list[int], orthogonal: bool, rng: np.random.Generator
) -> dict[str, Array]:
    """Draw from U(±1/√hidden), as torch does. `orthogonal` applies to each gate of `weight_hh`."""
    weights = {}
    for name, shape in shapes.items():
        width = widths[layer_of(name)]
        if name.startswith("gain_"):
            weights[name] = np.ones(shape)
        elif name.startswith("bias_c_"):
            weights[name] = np.zeros(shape)
        elif name.startswith("bias_transform"):
            weights[name] = np.full(shape, _SKIP_TRANSFORM_BIAS)
        elif orthogonal and name.startswith("weight_hh"):
            rows, columns = shape
            # The fourth gate takes the remaining rows, as a ResidualLSTM's has `proj_size` of them.
            blocks = np.diff([*range(0, rows, width)[:4], rows])
            weights[name] = np.vstack([_orthogonal(rng, block, columns) for block in blocks])
        else:
            weights[name] = rng.uniform(-(width**-0.5), width**-0.5, shape)
    return weights
