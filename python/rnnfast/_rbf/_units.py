"""Computes the hidden layer: the distances to dense or sparse centres, and their Gaussians."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from rnnfast._base.types import Array
from rnnfast._rbf._matrices import dense
from rnnfast.cluster import common_dtype, is_sparse, points_on, rbf_kernel

# If more than this fraction of the centres use a column, the dense kernel handles it faster.
_DENSE_FRACTION = 1 / 16


def _squared_lengths(X: Any) -> Array:
    return np.asarray(sparse.csr_array((X.data**2, X.indices, X.indptr), X.shape).sum(axis=1))


def _distances_to_sparse(X: Any, centres: Any) -> Array:
    """Add up the squared distances over the rare columns (sparse) and the common ones (dense)."""
    is_common = (
        np.bincount(centres.indices, minlength=X.shape[1]) > _DENSE_FRACTION * centres.shape[0]
    )
    common, rare = np.flatnonzero(is_common), np.flatnonzero(~is_common)
    # |x|² - 2 x·c + |c|² is computed in float64, where it loses little to cancellation.
    rare_X, rare_centres = (rows[:, rare].astype(np.float64) for rows in (X, centres))
    squares = (rare_X @ rare_centres.T).toarray()
    squares *= -2
    squares += _squared_lengths(rare_X)[:, None]
    squares += _squared_lengths(rare_centres)
    squares.clip(0, out=squares)
    if len(common):
        squares += np.square(distances(X[:, common], centres[:, common].toarray()), dtype=float)
    return np.asarray(np.sqrt(squares, out=squares))


def distances(X: Any, centres: Any, device: str = "cpu") -> Array:
    dtype = common_dtype(X, centres)
    if centres.shape[0] == 0:
        return np.empty((X.shape[0], 0), dtype)
    if is_sparse(centres):
        return _distances_to_sparse(sparse.csr_array(X), centres).astype(dtype, copy=False)
    points = points_on(device, X, dtype)
    return np.asarray(points.pairwise(points.checked_centres("centers", centres), None))


def gaussians(to_centres: Array, widths: Array) -> Array:
    limits = np.finfo(to_centres.dtype)
    with np.errstate(over="ignore"):
        exponents = to_centres / widths.clip(limits.tiny, limits.max).astype(to_centres.dtype)
        np.square(exponents, out=exponents)
    exponents *= -0.5
    # Values below exp(-40) would add nothing to a score, and their subnormal products are slow.
    return np.asarray(np.exp(exponents.clip(-40, out=exponents), out=exponents))


def activations(X: Any, centres: Any, widths: Array, device: str) -> Array:
    if is_sparse(centres) or len(centres) == 0:
        return gaussians(distances(X, centres), widths)
    return rbf_kernel(X, centres, widths, device=device)


class Units(NamedTuple):
    """A hidden layer. With a metric, a unit's distance is the length of (x - centre) @ metric."""

    centres: Any
    widths: Array
    metric: Array | None = None

    def values(self, X: Any, device: str) -> Array:
        """Return each row's value in each unit."""
        return activations(*self._mapped(X), self.widths, device)

    def distances(self, X: Any, device: str) -> Array:
        return distances(*self._mapped(X), device)

    def _mapped(self, X: Any) -> tuple[Any, Any]:
        """Return the rows and the centres in the metric."""
        if self.metric is None:
            return X, self.centres
        # Data that is far from 0 would lose its differences in the product.
        origin = np.median(self.centres[:15], 0)
        metric = self.metric.astype(common_dtype(X, self.centres))
        return (dense(X) - origin) @ metric, (self.centres - origin) @ metric
