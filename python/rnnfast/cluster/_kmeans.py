"""K-means on NumPy alone: starts, restarts and the call to Lloyd's iteration."""

from __future__ import annotations

import math
import warnings
from typing import Any, NamedTuple

import numpy as np

from rnnfast import _checks
from rnnfast._checks import Array, Seed
from rnnfast._mpi import joined
from rnnfast._ranks import ALONE, Ranks
from rnnfast.cluster._gpu_points import AnyPoints, shard_on
from rnnfast.cluster._points import Points, row_weights

MOST_CLUSTERS = 2**22
# Ranks choose their first centres from a sample that they pool.
_FEWEST_POOLED_ROWS = 20_000
_POOLED_ROWS_PER_CENTRE = 32


class Clustering(NamedTuple):
    centres: Array
    labels: Array
    inertia: float
    masses: Array  # the weight behind each centre
    steps: int


class Problem:
    """Weighted points, at unit length if the clustering is spherical. Each rank has its own."""

    def __init__(
        self, points: AnyPoints, sample_weight: Any, spherical: bool, ranks: Ranks = ALONE
    ) -> None:
        self._ranks, self._rows = ranks, ranks.sum(points.rows)
        if self._rows == 0:
            raise ValueError("X has no rows")
        self.spherical = _checks.flag("spherical", spherical)
        self.points = points.on_sphere() if spherical else points
        weights = row_weights(sample_weight, points.rows, ranks)
        self._heaviest = max(ranks.gather(weights.max(initial=0)))
        self._weights = weights / self._heaviest

    def _pooled(self, count: int, rng: np.random.Generator) -> tuple[AnyPoints, Array]:
        """The same points and weights on every rank: all of them, if they are few."""
        ranks, points = self._ranks, self.points
        if ranks.size == 1 or not isinstance(points, Points):
            return points, self._weights
        most = max(_FEWEST_POOLED_ROWS, _POOLED_ROWS_PER_CENTRE * count)
        rows = np.arange(points.rows)
        if self._rows > most:
            rows = np.flatnonzero(self._weights)
            first, total = ranks.place(len(rows))
            drawn = np.sort(rng.choice(total, min(most, total), replace=False)) - first
            rows = rows[drawn[(drawn >= 0) & (drawn < len(rows))]]
        weights = ranks.concatenate(self._weights[rows])
        return points.pooled(rows, ranks), weights / weights.max()

    def _start(self, count: int, init: Any, rng: np.random.Generator) -> Array:
        points = self.points
        if callable(init):
            with self._ranks.together():
                init = init(rng) if self._ranks.is_first else None
        if not isinstance(init, str):
            given = Points.of(points.matching("init", self._ranks.first(init)))
            _checks.require_shape("init", given.values, (count, points.columns))
            return (given.on_sphere() if self.spherical else given).values
        points, weights = self._pooled(count, rng)
        if _checks.choice("init", init, ("k-means++", "random")) == "random":
            too_few = bool(np.count_nonzero(weights) < count)
            return points.take(rng.choice(points.rows, count, too_few, weights / weights.sum()))
        trials = 2 + int(math.log(count))
        return points.take(points.choose_seeds(weights, count, trials, _checks.draw_seed(rng)))

    def improve(
        self, centres: Array, masses: Array, steps: int, tol: float = 0, prune: bool = True
    ) -> Clustering:
        """Lloyd's steps. Each centre also stands for earlier points, which weigh `masses`."""
        arguments = self._weights, masses / self._heaviest, steps, tol, self.spherical, prune
        centres, labels, distances, masses, steps = self.points.lloyd(
            centres, *arguments, self._ranks
        )
        inertia = float(self._ranks.sum((distances * self._weights).sum()) * self._heaviest)
        return Clustering(centres, labels, inertia, masses * self._heaviest, steps)

    def solve(
        self, n_clusters: int, init: Any, n_init: int | str, max_iter: int, tol: float, seed: Seed
    ) -> Clustering:
        """The run with the least inertia. `init` may be a function of a generator."""
        count = _checks.integer("n_clusters", n_clusters, 1, MOST_CLUSTERS)
        if count > self._rows:
            raise ValueError(f"n_clusters is {count}, but X has only n_samples={self._rows}")
        steps, tol = _checks.integer("max_iter", max_iter, 1), _checks.number("tol", tol, 0)
        is_fixed = not (isinstance(init, str) or callable(init))
        if n_init == "auto":
            n_init = 1 if is_fixed or init == "k-means++" else 10
        runs = _checks.integer("n_init", n_init, 1)
        start = init if isinstance(init, str) else "centres" if is_fixed else "a function"
        options = {"n_clusters": count, "init": start, "n_init": runs, "max_iter": steps}
        self._ranks.require_same(options | {"tol": tol, "spherical": self.spherical})
        rng = np.random.default_rng(self._ranks.first(_checks.draw_seed(seed)))
        starts = (self._start(count, init, rng) for _ in range(1 if is_fixed else runs))
        results = (self.improve(start, np.zeros(count), steps, tol) for start in starts)
        return min(results, key=lambda result: result.inertia)


def warn_of_empty_clusters(result: Clustering, category: type[Warning], ranks: Ranks) -> None:
    wanted = len(result.centres)
    found = np.count_nonzero(ranks.sum(np.bincount(result.labels, minlength=wanted)))
    if found < wanted:
        message = f"only {found} of {wanted} clusters have points: X may have too few distinct rows"
        warnings.warn(message, category, stacklevel=3)


def kmeans(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    init: Any = "k-means++",
    n_init: int | str = "auto",
    max_iter: int = 300,
    tol: float = 1e-4,
    spherical: bool = False,
    seed: Seed = None,
    device: str = "cpu",
    comm: Any = None,
) -> tuple[Array, Array, float]:
    """Cluster the rows of a dense or sparse X, and return (centers, labels, inertia).

    `init` is "k-means++" (greedy), "random", or the first centres. The best of `n_init` runs is
    kept; "auto" is 10 for "random" and otherwise 1. A run stops when no label changes, or when the
    centres' squared shifts sum to `tol` times the columns' mean variance. `spherical` clusters by
    cosine: rows and centres are scaled to unit length. With `device="cuda"`, X must be dense, and
    may be a CuPy array or a CUDA tensor. With `comm`, X and the labels are this rank's rows.
    """
    with joined(comm) as ranks:
        points = shard_on(device, X, ranks)
        problem = Problem(points, sample_weight, spherical, ranks)
        result = problem.solve(n_clusters, init, n_init, max_iter, tol, seed)
        warn_of_empty_clusters(result, RuntimeWarning, ranks)
    return points.as_given(result.centres), points.as_given(result.labels), result.inertia
