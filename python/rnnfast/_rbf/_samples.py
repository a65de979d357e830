"""The rows that a network is trained on, with repeated rows merged.

With MPI each rank holds some of the rows, and these classes answer for all of them.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from rnnfast._base.chunks import chunks
from rnnfast._base.types import Array
from rnnfast._distributed import ALONE, Ranks
from rnnfast._rbf._matrices import stacked
from rnnfast.cluster import Points, WeightedPoints, is_sparse, row_weights


def _entry_hashes(values: Array, columns: Array) -> Array:
    """Hash each entry with its column. A zero hashes to 0, so dense and sparse rows agree."""
    bits: Array = np.add(values, 0.0, dtype=np.float64).view(np.uint64)  # -0.0 becomes 0.0
    for odd in (0x9E3779B97F4A7C15, 2 * columns.astype(np.uint64) + 1, 0xBF58476D1CE4E5B9):
        bits ^= bits >> np.uint64(31)
        bits *= np.asarray(odd, np.uint64)
    bits ^= bits >> np.uint64(31)
    return bits


def _row_hashes(X: Any) -> Array:
    """Hash each row to 64 bits, as the wrapping sum of its entries' hashes."""
    rows, columns = X.shape
    if not is_sparse(X):
        parts = chunks(rows, columns, 2**16)
        return np.concatenate([_entry_hashes(X[part], np.arange(columns)).sum(1) for part in parts])
    sums = np.zeros(X.nnz + 1, np.uint64)
    for part in chunks(X.nnz, 1, 2**16):
        sums[1:][part] = _entry_hashes(X.data[part], X.indices[part])
    return np.asarray(np.diff(sums.cumsum(out=sums)[X.indptr]))


def _hashes_with_targets(hashes: Array, targets: Array) -> Array:
    return np.asarray(hashes + _row_hashes(targets) * np.uint64(0x94D049BB133111EB))


@dataclass(frozen=True)
class Samples:
    """The distinct training rows that this rank holds. Sums and means cover every rank's rows."""

    X: Any
    targets: Array  # (rows, outputs)
    classes: Array  # all 0 in regression
    sample_weights: Array  # for each row, summed over its repeats
    class_weights: Array  # for each class
    hashes: Array  # for each row of X
    total_rows: int  # a row that several ranks have counts once
    _ranks: Ranks = ALONE

    @classmethod
    def distinct(
        cls,
        X: Any,
        targets: Array,
        classes: Array,
        sample_weights: Array,
        class_weights: Array,
        ranks: Ranks = ALONE,
    ) -> Samples:
        """Merge repeated rows by adding their weights, and sort the rows by their hashes.

        A weight of 2 is then exactly a repeated row, the order of the rows has no effect, and no
        held-out row has a duplicate among the training rows.
        """
        kept = np.flatnonzero(sample_weights * class_weights[classes])
        ranks.require_rows(len(kept), "class_weight times sample_weight is zero in every row")
        hashes = _row_hashes(X)
        keys = _hashes_with_targets(hashes, targets)[kept]
        keys, firsts, merged = np.unique(keys, return_index=True, return_inverse=True)
        rows, merged_weights = kept[firsts], np.bincount(merged, sample_weights[kept])
        total = ranks.sum(int(np.count_nonzero(ranks.merge_weights(keys, merged_weights))))
        by_row = X[rows], targets[rows], classes[rows], merged_weights
        return cls(*by_row, class_weights, hashes[rows], total, ranks)

    @property
    def rows(self) -> int:
        return len(self.classes)

    @property
    def weights(self) -> Array:
        """Each row's sample weight times its class's weight."""
        return np.asarray(self.sample_weights * self.class_weights[self.classes])

    @property
    def total_weight(self) -> float:
        return float(self._ranks.sum(self.weights.sum()))

    @property
    def normalised_weights(self) -> Array:
        """The weights, scaled to sum to 1."""
        return self.weights / self.total_weight

    def take(self, rows: Array) -> Samples:
        """Return these rows as a data set of their own, which no other rank shares."""
        by_row = self.X[rows], self.targets[rows], self.classes[rows], self.sample_weights[rows]
        return Samples(*by_row, self.class_weights, self.hashes[rows], len(rows))

    def pooled(self, max_rows: int) -> Samples:
        """Give every rank the same sample: the `max_rows` rows with the lowest hashes.

        A lone process keeps all its rows.
        """
        if self._ranks.size == 1:
            return self
        keys = _hashes_with_targets(self.hashes, self.targets)
        highest = self._ranks.unique(keys[:max_rows])[:max_rows][-1]
        own = self.take(np.flatnonzero(keys <= highest))
        by_row = own.targets, own.classes, own.sample_weights
        targets, classes, merged_weights = map(self._ranks.concatenate, by_row)
        X = self.whole(own.X)
        return Samples.distinct(X, targets, classes, merged_weights, self.class_weights)

    def average(self, values: Array) -> Array:
        """Return the weighted mean of `values`, which has an entry for each row."""
        # NumPy converts the values to float64 for the product, so it gets a chunk at a time.
        # A sparse matrix's size is the number of values that it stores.
        weights, parts = self.normalised_weights, chunks(self.rows, values.size // self.rows)
        return np.asarray(self._ranks.sum(sum(weights[part] @ values[part] for part in parts)))

    def mean(self) -> Array:
        """Return the weighted mean of the rows of X."""
        return self.average(self.X)

    def total(self, part: Any) -> Any:
        """Complete a sum over the rows, given the part that the rows in `X` add to it."""
        return self._ranks.sum(part)

    def maximum(self, part: float) -> float:
        """Complete a maximum over the rows, given that of the rows in `X`."""
        return float(self._ranks.max(part))

    def unique(self, values: Array) -> Array:
        """Return the sorted distinct values over all rows, given those of the rows in `X`."""
        return self._ranks.unique(values)

    def whole(self, part: Any) -> Any:
        """Complete a selection of rows, given the matrix of those that are in `X`."""
        return stacked(self._ranks.gather(part))

    def agreed(self, value: Any) -> Any:
        """Return the first rank's version of a value that was drawn or estimated."""
        return self._ranks.broadcast(value)

    def are_all_equal(self) -> bool:
        """Whether every row is the same point."""
        return self._ranks.all((self.hashes == self.agreed(self.hashes[0])).all())

    def distinct_points(self, rows: Array, weights: Array) -> tuple[Array, Array]:
        """Return one of `rows` for each distinct point among them, and the sum of its `weights`."""
        keys, firsts, groups = np.unique(self.hashes[rows], return_index=True, return_inverse=True)
        totals = self._ranks.merge_weights(keys, np.bincount(groups, weights))
        return rows[firsts][totals > 0], totals[totals > 0]

    def for_kmeans(self, part: Any, weights: Array, spherical: bool, device: str) -> WeightedPoints:
        """Return a selection of rows for K-means, given the matrix of those that are in `X`."""
        return WeightedPoints.of(part, weights, spherical, device, self._ranks)


class TrainingSet:
    """The arguments of `fit`, once X and y are checked."""

    def __init__(self, X: Any, y: Array, sample_weight: Any, ranks: Ranks) -> None:
        self._X, self.y, self._sample_weight, self._ranks = X, y, sample_weight, ranks
        self.total = ranks.sum

    def labels(self) -> Array:
        """Return the sorted distinct values of y."""
        self._ranks.require_same({"whether y holds numbers": self.y.dtype.kind in "biuf"})
        return self._ranks.unique(self.y)

    def weights(self) -> Array:
        """Return each row's checked sample weight."""
        return row_weights(self._sample_weight, len(self.y), self._ranks)

    def samples(
        self, targets: Array, classes: Array, weights: Array, class_weights: Array
    ) -> Samples:
        samples = Samples.distinct(self._X, targets, classes, weights, class_weights, self._ranks)
        form = Points.of(samples.X[:1]).form
        self._ranks.require_same({"the form of X": form, "the number of targets": targets.shape[1]})
        return samples
