"""A recurrent layer's first weights."""

from __future__ import annotations

import re

import numpy as np

from rnnfast._base.module import Shapes
from rnnfast._base.types import Array

_SKIP_TRANSFORM_BIAS = -1.0


def layer_of(name: str) -> int:
    return int(re.findall(r"_l(\d+)", name)[0])


def _orthogonal(rng: np.random.Generator, rows: int, columns: int) -> Array:
    q, r = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
    q *= np.sign(np.diag(r))  # QR's own signs would bias the draw
    return q if rows >= columns else np.ascontiguousarray(q.T)


def initial_weights(
    shapes: Shapes, widths: list[int], orthogonal: bool, rng: np.random.Generator
) -> dict[str, Array]:
    """U(±1/√hidden) as in torch; with `orthogonal`, each gate's recurrent block is orthogonal."""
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
            # A fourth gate takes all the rows left: a projected ResidualLSTM's has proj_size.
            blocks = np.diff([*range(0, rows, width)[:4], rows])
            weights[name] = np.vstack([_orthogonal(rng, block, columns) for block in blocks])
        else:
            weights[name] = rng.uniform(-(width**-0.5), width**-0.5, shape)
    return weights
