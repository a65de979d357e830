"""Dense points on a GPU, with the methods of `Points`. Centres and labels stay NumPy's."""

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
    is_sparse,
    matching_centres,
    require_matrix,
)


class GpuPoints:
    def __init__(self, library: Library, values: Any, dtype: np.dtype[Any]) -> None:
        self._library, self._values, self._dtype = library, values, dtype
        self._staged: Any = None
        self.rows: int = values.shape[0]
        self.columns: int = values.shape[1]

    def take(self, rows: Any) -> Array:
        with self._library.scope():
            return np.asarray(to_host(self._values[self._library.from_host(np.asarray(rows))]))

    def matching(self, name: str, centres: Any) -> Array:
        return matching_centres(name, to_host(centres), self._dtype, self.columns)

    def on_sphere(self) -> GpuPoints:
        arrays, values = self._library.module, self._values
        # Two steps, so that no square overflows. A NaN stays in its row, to be reported there.
        with np.errstate(invalid="ignore"), self._library.scope():
            peaks = arrays.amax(abs(values), axis=1, keepdims=True)
            values = values / (peaks + (peaks == 0))
            lengths = arrays.sqrt((values * values).sum(axis=1, keepdims=True))
            return GpuPoints(self._library, values / (lengths + (lengths == 0)), self._dtype)

    def as_given(self, array: Array) -> Any:
        return self._library.from_host(array)

    def nearest(self, centres: Array) -> Any:
        return extension().nearest(*self._for_kernels(), centres)

    def pairwise(self, centres: Array, widths: Array | None) -> Any:
        return self._library.unstage(extension().pairwise(*self._for_kernels(), centres, widths))

    def lloyd(self, *arguments: Any) -> Any:
        *settings, _ranks = arguments  # `WeightedPoints.of` allows a GPU only in a lone process
        return extension().lloyd(*self._for_kernels(), *settings)

    def choose_seeds(self, *arguments: Any) -> Any:
        return extension().choose_seeds(*self._for_kernels(), self._dtype, *arguments)

    def _for_kernels(self) -> tuple[Library, Any]:
        if self._staged is None:
            self._staged = self._library.stage(self._values)
        return self._library, self._staged


AnyPoints = Points | GpuPoints


def require_dense(X: Any, device: str) -> None:
    if device != "cpu" and is_sparse(X):
        raise ValueError(f"X is sparse, but device={device!r} takes only dense arrays: use 'cpu'")


def points_on(device: object, X: Any, dtype: np.dtype[Any] | None = None) -> AnyPoints:
    name = checked_device(device)
    if name == "cpu":
        return Points.of(X, dtype)
    require_dense(X, name)
    dtype = common_dtype(X) if dtype is None else dtype
    library = library_for("X", X, name)
    values = library.reals("X", X, dtype)
    require_matrix("X", tuple(values.shape))
    return GpuPoints(library, values, dtype)
