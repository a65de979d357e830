"""The hidden layer: distances to dense or sparse centres, and Gaussians of them."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from rnnfast import _core
from rnnfast._checks import Array
from rnnfast.cluster._kernel import rbf_kernel
from rnnfast.cluster._points import Points, common_dtype, is_sparse


def _squared_lengths(X: Any) -> Array:
    return np.asarray(sparse.csr_array((X.data**2, X.indices, X.indptr), X.shape).sum(axis=1))


def distances(X: Any, centres: Any) -> Array:
    dtype = common_dtype(X, centres)
    if centres.shape[0] == 0:
        return np.empty((X.shape[0], 0), dtype)
    if not is_sparse(centres):
        points = Points.of(X, dtype)
        return _core.pairwise(points, points.matching("centers", centres), None)
    # The kernel would need these centres dense. In float64, little is lost to cancellation.
    X, centres = sparse.csr_array(X, dtype=np.float64), sparse.csr_array(centres, dtype=np.float64)
    squares = (X @ centres.T).toarray()
    squares *= -2
    squares += _squared_lengths(X)[:, None]
    squares += _squared_lengths(centres)
    return np.asarray(np.sqrt(squares.clip(0, out=squares), out=squares), dtype)


def gaussians(lengths: Array, widths: Array) -> Array:
    limits = np.finfo(lengths.dtype)
    with np.errstate(over="ignore"):
        exponents = np.square(lengths / widths.clip(limits.tiny, limits.max).astype(lengths.dtype))
    exponents *= -0.5
    # Smaller values would add nothing, and their subnormal products are slow.
    return np.asarray(np.exp(exponents.clip(-40, out=exponents), out=exponents))


def activations(X: Any, centres: Any, widths: Array) -> Array:
    if is_sparse(centres) or len(centres) == 0:
        return gaussians(distances(X, centres), widths)
    return rbf_kernel(X, centres, widths)
