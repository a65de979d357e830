"""Chooses the directions on which the CPU rules out centres, if that is quicker than its bounds.

csrc/cpu/cluster/projected_search.h has the method. The choice never changes a label, so it may
depend on the order of the rows and on BLAS's rounding.
"""

from __future__ import annotations

import numpy as np

from rnnfast._base.types import Array
from rnnfast.cluster._points import Points

_RANKS = (15, 31, 47, 63, 95, 127)  # With the remainder's length, each is whole cache lines.
_MIN_COLUMNS, _MIN_CENTRES = 96, 128
_MIN_WORK = 2**31  # Below these multiply-adds in a step, choosing costs more than it could save.
_PROBED_ROWS = 128
_MAX_PROBED_CENTRES = 1024
# Measuring one distance by itself costs as much as this many in a GEMM.
_LONE_DISTANCE_COST = 8
# The bounds of the usual search skip about half of a long run's work.
_MAX_SHARE = 0.35


def basis_for(points: Points, centres: Array) -> Array | None:
    """Return orthonormal rows that hold most of the centres' variance, or None if none pay."""
    count, columns = centres.shape
    is_large = columns >= _MIN_COLUMNS and count >= _MIN_CENTRES
    if points.starts is not None or not is_large or points.rows * centres.size < _MIN_WORK:
        return None
    probed = np.linspace(0, points.rows - 1, _PROBED_ROWS + 1, dtype=int)[1:]
    x = points.dense_rows(probed).astype(float)
    c = centres[:: -(-count // _MAX_PROBED_CENTRES)].astype(float)
    origin = np.median(c[:15], 0)
    with np.errstate(all="ignore"):
        scale = abs(c - origin).max()
        x, c = (x - origin) / scale, (c - origin) / scale
    if not (np.isfinite(c).all() and abs(x).max() < 1e100):
        return None

    if _effective_rank(c[:: -(-len(c) // _PROBED_ROWS)]) > _MAX_SHARE * columns:
        return None
    ranks = [rank for rank in _RANKS if rank < _MAX_SHARE * columns]
    directions = _leading_directions(c, ranks[-1])
    # The second nearest stands in for the nearest, as a first centre may be the row itself.
    reach = np.partition(_squared_distances(x, c), 1, axis=1)[:, 1:2]
    shares = {}
    for rank in ranks:
        bounds = _squared_distances(*(_projected(rows, directions[:rank]) for rows in (x, c)))
        shares[rank] = (rank + 1) / columns + _LONE_DISTANCE_COST * (bounds <= reach).mean()
    best = min(shares, key=shares.__getitem__)
    return directions[:best].astype(centres.dtype, order="C") if shares[best] < _MAX_SHARE else None


def _effective_rank(rows: Array) -> float:
    """Estimate how many directions the rows use, as one over their mean squared cosine.

    It calls no BLAS, whose threads would go on spinning on the cores that the kernels need.
    """
    unit = Points.of(rows - np.median(rows, 0)).normalised()
    cosines = 1 - np.square(unit.pairwise(unit.values, None)) / 2
    return float(1 / (np.square(cosines[np.triu_indices(len(rows), 1)]).mean() + 1e-12))


def _leading_directions(rows: Array, count: int) -> Array:
    """Return the leading right singular vectors, nearly, by one round of subspace iteration."""
    start = rows[np.linspace(0, len(rows) - 1, count, dtype=int)]
    span = np.linalg.qr(rows.T @ (rows @ start.T))[0]
    reduced = rows @ span
    directions: Array = (span @ np.linalg.eigh(reduced.T @ reduced)[1][:, ::-1]).T
    return directions


def _projected(rows: Array, basis: Array) -> Array:
    along = rows @ basis.T
    left_out = np.maximum(np.square(rows).sum(1) - np.square(along).sum(1), 0)
    return np.column_stack([along, np.sqrt(left_out)])


def _squared_distances(a: Array, b: Array) -> Array:
    squared: Array = np.square(a).sum(1)[:, None] - 2 * a @ b.T + np.square(b).sum(1)
    return squared
