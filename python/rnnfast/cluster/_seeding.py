"""Chooses the first centres of K-means."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rnnfast._base import checks
from rnnfast._base.types import Array
from rnnfast.cluster._dataset import Clustering, WeightedPoints
from rnnfast.cluster._gpu_points import AnyPoints
from rnnfast.cluster._points import Points

METHODS = ("k-means++", "random", "hierarchical")
_SAMPLED_ROWS_PER_CENTRE = 32
_STEPS_PER_LEVEL = 5


def first_centres(data: WeightedPoints, count: int, init: Any, rng: np.random.Generator) -> Array:
    if not isinstance(init, str):
        centres = data.compute_once(lambda: init(rng) if callable(init) else init)
        given = data.points.checked_centres("init", centres)
        return data.on_sphere(checks.require_shape("init", given, (count, data.points.columns)))
    points, weights = data.for_seeding(count, rng)
    if checks.choice("init", init, METHODS) == "random":
        replace = bool(np.count_nonzero(weights) < count)
        return points.dense_rows(rng.choice(points.rows, count, replace, weights / weights.sum()))
    if init == "hierarchical":
        return data.on_sphere(_hierarchical(points.on_host(), weights, count, rng))
    return _greedy(points, weights, count, rng)


def _greedy(points: AnyPoints, weights: Array, count: int, rng: np.random.Generator) -> Array:
    trials = 2 + int(math.log(count))
    return points.dense_rows(points.choose_seeds(weights, count, trials, checks.draw_seed(rng)))


def _hierarchical(points: Points, weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Cut a sample into √count clusters, and each of those into its share of the centres."""

    def clustered(rows: Array, count: int) -> tuple[WeightedPoints, Clustering]:
        part = WeightedPoints(points.subset(rows), weights[rows], False)
        start = _greedy(*part.for_seeding(count, rng), count, rng)
        return part, part.lloyd(start, np.zeros(count), _STEPS_PER_LEVEL, prune=False)

    points.require_finite()  # A sample would number its rows differently in the error.
    if np.count_nonzero(weights) > (size := _SAMPLED_ROWS_PER_CENTRE * count):
        # Each row's new weight is how often it is drawn.
        weights = rng.multinomial(size, weights / weights.sum()).astype(float)
    rows = np.flatnonzero(weights)
    sample, coarse = clustered(rows, math.isqrt(count))
    groups = np.unique(coarse.labels)
    # In many dimensions, the best number of centres grows about as a cluster's error does.
    errors = sample.errors(coarse)[groups]
    shares = errors if 0 < errors.sum() < np.inf else coarse.masses[groups]
    ends = np.rint(np.cumsum(shares) / shares.sum() * (count - len(groups))).astype(int)
    sizes = 1 + np.diff(ends, prepend=0)
    return np.concatenate(
        [
            clustered(rows[coarse.labels == group], size)[1].centres
            for group, size in zip(groups, sizes.tolist(), strict=True)
        ]
    )
