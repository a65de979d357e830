"""K-means and the Gaussian kernel. Sparse input is made dense."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rnnfast._base.checks import choice, floats
from rnnfast._base.types import Array, Seed


def _dense(name: str, matrix: Any) -> Array:
    return floats(name, matrix.toarray() if hasattr(matrix, "toarray") else matrix)


def _on_sphere(rows: Array) -> Array:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray(rows / np.where(lengths == 0, 1, lengths))


def _squared_distances(X: Array, centres: Array) -> Array:
    origin = centres.mean(axis=0)  # keeps the three terms small
    x, c = X - origin, centres - origin
    return np.asarray(np.maximum((x * x).sum(1)[:, None] - 2 * x @ c.T + (c * c).sum(1), 0))


def rbf_kernel(X: Any, centers: Any, sigma: Any = 1.0) -> Array:
    """As `rnnfast.rbf_kernel`."""
    squared = _squared_distances(_dense("X", X), _dense("centers", centers))
    return np.asarray(np.exp(-squared / (2 * np.asarray(sigma, squared.dtype) ** 2)))


def _greedy_start(X: Array, weights: Array, count: int, rng: np.random.Generator) -> Array:
    chosen = [rng.choice(len(X), p=weights / weights.sum())]
    closest = _squared_distances(X, X[chosen])[:, 0]
    while len(chosen) < count:
        odds = weights * closest if weights @ closest > 0 else weights
        trials = rng.choice(len(X), 2 + int(math.log(count)), p=odds / odds.sum())
        outcomes = np.minimum(closest[:, None], _squared_distances(X, X[trials]))
        best = np.argmin(weights @ outcomes)
        chosen.append(trials[best])
        closest = outcomes[:, best]
    return X[chosen]


def _fill_empty_clusters(labels: Array, distances: Array, weights: Array, count: int) -> None:
    """Each takes one of the points farthest from their centres."""
    members = np.bincount(labels[weights > 0], minlength=count)
    if members.all():
        return
    farthest = (p for p in np.argsort(distances, kind="stable")[::-1] if weights[p] * distances[p])
    for empty in np.flatnonzero(members == 0):
        point = next((p for p in farthest if members[labels[p]] > 1), None)
        if point is not None:
            members[labels[point]] -= 1
            labels[point] = empty


def _lloyd(
    X: Array, weights: Array, centres: Array, steps: int, tol: float, spherical: bool
) -> tuple[Array, Array, float]:
    mean = np.average(X, 0, weights)
    enough = tol * np.average((X - mean) ** 2, 0, weights).mean() if tol else 0
    for _ in range(steps):
        squared = _squared_distances(X, centres)
        labels = squared.argmin(1)
        _fill_empty_clusters(labels, squared[np.arange(len(X)), labels], weights, len(centres))
        before, centres = centres, centres.copy()
        for cluster in np.unique(labels[weights > 0]):
            own = labels == cluster
            centre = (weights[own] @ X[own] / weights[own].sum())[None]
            if centre.any() or not spherical:
                centres[cluster] = _on_sphere(centre) if spherical else centre
        if ((centres - before) ** 2).sum() <= enough:
            break
    labels = _squared_distances(X, centres).argmin(1)
    return centres, labels.astype(np.int32), float(weights @ ((X - centres[labels]) ** 2).sum(1))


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
) -> tuple[Array, Array, float]:
    """As `rnnfast.kmeans`. A seed draws other starts here; the same `init` gives the same run."""
    X = _on_sphere(_dense("X", X)) if spherical else _dense("X", X)
    weights = np.ones(len(X)) * (1 if sample_weight is None else np.asarray(sample_weight))
    if not isinstance(init, str):
        first = _dense("init", init).astype(X.dtype)
        starts = [_on_sphere(first) if spherical else first]
    else:
        rng = np.random.default_rng(seed)
        random = choice("init", init, ("k-means++", "random")) == "random"
        starts = [
            X[rng.choice(len(X), n_clusters, replace=False, p=weights / weights.sum())]
            if random
            else _greedy_start(X, weights, n_clusters, rng)
            for _ in range((10 if random else 1) if n_init == "auto" else int(n_init))
        ]
    runs = (_lloyd(X, weights, start, max_iter, tol, spherical) for start in starts)
    return min(runs, key=lambda run: run[2])
