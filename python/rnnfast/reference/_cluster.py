"""K-means and the Gaussian kernel in plain NumPy. Sparse input is made dense."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from rnnfast._base.checks import choice, floats
from rnnfast._base.types import Array, Matrix, Seed

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def _dense(name: str, matrix: Any) -> Array:
    return floats(name, matrix.toarray() if hasattr(matrix, "toarray") else matrix)


def _unit_rows(rows: Array) -> Array:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray(rows / np.where(lengths == 0, 1, lengths))


def _squared_distances(X: Array, centres: Array) -> Array:
    origin = centres.mean(axis=0)  # Centring limits the cancellation between the three terms.
    x, c = X - origin, centres - origin
    return np.asarray(np.maximum((x * x).sum(1)[:, None] - 2 * x @ c.T + (c * c).sum(1), 0))


def rbf_kernel(X: Matrix, centers: Matrix, sigma: ArrayLike = 1.0) -> Array:
    """Compute `rnnfast.rbf_kernel` in plain NumPy: exp(-|x - c|² / (2 σ²)) for each x and c.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (n_samples, n_features)
        The points x.
    centers : array_like or sparse matrix of shape (n_centers, n_features)
        The centres c.
    sigma : float or array_like of shape (n_centers,), default 1.0
        One width σ, or one for each centre.

    Returns
    -------
    ndarray of shape (n_samples, n_centers)
        It is float32 if X and `centers` both are, and otherwise float64.

    Examples
    --------
    >>> import rnnfast as rf
    >>> rf.reference.rbf_kernel([[0.0], [1.0]], [[0.0]]).round(3).tolist()
    [[1.0], [0.607]]
    """
    squared = _squared_distances(_dense("X", X), _dense("centers", centers))
    return np.asarray(np.exp(-squared / (2 * np.asarray(sigma, squared.dtype) ** 2)))


def _kmeans_plus_plus(X: Array, weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Choose the initial centres by greedy k-means++: the best of 2 + ln k trials for each."""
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
    """Relabel the points farthest from their centres, one into each empty cluster."""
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
    threshold = tol * np.average((X - mean) ** 2, 0, weights).mean() if tol else 0
    for _ in range(steps):
        squared = _squared_distances(X, centres)
        labels = squared.argmin(1)
        _fill_empty_clusters(labels, squared[np.arange(len(X)), labels], weights, len(centres))
        before, centres = centres, centres.copy()
        for cluster in np.unique(labels[weights > 0]):
            own = labels == cluster
            centre = (weights[own] @ X[own] / weights[own].sum())[None]
            if centre.any() or not spherical:
                centres[cluster] = _unit_rows(centre) if spherical else centre
        if ((centres - before) ** 2).sum() <= threshold:
            break
    labels = _squared_distances(X, centres).argmin(1)
    return centres, labels.astype(np.int32), float(weights @ ((X - centres[labels]) ** 2).sum(1))


def kmeans(
    X: Matrix,
    n_clusters: int,
    *,
    sample_weight: ArrayLike | None = None,
    init: str | Matrix = "k-means++",
    n_init: int | str = "auto",
    max_iter: int = 300,
    tol: float = 1e-4,
    spherical: bool = False,
    seed: Seed = None,
) -> tuple[Array, Array, float]:
    """Compute `rnnfast.kmeans` in plain NumPy, by Lloyd's algorithm without pruning.

    A seed draws other initial centres here, so give both the same array as `init` to compare them.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (n_samples, n_features)
        The points. float32 stays float32, and all else becomes float64.
    n_clusters : int
        The number of centres to draw. An array as `init` sets the number instead.
    sample_weight : array_like of shape (n_samples,), optional
        A weight of 0 or more for each point. The default is 1.
    init : {"k-means++", "random"} or array_like, default "k-means++"
        Greedy k-means++, random points, or the initial centres as (n_clusters, n_features).
    n_init : int or "auto", default "auto"
        The number of runs, of which the one with the lowest inertia is kept. "auto" is 10 for
        "random" and otherwise 1. An array as `init` is run once.
    max_iter : int, default 300
        The maximum number of iterations in a run.
    tol : float, default 1e-4
        A run stops when the centres' squared shifts sum to at most `tol` times the mean variance
        of the columns.
    spherical : bool, default False
        Whether to cluster by cosine, with the points and centres scaled to unit length.
    seed : int or numpy.random.Generator, optional
        The source of the initial centres; by default, fresh entropy.

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
        The final centres.
    labels : ndarray of int32, shape (n_samples,)
        The index of each point's nearest centre.
    inertia : float
        The weighted sum of the points' squared distances to their centres.

    Examples
    --------
    >>> import rnnfast as rf
    >>> X = [[0.0], [1.0], [10.0], [11.0]]
    >>> centers, labels, inertia = rf.reference.kmeans(X, 2, init=[[0.0], [5.0]])
    >>> centers.tolist(), labels.tolist(), inertia
    ([[0.5], [10.5]], [0, 0, 1, 1], 1.0)
    """
    X = _unit_rows(_dense("X", X)) if spherical else _dense("X", X)
    weights = np.ones(len(X)) * (1 if sample_weight is None else np.asarray(sample_weight))
    if not isinstance(init, str):
        first = _dense("init", init).astype(X.dtype)
        starts = [_unit_rows(first) if spherical else first]
    else:
        rng = np.random.default_rng(seed)
        random = choice("init", init, ("k-means++", "random")) == "random"
        starts = [
            X[rng.choice(len(X), n_clusters, replace=False, p=weights / weights.sum())]
            if random
            else _kmeans_plus_plus(X, weights, n_clusters, rng)
            for _ in range((10 if random else 1) if n_init == "auto" else int(n_init))
        ]
    runs = (_lloyd(X, weights, start, max_iter, tol, spherical) for start in starts)
    return min(runs, key=lambda run: run[2])
