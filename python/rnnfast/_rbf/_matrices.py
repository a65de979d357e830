"""Checks and stacks dense or sparse matrices."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from rnnfast._base.checks import require_finite
from rnnfast._base.types import Array
from rnnfast.cluster import Points, is_sparse

_MAX_NARROW_COLUMNS = 512


def is_wide_and_sparse(X: Any) -> bool:
    """Whether X is sparse, and so wide that dense copies of its rows would waste memory."""
    return is_sparse(X) and X.shape[1] > _MAX_NARROW_COLUMNS


def dense(X: Any) -> Array:
    return np.asarray(X.toarray() if is_sparse(X) else X)


def stacked(parts: list[Any]) -> Any:
    return sparse.csr_array(sparse.vstack(parts)) if is_sparse(parts[0]) else np.vstack(parts)


def checked_csr(name: str, arrays: tuple[Any, Any, Any], shape: tuple[int, int]) -> Any:
    """Build a CSR array and validate it, because SciPy's products do not check the indices."""
    try:
        matrix = sparse.csr_array(arrays, shape)
        matrix.check_format()
    except ValueError as error:
        raise ValueError(f"{name} is not a valid CSR matrix: {error}") from error
    return matrix


def checked_rows(X: Any, spherical: bool) -> Any:
    """Return X as a finite array or canonical CSR array, with unit rows if `spherical`."""
    if is_sparse(X):
        X = checked_csr("X", (X.data, X.indices, X.indptr), X.shape)
    points = Points.of(X)
    require_finite("X", points.values, points.starts)
    values, starts, indices, _ = points.normalised() if spherical else points
    if starts is None:
        return values
    # With 64-bit starts SciPy would widen the indices too, and every product would read more.
    starts = starts.astype(np.int32) if len(values) < 2**31 else starts
    return sparse.csr_array((values, indices, starts), X.shape)
