"""The rows that a network is trained on, without repeats.

With MPI each rank holds some of the rows, and these classes answer for all of them.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from rnnfast._base.types import Array
from rnnfast._distributed import ALONE, Ranks
from rnnfast._rbf._matrices import chunks, stacked
from rnnfast.cluster import Points, WeightedPoints, is_sparse, row_weights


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
    _ranks: Ranks = ALONE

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
        ranks.require_rows(len(kept), "class_weight times sample_weight is zero in every row")
        fingerprints = _fingerprints(X)
        keys = _with_targets(fingerprints, targets)[kept]
        keys, firsts, merged = np.unique(keys, return_index=True, return_inverse=True)
        rows, given = kept[firsts], np.bincount(merged, given_weights[kept])
        total = ranks.sum(int(np.count_nonzero(ranks.merge_weights(keys, given))))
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
        return float(self._ranks.sum(self.weights.sum()))

    @property
    def shares(self) -> Array:
        return self.weights / self.mass

    def take(self, rows: Array) -> Samples:
        """These rows alone."""
        by_row = self.X[rows], self.targets[rows], self.classes[rows], self.given_weights[rows]
        return Samples(*by_row, self.class_weights, self.fingerprints[rows], len(rows))

    def pooled(self, most: int) -> Samples:
        """The same rows on every rank. Those with the lowest hashes are a fair sample of them."""
        if self._ranks.size == 1:
            return self
        keys = _with_targets(self.fingerprints, self.targets)
        highest = self._ranks.unique(keys[:most])[:most][-1]
        own = self.take(np.flatnonzero(keys <= highest))
        by_row = own.targets, own.classes, own.given_weights
        targets, classes, given = map(self._ranks.concatenate, by_row)
        X = self.whole(own.X)
        return Samples.distinct(X, targets, classes, given, self.class_weights)

    def average(self, values: Array) -> Array:
        """The weighted mean, over every rank's rows."""
        return np.asarray(self._ranks.sum(self.shares @ values))

    def mean(self) -> Array:
        shares, parts = self.shares, chunks(self.rows, 1 if is_sparse(self.X) else self.X.shape[1])
        return np.asarray(self._ranks.sum(sum(shares[part] @ self.X[part] for part in parts)))

    def total(self, part: Any) -> Any:
        """Complete a sum over the rows, given the part that the rows in `X` add to it."""
        return self._ranks.sum(part)

    def maximum(self, part: float) -> float:
        """Complete a maximum over the rows, given that of the rows in `X`."""
        return float(self._ranks.max(part))

    def unique(self, values: Array) -> Array:
        """The sorted distinct values, given those of the rows in `X`."""
        return self._ranks.unique(values)

    def whole(self, part: Any) -> Any:
        """Complete a selection of rows, given the matrix of those that are in `X`."""
        return stacked(self._ranks.gather(part))

    def agreed(self, value: Any) -> Any:
        """Make a value that was drawn or estimated the same wherever the rows are."""
        return self._ranks.broadcast(value)

    def are_all_equal(self) -> bool:
        """Whether every row is the same point."""
        return self._ranks.all((self.fingerprints == self.agreed(self.fingerprints[0])).all())

    def distinct_points(self, rows: Array, weights: Array) -> tuple[Array, Array]:
        """One of `rows` for each distinct point among them, and the total of `weights` there."""
        keys, firsts, groups = np.unique(
            self.fingerprints[rows], return_index=True, return_inverse=True
        )
        totals = self._ranks.merge_weights(keys, np.bincount(groups, weights))
        return rows[firsts][totals > 0], totals[totals > 0]

    def for_kmeans(self, part: Any, weights: Array, spherical: bool, device: str) -> WeightedPoints:
        """A selection of rows as K-means takes it, given the matrix of those that are in `X`."""
        return WeightedPoints.of(part, weights, spherical, device, self._ranks)


class TrainingSet:
    """The arguments of `fit`, once X and y are checked."""

    def __init__(self, X: Any, y: Array, sample_weight: Any, ranks: Ranks) -> None:
        self._X, self.y, self._sample_weight, self._ranks = X, y, sample_weight, ranks
        self.total = ranks.sum

    def labels(self) -> Array:
        """The sorted distinct values of y."""
        self._ranks.require_same({"whether y holds numbers": self.y.dtype.kind in "biuf"})
        return self._ranks.unique(self.y)

    def weights(self) -> Array:
        """Each row's weight, checked."""
        return row_weights(self._sample_weight, len(self.y), self._ranks)

    def samples(
        self, targets: Array, classes: Array, weights: Array, class_weights: Array
    ) -> Samples:
        samples = Samples.distinct(self._X, targets, classes, weights, class_weights, self._ranks)
        form = Points.of(samples.X[:1]).form
        self._ranks.require_same({"the form of X": form, "the number of targets": targets.shape[1]})
        return samples
