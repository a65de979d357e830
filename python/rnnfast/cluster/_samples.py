"""A network's rows: checked, cut into chunks, and rid of repeats for training."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from rnnfast._checks import Array, require_finite
from rnnfast._ranks import ALONE, Ranks
from rnnfast.cluster._points import Points, is_sparse

_CHUNK_ELEMENTS = 2**22
_MOST_NARROW_COLUMNS = 512


def chunks(rows: int, width: int, elements: int = _CHUNK_ELEMENTS) -> list[slice]:
    step = max(elements // max(width, 1), 1)
    return [slice(first, min(first + step, rows)) for first in range(0, rows, step)]


def is_wide_and_sparse(X: Any) -> bool:
    """Whether dense rows of this width would waste too much."""
    return is_sparse(X) and X.shape[1] > _MOST_NARROW_COLUMNS


def dense(X: Any) -> Array:
    return np.asarray(X.toarray() if is_sparse(X) else X)


def stacked(parts: list[Any]) -> Any:
    return sparse.csr_array(sparse.vstack(parts)) if is_sparse(parts[0]) else np.vstack(parts)


def checked_csr(name: str, arrays: tuple[Any, Any, Any], shape: tuple[int, int]) -> Any:
    """SciPy's products trust the indices."""
    try:
        matrix = sparse.csr_array(arrays, shape)
        matrix.check_format()
    except ValueError as error:
        raise ValueError(f"{name} is not a valid CSR matrix: {error}") from error
    return matrix


def checked_rows(X: Any, spherical: bool) -> Any:
    """An array or a canonical CSR array, at unit length if `spherical`."""
    if is_sparse(X):
        X = checked_csr("X", (X.data, X.indices, X.indptr), X.shape)
    points = Points.of(X)
    require_finite("X", points.values, points.starts)
    values, starts, indices, _ = points.on_sphere() if spherical else points
    if starts is None:
        return values
    # With 64-bit starts SciPy would widen the indices too, and every product would read more.
    starts = starts.astype(np.int32) if len(values) < 2**31 else starts
    return sparse.csr_array((values, indices, starts), X.shape)


def _scrambled(values: Array, columns: Array) -> Array:
    """64 bits for each entry. A zero gives 0, so dense and sparse rows sum alike."""
    bits: Array = np.add(values, 0.0, dtype=np.float64).view(np.uint64)  # -0.0 becomes 0.0
    for odd in (0x9E3779B97F4A7C15, 2 * columns.astype(np.uint64) + 1, 0xBF58476D1CE4E5B9):
        bits ^= bits >> np.uint64(31)
        bits *= np.asarray(odd, np.uint64)
    bits ^= bits >> np.uint64(31)
    return bits


def _fingerprints(X: Any) -> Array:
    rows, columns = X.shape
    if not is_sparse(X):
        parts = chunks(rows, columns, 2**16)
        return np.concatenate([_scrambled(X[part], np.arange(columns)).sum(1) for part in parts])
    sums = np.zeros(X.nnz + 1, np.uint64)
    for part in chunks(X.nnz, 1, 2**16):
        sums[1:][part] = _scrambled(X.data[part], X.indices[part])
    return np.asarray(np.diff(sums.cumsum()[X.indptr]))


def _with_targets(fingerprints: Array, targets: Array) -> Array:
    return np.asarray(fingerprints + _fingerprints(targets) * np.uint64(0x94D049BB133111EB))


@dataclass(frozen=True)
class Samples:
    """This rank's rows. Its totals, shares and means are over every rank's."""

    X: Any
    targets: Array  # (rows, outputs)
    classes: Array  # all 0 in regression
    given_weights: Array
    class_weights: Array
    fingerprints: Array  # of X's rows
    total_rows: int  # a row that several ranks have counts once
    ranks: Ranks = ALONE

    @classmethod
    def distinct(
        cls,
        X: Any,
        targets: Array,
        classes: Array,
        given_weights: Array,
        class_weights: Array,
        ranks: Ranks = ALONE,
    ) -> Samples:
        """Repeats become weights, and the rows take an order that their values alone decide.

        So a weight of 2 is exactly a repeated row, and no held-out row has a twin in training.
        """
        kept = np.flatnonzero(given_weights * class_weights[classes])
        if 0 in (counts := ranks.gather(len(kept))):
            where = f" on rank {counts.index(0)}" if ranks.size > 1 else ""
            raise ValueError(f"class_weight times sample_weight is zero in every row{where}")
        fingerprints = _fingerprints(X)
        keys = _with_targets(fingerprints, targets)[kept]
        keys, firsts, merged = np.unique(keys, return_index=True, return_inverse=True)
        rows, given = kept[firsts], np.bincount(merged, given_weights[kept])
        total = ranks.sum(int(np.count_nonzero(ranks.merged(keys, given))))
        by_row = X[rows], targets[rows], classes[rows], given
        return cls(*by_row, class_weights, fingerprints[rows], total, ranks)

    @property
    def rows(self) -> int:
        return len(self.classes)

    @property
    def weights(self) -> Array:
        return np.asarray(self.given_weights * self.class_weights[self.classes])

    @property
    def mass(self) -> float:
        return float(self.ranks.sum(self.weights.sum()))

    @property
    def shares(self) -> Array:
        return self.weights / self.mass

    def take(self, rows: Array) -> Samples:
        """These rows alone."""
        by_row = self.X[rows], self.targets[rows], self.classes[rows], self.given_weights[rows]
        return Samples(*by_row, self.class_weights, self.fingerprints[rows], len(rows))

    def pooled(self, most: int) -> Samples:
        """The same rows on every rank. Those with the lowest hashes are a fair sample of them."""
        if self.ranks.size == 1:
            return self
        keys = _with_targets(self.fingerprints, self.targets)
        highest = np.unique(self.ranks.concatenate(keys[:most]))[:most][-1]
        own = self.take(np.flatnonzero(keys <= highest))
        by_row = own.targets, own.classes, own.given_weights
        targets, classes, given = map(self.ranks.concatenate, by_row)
        X = stacked(self.ranks.gather(own.X))
        return Samples.distinct(X, targets, classes, given, self.class_weights)

    def average(self, values: Array) -> Array:
        """The weighted mean, over every rank's rows."""
        return np.asarray(self.ranks.sum(self.shares @ values))

    def mean(self) -> Array:
        shares, parts = self.shares, chunks(self.rows, 1 if is_sparse(self.X) else self.X.shape[1])
        return np.asarray(self.ranks.sum(sum(shares[part] @ self.X[part] for part in parts)))
