"""K-means on NumPy alone: starts, restarts and the call to Lloyd's iteration."""

from __future__ import annotations

import math
import warnings
from typing import Any

import numpy as np

from rnnfast._base import checks
from rnnfast._base.types import Array, Seed
from rnnfast._distributed import joined
from rnnfast.cluster._dataset import Clustering, WeightedPoints
from rnnfast.cluster._points import Points

MAX_CLUSTERS = 2**22


def _first_centres(data: WeightedPoints, count: int, init: Any, rng: np.random.Generator) -> Array:
    if not isinstance(init, str):
        centres = data.compute_once(lambda: init(rng) if callable(init) else init)
        given = Points.of(data.points.matching("init", centres))
        checks.require_shape("init", given.values, (count, data.points.columns))
        return (given.on_sphere() if data.spherical else given).values
    points, weights = data.for_seeding(count, rng)
    if checks.choice("init", init, ("k-means++", "random")) == "random":
        too_few = bool(np.count_nonzero(weights) < count)
        return points.take(rng.choice(points.rows, count, too_few, weights / weights.sum()))
    trials = 2 + int(math.log(count))
    return points.take(points.choose_seeds(weights, count, trials, checks.draw_seed(rng)))


def solve(
    data: WeightedPoints,
    n_clusters: int,
    init: Any,
    n_init: int | str,
    max_iter: int,
    tol: float,
    seed: Seed,
) -> Clustering:
    """Return the run with the least inertia. `init` may be a function of a generator."""
    count = checks.integer("n_clusters", n_clusters, 1, MAX_CLUSTERS)
    if count > data.rows:
        raise ValueError(f"n_clusters is {count}, but X has only n_samples={data.rows}")
    steps, tol = checks.integer("max_iter", max_iter, 1), checks.number("tol", tol, 0)
    is_fixed = not (isinstance(init, str) or callable(init))
    if n_init == "auto":
        n_init = 1 if is_fixed or init == "k-means++" else 10
    runs = checks.integer("n_init", n_init, 1)
    start = init if isinstance(init, str) else "centres" if is_fixed else "a function"
    options = {"n_clusters": count, "init": start, "n_init": runs, "max_iter": steps}
    data.require_same(options | {"tol": tol, "spherical": data.spherical})
    own_seed = checks.draw_seed(seed)
    rng = np.random.default_rng(data.compute_once(lambda: own_seed))
    starts = (_first_centres(data, count, init, rng) for _ in range(1 if is_fixed else runs))
    results = (data.lloyd(start, np.zeros(count), steps, tol) for start in starts)
    return min(results, key=lambda result: result.inertia)


def warn_of_empty_clusters(data: WeightedPoints, result: Clustering, kind: type[Warning]) -> None:
    found, wanted = data.count_occupied(result), len(result.centres)
    if found < wanted:
        message = f"only {found} of {wanted} clusters have points: X may have too few distinct rows"
        warnings.warn(message, kind, stacklevel=3)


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
        data = WeightedPoints.of(X, sample_weight, spherical, device, ranks)
        result = solve(data, n_clusters, init, n_init, max_iter, tol, seed)
        warn_of_empty_clusters(data, result, RuntimeWarning)
    as_given = data.points.as_given
    return as_given(result.centres), as_given(result.labels), result.inertia
