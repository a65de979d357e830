"""Holds a dense matrix on a GPU, and chooses between that and `Points` by the device."""

from __future__ import annotations

from typing import Any

import numpy as np

from rnnfast._base.host import to_host
from rnnfast._base.types import Array
from rnnfast._gpu.extension import checked_device, extension
from rnnfast._gpu.libraries import Library, library_for
from rnnfast.cluster._points import (
    Points,
    common_dtype,
    conform_centres,
    is_sparse,
    require_matrix,
)


class GpuPoints:
    """Dense points on a GPU, with the methods of `Points`. Centres and labels are NumPy arrays."""

    def __init__(self, library: Library, values: Any, dtype: np.dtype[Any]) -> None:
        self._library, self._values, self._dtype = library, values, dtype
        self._staged: Any = None
        self.rows: int = values.shape[0]
        self.columns: int = values.shape[1]

    def dense_rows(self, rows: Any) -> Array:
        with self._library.scope():
            return np.asarray(to_host(self._values[self._library.from_host(np.asarray(rows))]))

    def checked_centres(self, name: str, centres: Any) -> Array:
        return conform_centres(name, to_host(centres), self._dtype, self.columns)

    def normalised(self) -> GpuPoints:
        arrays, values = self._library.module, self._values
        # As in `Points.normalised`, dividing by the largest magnitude first prevents overflow.
        with np.errstate(invalid="ignore"), self._library.scope():
            max_abs = arrays.amax(abs(values), axis=1, keepdims=True)
            values = values / (max_abs + (max_abs == 0))
            lengths = arrays.sqrt((values * values).sum(axis=1, keepdims=True))
            return GpuPoints(self._library, values / (lengths + (lengths == 0)), self._dtype)

    def like_input(self, array: Array) -> Any:
        return self._library.from_host(array)

    def on_host(self) -> Points:
        with self._library.scope():
            return Points.of(to_host(self._values), self._dtype)

    def nearest(self, centres: Array) -> Any:
        return extension().nearest(*self._kernel_arguments(), centres)

    def pairwise(self, centres: Array, widths: Array | None) -> Any:
        return self._library.unstage(
            extension().pairwise(*self._kernel_arguments(), centres, widths)
        )

    def lloyd(self, *arguments: Any) -> Any:
        return extension().lloyd(*self._kernel_arguments(), *arguments)

    def choose_seeds(self, *arguments: Any) -> Any:
        return extension().choose_seeds(*self._kernel_arguments(), self._dtype, *arguments)

    def _kernel_arguments(self) -> tuple[Library, Any]:
        if self._staged is None:
            self._staged = self._library.stage(self._values)
        return self._library, self._staged


AnyPoints = Points | GpuPoints


def require_dense(X: Any, device: str) -> None:
    if device != "cpu" and is_sparse(X):
        raise ValueError(f"X is sparse, but device={device!r} takes only dense arrays: use 'cpu'")


def points_on(device: object, X: Any, dtype: np.dtype[Any] | None = None) -> AnyPoints:
    """Check X and return it as points on `device`."""
    name = checked_device(device)
    if name == "cpu":
        return Points.of(X, dtype)
    require_dense(X, name)
    dtype = common_dtype(X) if dtype is None else dtype
    library = library_for("X", X, name)
    values = library.reals("X", X, dtype)
    require_matrix("X", tuple(values.shape))
    return GpuPoints(library, values, dtype)
