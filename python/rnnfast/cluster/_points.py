"""Holds a dense or sparse matrix in the form that the kernels read, without importing SciPy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rnnfast import _core
from rnnfast._base import checks
from rnnfast._base.types import Array

# The kernels widen dense rows of these types to float64 as they read them.
COMPACT_DTYPES = (np.dtype(np.uint8), np.dtype(np.float16))


def is_sparse(matrix: Any) -> bool:
    return hasattr(matrix, "tocsr")


def common_dtype(*matrices: Any) -> np.dtype[Any]:
    """Return float32 if every matrix is NumPy's or torch's float32, and otherwise float64."""
    arrays = (m if hasattr(m, "dtype") or isinstance(m, list) else np.asarray(m) for m in matrices)
    single = all(str(getattr(array, "dtype", "")).endswith("float32") for array in arrays)
    return np.dtype(np.float32 if single else np.float64)


def require_matrix(name: str, shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or shape[1] == 0:
        raise ValueError(f"{name} has shape {shape}, but must be (rows, at least one column)")


def dense_matrix(name: str, matrix: Any, dtype: np.dtype[Any]) -> Array:
    array = checks.reals(name, matrix.toarray() if is_sparse(matrix) else matrix, dtype)
    require_matrix(name, array.shape)
    return array


def conform_centres(name: str, centres: Any, dtype: np.dtype[Any], columns: int) -> Array:
    """Return the centres as a dense array of `dtype`, after checking their number of columns."""
    array = dense_matrix(name, centres, dtype)
    if len(array) == 0 or array.shape[1] != columns:
        raise ValueError(
            f"{name} has shape {array.shape}, but must have at least one row and, as X has, "
            f"{columns} columns"
        )
    return array


class Points(NamedTuple):
    """A matrix in host memory, with one point in each row.

    A dense matrix has only `values`. For a CSR matrix, `values`, `starts` and `indices` are SciPy's
    `data`, `indptr` and `indices`.
    """

    values: Array
    starts: Array | None
    indices: Array | None
    columns: int

    @classmethod
    def of(cls, X: Any, dtype: np.dtype[Any] | None = None) -> Points:
        dtype = common_dtype(X) if dtype is None else dtype
        if not is_sparse(X):
            is_compact = (
                isinstance(X, np.ndarray) and X.dtype in COMPACT_DTYPES and dtype == np.float64
            )
            values = dense_matrix("X", X, X.dtype if is_compact else dtype)
            return cls(values, None, None, values.shape[1])
        require_matrix("X", X.shape)
        X = X.tocsr()
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
        # Wide indices are clipped, so that the cast cannot wrap a wrong one into the valid range.
        indices = X.indices if X.indices.dtype == np.int32 else X.indices.clip(-1, 2**31 - 1)
        return cls(
            checks.reals("X", X.data, dtype),
            checks.integers("X.indptr", X.indptr),
            np.require(indices, np.int32, ("C", "A")),
            X.shape[1],
        )

    @property
    def rows(self) -> int:
        return len(self.values) if self.starts is None else len(self.starts) - 1

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type that is computed in."""
        return np.dtype(np.float64) if self.values.dtype in COMPACT_DTYPES else self.values.dtype

    @property
    def form(self) -> str:
        """The storage, dtype and width, which two matrices must share to be stacked."""
        kind = "dense" if self.starts is None else "sparse"
        return f"{kind} {self.dtype}, {self.columns} columns"

    def dense_rows(self, rows: Any) -> Array:
        """Return these rows as a dense array."""
        if self.starts is None or self.indices is None:
            return np.asarray(self.values[rows], self.dtype)
        taken = np.zeros((len(rows), self.columns), self.values.dtype)
        for to, row in zip(taken, rows, strict=True):
            entries = slice(*self.starts[row : row + 2])
            to[self.indices[entries]] = self.values[entries]
        return taken

    def subset(self, rows: Array, join: Callable[[Array], Array] = np.asarray) -> Points:
        """Return these rows, with each of their arrays passed through `join`.

        `join` may concatenate the array with those of other matrices, which stacks the matrices.
        """
        if self.starts is None or self.indices is None:
            return self._replace(values=join(self.dense_rows(rows)))
        sizes = np.diff(self.starts)[rows]
        entries = np.repeat(self.starts[rows + 1] - sizes.cumsum(), sizes) + np.arange(sizes.sum())
        values, indices, sizes = map(join, (self.values[entries], self.indices[entries], sizes))
        return Points(values, np.insert(sizes.cumsum(), 0, 0), indices, self.columns)

    def checked_centres(self, name: str, centres: Any) -> Array:
        return conform_centres(name, centres, self.dtype, self.columns)

    def like_input(self, array: Array) -> Any:
        """Return a result as the kind of array that the caller gave, which here is NumPy's."""
        return array

    def on_host(self) -> Points:
        return self

    def require_finite(self) -> None:
        self.nearest(np.zeros((1, self.columns), self.dtype))

    def nearest(self, centres: Array) -> Any:
        """Return the index of each row's nearest centre, and the squared distance to it."""
        return _core.nearest(self, centres)

    def pairwise(self, centres: Array, widths: Array | None) -> Any:
        """Return each row's distance to each centre or, with `widths`, the Gaussian of it."""
        return _core.pairwise(self, centres, widths)

    def lloyd(self, *arguments: Any) -> Any:
        return _core.lloyd(self, *arguments)

    def choose_seeds(self, *arguments: Any) -> Any:
        """Return the indices of the rows that greedy k-means++ chooses as the first centres."""
        return _core.choose_seeds(self, *arguments)

    def normalised(self) -> Points:
        """Return the points scaled to unit length. A row of zeros stays zero."""
        values = self.values.astype(self.dtype, copy=False)
        # Each row is first divided by its largest magnitude, so that no square overflows. A NaN
        # stays in its row, where the kernels report it.
        with np.errstate(invalid="ignore"):
            for norm in (self._row_max_abs, self._row_lengths):
                divisors = norm(values)
                values = values / np.where(divisors == 0, 1, divisors)
        return self._replace(values=values)

    def _reduce_rows(self, operation: np.ufunc, values: Array) -> Array:
        """Reduce each row with `operation`, and shape the result to broadcast against `values`."""
        if self.starts is None:
            return np.asarray(operation.reduce(values, axis=1, keepdims=True))
        sizes = np.diff(self.starts)
        return np.repeat(operation.reduceat(values, self.starts[:-1][sizes > 0]), sizes[sizes > 0])

    def _row_max_abs(self, values: Array) -> Array:
        return self._reduce_rows(np.maximum, np.abs(values))

    def _row_lengths(self, values: Array) -> Array:
        return np.asarray(np.sqrt(self._reduce_rows(np.add, values * values)))
