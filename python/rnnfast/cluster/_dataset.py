"""The weighted points that K-means clusters.

With MPI each rank holds some of the rows, and `WeightedPoints` answers for all of them.
"""

from __future__ import annotations

import numbers
from typing import Any, NamedTuple

import numpy as np

from rnnfast._base import checks
from rnnfast._base.host import to_host
from rnnfast._base.types import Array
from rnnfast._distributed import ALONE, Ranks
from rnnfast._gpu.extension import checked_device
from rnnfast.cluster._gpu_points import AnyPoints, points_on
from rnnfast.cluster._points import Points
from rnnfast.cluster._projection import basis_for

# Several ranks choose their first centres from a sample that they pool.
_MIN_POOLED_ROWS = 20_000
_POOLED_ROWS_PER_CENTRE = 32
_HALVING_STEPS = 3


class Clustering(NamedTuple):
    """The result of one run of K-means."""

    centres: Array
    labels: Array
    inertia: float
    masses: Array  # the total weight of each cluster's points
    steps: int
    distances: Array  # each point's squared distance to its centre


class WeightedPoints:
    """Points and their weights. If the clustering is spherical, the points have unit length."""

    def __init__(
        self, points: AnyPoints, sample_weight: Any, spherical: bool, ranks: Ranks = ALONE
    ) -> None:
        self._ranks = ranks
        self.rows: int = ranks.sum(points.rows)
        if self.rows == 0:
            raise ValueError("X has no rows")
        self.spherical = checks.flag("spherical", spherical)
        self.points = points.normalised() if spherical else points
        weights = row_weights(sample_weight, points.rows, ranks)
        self._max_weight = ranks.max(weights.max(initial=0))
        # The kernels get weights of at most 1, so that their sums cannot overflow.
        self._weights = weights / self._max_weight
        self.require_same, self.compute_once = ranks.require_same, ranks.on_first

    @classmethod
    def of(
        cls, X: Any, sample_weight: Any, spherical: bool, device: object, ranks: Ranks
    ) -> WeightedPoints:
        """Check the user's X and weights, and put the points on `device`."""
        if ranks.size == 1:
            return cls(points_on(device, X), sample_weight, spherical, ranks)
        # X is read once in advance, because a fault that a kernel finds stops only its own rank.
        with ranks.failing_together():
            if checked_device(device) != "cpu":
                raise ValueError("K-means over several ranks needs device='cpu'")
            points = Points.of(X)
            points.require_finite()
        ranks.require_same({"the form of X": points.form})
        return cls(points, sample_weight, spherical, ranks)

    def for_seeding(self, centres: int, rng: np.random.Generator) -> tuple[AnyPoints, Array]:
        """Return the points and weights to draw first centres from. Every rank gets the same."""
        ranks, points = self._ranks, self.points
        if ranks.size == 1 or not isinstance(points, Points):
            return points, self._weights
        limit = max(_MIN_POOLED_ROWS, _POOLED_ROWS_PER_CENTRE * centres)
        rows = np.arange(points.rows)
        if self.rows > limit:
            rows = np.flatnonzero(self._weights)
            offset, total = ranks.offset_and_total(len(rows))
            drawn = np.sort(rng.choice(total, min(limit, total), replace=False)) - offset
            rows = rows[drawn[(drawn >= 0) & (drawn < len(rows))]]
        weights = ranks.concatenate(self._weights[rows])
        return points.subset(rows, ranks.concatenate), weights / weights.max()

    def lloyd(
        self, centres: Array, masses: Array, steps: int, tol: float = 0, prune: bool = True
    ) -> Clustering:
        """Take up to `steps` of Lloyd's steps from `centres`.

        Each centre also stands for earlier points, whose total weight is its entry in `masses`.
        """
        arguments = self._weights, masses / self._max_weight, steps, tol, self.spherical, prune
        if isinstance(self.points, Points):
            basis = basis_for(self.points, centres) if prune else None
            return self._result(self.points.lloyd(centres, *arguments, self._ranks, basis, None))
        return self._result(self.points.lloyd(centres, *arguments))  # A GPU has no other ranks.

    def halved(self, result: Clustering, errors: Array, rng: np.random.Generator) -> Clustering:
        """Cut each cluster k into two, 2k and 2k + 1, by K-means within it from a random plane."""
        count, columns = result.centres.shape
        radii = np.sqrt(errors / np.where(result.masses > 0, result.masses, 1))
        offsets = radii[:, None, None] * [[1], [-1]] * rng.normal(0, 0.5 / columns**0.5, columns)
        start = (
            (result.centres[:, None] + offsets).reshape(-1, columns).astype(result.centres.dtype)
        )
        arguments = self._weights, np.zeros(2 * count), _HALVING_STEPS, 0, self.spherical, False
        return self._result(
            self.points.on_host().lloyd(start, *arguments, self._ranks, None, result.labels)
        )

    def far_rows(self, distances: Array, count: int, seed: int) -> Array:
        """Return rows that are far from each other, and from the centres at these distances."""
        odds = self._weights * distances
        return self.points.dense_rows(self.points.choose_seeds(odds / odds.max(), count, 2, seed))

    def on_sphere(self, centres: Array) -> Array:
        """Return the centres at unit length if the clustering is spherical."""
        return Points.of(centres).normalised().values if self.spherical else centres

    def total(self, distances: Array) -> float:
        """Return the inertia, given each point's squared distance."""
        return float(self._ranks.sum((distances * self._weights).sum()) * self._max_weight)

    def errors(self, result: Clustering) -> Array:
        """Return each cluster's part of the inertia."""
        own = np.bincount(result.labels, result.distances * self._weights, len(result.centres))
        errors: Array = self._ranks.sum(own.astype(float)) * self._max_weight
        return errors

    def _result(self, returned: Any) -> Clustering:
        centres, labels, distances, masses, steps = returned
        inertia = self.total(distances)
        return Clustering(centres, labels, inertia, masses * self._max_weight, steps, distances)

    def count_occupied(self, result: Clustering) -> int:
        """Return the number of clusters that have at least one point."""
        sizes = self._ranks.sum(np.bincount(result.labels, minlength=len(result.centres)))
        return int(np.count_nonzero(sizes))


def row_weights(sample_weight: Any, rows: int, ranks: Ranks = ALONE) -> Array:
    """Return a checked weight for each row. A number applies to every row, and None means 1."""
    with ranks.failing_together():
        weights = _checked_weights(sample_weight, rows)
    if not ranks.any(weights.any()):
        raise ValueError("sample_weight is zero in every row: at least one must be above zero")
    return weights


def _checked_weights(sample_weight: Any, rows: int) -> Array:
    given = 1 if sample_weight is None else to_host(sample_weight)
    weights = checks.reals("sample_weight", given, np.dtype(np.float64))
    if isinstance(given, numbers.Real):
        weights = np.full(rows, weights.item())
    checks.require_shape("sample_weight", weights, (rows,))
    wrong = np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))
    if wrong.size:
        raise ValueError(
            f"sample_weight is {weights[wrong[0]]} in row {wrong[0]}, but must be finite and "
            "not negative"
        )
    return weights
