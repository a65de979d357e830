"""Where a network's units lie. Wide sparse rows give sparse centres."""

from __future__ import annotations

import heapq
import math
from typing import Any

import numpy as np
from scipy import sparse

from rnnfast._base.types import Array
from rnnfast._rbf._matrices import dense, is_wide_and_sparse, stacked
from rnnfast._rbf._samples import Samples
from rnnfast.cluster import solve

_MAX_AUTOMATIC = 1000
# Direct weights on wide rows do most of the work: more units than this cost time and add nothing.
_MAX_BESIDE_WIDE_WEIGHTS = 200
# The output layer makes up for centres that have not quite settled.
_LLOYD_STEPS = 10
_MIN_ROWS_TO_DRAW_FROM = 10_000  # the size of `Samples.pooled`


def automatic_count(samples: Samples, direct: bool) -> int:
    is_wide = direct and is_wide_and_sparse(samples.X)
    most = _MAX_BESIDE_WIDE_WEIGHTS if is_wide else _MAX_AUTOMATIC
    return min(round(10 * math.sqrt(samples.total_rows)), most)


def _apportion(count: int, masses: list[float], limits: list[int]) -> list[int]:
    """One for each group, and the rest in proportion to mass (Sainte-Laguë) up to its limit."""
    counts = [1] * len(masses)
    claims = [(-mass / 3, group) for group, mass in enumerate(masses) if limits[group] > 1]
    heapq.heapify(claims)
    for _ in range(min(count, sum(limits)) - len(masses)):
        _, group = heapq.heappop(claims)
        counts[group] += 1
        if counts[group] < limits[group]:
            heapq.heappush(claims, (-masses[group] / (2 * counts[group] + 1), group))
    return counts


def _means(
    samples: Samples,
    X: Any,
    weights: Array,
    count: int,
    spherical: bool,
    device: str,
    rng: np.random.Generator,
) -> Any:
    def of(rows: Any) -> Array:
        data = samples.for_kmeans(rows, weights, spherical, device)
        return solve(data, count, "k-means++", 1, _LLOYD_STEPS, 1e-4, rng).centres

    if count == samples.total(X.shape[0]) or (is_wide_and_sparse(X) and samples.total(X.nnz) == 0):
        return samples.whole(X)
    if not is_wide_and_sparse(X):
        return of(X)
    # K-means keeps its centres dense, so it gets only the columns that these rows use.
    uses = samples.total(np.bincount(X.indices, minlength=X.shape[1]))
    used = np.flatnonzero(uses).astype(X.indices.dtype)
    narrow = sparse.csr_array(of(X[:, used]))
    return sparse.csr_array((narrow.data, used[narrow.indices], narrow.indptr), (count, X.shape[1]))


def choose_centres(
    samples: Samples,
    method: str,
    count: int,
    spherical: bool,
    device: str,
    rng: np.random.Generator,
) -> Any:
    """At most one for each distinct point (of each class, for "per_class")."""
    if count == 0:
        return np.empty((0, samples.X.shape[1]), samples.X.dtype)
    if method in ("all", "random"):
        most = samples.total_rows if method == "all" else max(_MIN_ROWS_TO_DRAW_FROM, 2 * count)
        samples = samples.pooled(most)
    X = samples.X
    labels = samples.classes if method == "per_class" else np.zeros(samples.rows)
    present = samples.unique(labels)
    members, row_weights = [np.flatnonzero(labels == label) for label in present], samples.weights
    groups = [samples.distinct_points(rows, row_weights[rows]) for rows in members]
    rows, weights = groups[0]
    if method == "all":
        parts = [X[rows]]
    elif method == "random":
        # A weighted draw without replacement: the first to arrive in an exponential race.
        arrivals = np.log(rng.exponential(size=len(rows))) - np.log(weights)
        parts = [X[rows[np.argsort(arrivals)[:count]]]]
    else:
        sizes = [samples.total(len(rows)) for rows, _ in groups]
        masses = [samples.total(samples.given_weights[rows].sum()) for rows in members]
        counts = _apportion(count, masses, sizes)
        parts = [
            _means(samples, X[rows], weights, share, spherical, device, rng)
            for (rows, weights), share in zip(groups, counts, strict=True)
        ]
    return stacked(parts if is_wide_and_sparse(X) else [dense(part) for part in parts])
