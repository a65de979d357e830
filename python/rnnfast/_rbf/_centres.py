"""Chooses the centres of a network's units. Wide sparse rows give sparse centres."""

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
# On wide rows the direct weights do most of the work, and further units only cost time.
_MAX_AUTOMATIC_WITH_WIDE_DIRECT = 200
# K-means need not converge, because the output layer compensates for rough centres.
_LLOYD_STEPS = 10
_MIN_POOLED_ROWS = 10_000  # random centres are drawn from at least this many of the rows


def automatic_count(samples: Samples, direct: bool) -> int:
    """Return the number of units for `n_centers="auto"`."""
    is_wide = direct and is_wide_and_sparse(samples.X)
    limit = _MAX_AUTOMATIC_WITH_WIDE_DIRECT if is_wide else _MAX_AUTOMATIC
    return min(round(10 * math.sqrt(samples.total_rows)), limit)


def _apportion(count: int, group_weights: list[float], limits: list[int]) -> list[int]:
    """Divide `count` centres among groups, in proportion to their weights (Sainte-Laguë).

    Each group gets at least one centre, and no more than its entry in `limits`.
    """
    counts = [1] * len(group_weights)
    priorities = [
        (-weight / 3, group) for group, weight in enumerate(group_weights) if limits[group] > 1
    ]
    heapq.heapify(priorities)
    for _ in range(min(count, sum(limits)) - len(group_weights)):
        _, group = heapq.heappop(priorities)
        counts[group] += 1
        if counts[group] < limits[group]:
            heapq.heappush(priorities, (-group_weights[group] / (2 * counts[group] + 1), group))
    return counts


def _kmeans_centres(
    samples: Samples,
    X: Any,
    weights: Array,
    count: int,
    spherical: bool,
    device: str,
    rng: np.random.Generator,
) -> Any:
    def cluster(rows: Any) -> Array:
        data = samples.for_kmeans(rows, weights, spherical, device)
        return solve(data, count, "k-means++", 1, _LLOYD_STEPS, 1e-4, rng).centres

    if count == samples.total(X.shape[0]) or (is_wide_and_sparse(X) and samples.total(X.nnz) == 0):
        return samples.whole(X)
    if not is_wide_and_sparse(X):
        return cluster(X)
    # K-means keeps its centres dense, so it gets only the columns that these rows use.
    uses = samples.total(np.bincount(X.indices, minlength=X.shape[1]))
    used = np.flatnonzero(uses).astype(X.indices.dtype)
    narrow = sparse.csr_array(cluster(X[:, used]))
    return sparse.csr_array((narrow.data, used[narrow.indices], narrow.indptr), (count, X.shape[1]))


def choose_centres(
    samples: Samples,
    method: str,
    count: int,
    spherical: bool,
    device: str,
    rng: np.random.Generator,
) -> Any:
    """Return the centres: at most one for each distinct point, in each class if "per_class"."""
    if count == 0:
        return np.empty((0, samples.X.shape[1]), samples.X.dtype)
    if method in ("all", "random"):
        limit = samples.total_rows if method == "all" else max(_MIN_POOLED_ROWS, 2 * count)
        samples = samples.pooled(limit)
    X = samples.X
    labels = samples.classes if method == "per_class" else np.zeros(samples.rows)
    present = samples.unique(labels)
    members, row_weights = [np.flatnonzero(labels == label) for label in present], samples.weights
    groups = [samples.distinct_points(rows, row_weights[rows]) for rows in members]
    rows, weights = groups[0]
    if method == "all":
        parts = [X[rows]]
    elif method == "random":
        # Taking the smallest of exponential variates divided by the weights is a weighted draw
        # without replacement.
        keys = np.log(rng.exponential(size=len(rows))) - np.log(weights)
        parts = [X[rows[np.argsort(keys)[:count]]]]
    else:
        sizes = [samples.total(len(rows)) for rows, _ in groups]
        group_weights = [samples.total(samples.sample_weights[rows].sum()) for rows in members]
        counts = _apportion(count, group_weights, sizes)
        parts = [
            _kmeans_centres(samples, X[rows], weights, group_count, spherical, device, rng)
            for (rows, weights), group_count in zip(groups, counts, strict=True)
        ]
    return stacked(parts if is_wide_and_sparse(X) else [dense(part) for part in parts])
