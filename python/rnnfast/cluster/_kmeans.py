"""Runs K-means without scikit-learn: chooses the first centres, and keeps the best run."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from rnnfast._base import checks
from rnnfast._base.docstrings import filled
from rnnfast._base.types import Array, Communicator, Matrix, Seed
from rnnfast._distributed import joined
from rnnfast.cluster import _docs
from rnnfast.cluster._dataset import Clustering, WeightedPoints
from rnnfast.cluster._moves import refined
from rnnfast.cluster._seeding import first_centres

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

MAX_CLUSTERS = 2**22


def solve(
    data: WeightedPoints,
    n_clusters: int,
    init: Any,
    n_init: int | str,
    max_iter: int,
    tol: float,
    seed: Seed,
    refine: bool = False,
) -> Clustering:
    """Check the options, and return the run with the least inertia.

    `init` is a method's name, the first centres, or a function from a NumPy generator to those.
    """
    count = checks.integer("n_clusters", n_clusters, 1, MAX_CLUSTERS)
    if count > data.rows:
        raise ValueError(f"n_clusters is {count}, but X has only n_samples={data.rows}")
    steps, tol = checks.integer("max_iter", max_iter, 1), checks.number("tol", tol, 0)
    refine = checks.flag("refine", refine) and isinstance(init, str)
    is_fixed = not (isinstance(init, str) or callable(init))
    if n_init == "auto":
        n_init = 1 if is_fixed or init in ("k-means++", "hierarchical") else 10
    runs = checks.integer("n_init", n_init, 1)
    if isinstance(init, str):
        init_kind = init
    elif is_fixed:
        init_kind = "centres"
    else:
        init_kind = "a function"
    options = {"n_clusters": count, "init": init_kind, "n_init": runs, "max_iter": steps}
    data.require_same(options | {"tol": tol, "spherical": data.spherical, "refine": refine})
    own_seed = checks.draw_seed(seed)
    rng = np.random.default_rng(data.compute_once(lambda: own_seed))
    starts = (first_centres(data, count, init, rng) for _ in range(1 if is_fixed else runs))
    results = (data.lloyd(start, np.zeros(count), steps, tol) for start in starts)
    best = min(results, key=lambda result: result.inertia)
    return refined(data, best, steps, tol, rng) if refine else best


def warn_of_empty_clusters(data: WeightedPoints, result: Clustering, kind: type[Warning]) -> None:
    found, wanted = data.count_occupied(result), len(result.centres)
    if found < wanted:
        message = f"only {found} of {wanted} clusters have points: X may have too few distinct rows"
        warnings.warn(message, kind, stacklevel=3)


@filled(
    data=_docs.DATA,
    sample_weight=_docs.SAMPLE_WEIGHT,
    stopping=_docs.STOPPING,
    spherical=_docs.SPHERICAL,
    device=_docs.DEVICE,
    comm=_docs.COMM,
)
def kmeans(
    X: Matrix,
    n_clusters: int,
    *,
    sample_weight: ArrayLike | None = None,
    init: str | Matrix = "k-means++",
    n_init: int | str = "auto",
    max_iter: int = 300,
    tol: float = 1e-4,
    refine: bool = True,
    spherical: bool = False,
    seed: Seed = None,
    device: str = "cpu",
    comm: Communicator | None = None,
) -> tuple[Array, Array, float]:
    """Cluster the rows of a dense or sparse matrix with Lloyd's algorithm.

    Every row takes part in every step, and one seed gives the same bits on any number of threads.
    This function needs only NumPy; `KMeans` is the scikit-learn estimator.

    Parameters
    ----------
    $data
    n_clusters : int
        The number of clusters, at most the number of rows.
    $sample_weight
    init : {"k-means++", "random", "hierarchical"} or array-like, default "k-means++"
        The first centres: chosen by greedy k-means++, drawn from the rows by weight, found by two
        levels of K-means on a sample, or given as an array of shape (n_clusters, n_features). For
        thousands of centres, "hierarchical" with a `max_iter` of about 3 is far quicker.
    $stopping
    $spherical
    seed : int or numpy.random.Generator, optional
        Seeds the choice of the first centres. By default it differs from call to call.
    $device
    $comm

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
        The cluster centres. If X is in GPU memory, this and `labels` are arrays of X's library.
    labels : ndarray of shape (n_samples,)
        The index of each row's nearest centre. Of equally near centres, the first wins.
    inertia : float
        The weighted sum of the squared distances from the rows to their centres.

    Raises
    ------
    ValueError
        If X holds NaN or infinity. The message names the row.

    Warns
    -----
    RuntimeWarning
        If a cluster ends empty, as when X has fewer distinct rows than clusters.

    Notes
    -----
    Greedy k-means++ tries 2 + ln k candidates for each centre. On the CPU it does not depend on the
    order of the rows. On a GPU it does, and it draws other centres. "hierarchical" cuts a sample of
    32 rows for each centre into √k clusters, and each of those into its share of the centres. A
    cluster that becomes empty takes one of the points that are farthest from their centres.

    Steps skip the distances that cannot change a label, by bounds (Hamerly 2010; Ding et al. 2015)
    or, in many dimensions, by first comparing along a few leading directions.

    float32 is safe at any offset or scale. Distances come from a matrix product about an origin
    among the centres, and those that its rounding could decide are measured again from differences.
    One scale serves a whole call, so differences below about 1e-28 of its largest value count as
    zero. A value over 1e21 times the centres' largest is an error.

    X is never written. A contiguous array, or the values of a canonical CSR matrix, are read in
    place; uint8 and float16 rows only on the CPU and without `spherical`.

    `rnnfast.reference.kmeans` is the same in plain NumPy. It draws other starts from a seed, so
    give both the same `init` to compare them.

    Examples
    --------
    >>> import rnnfast as rf
    >>> X = [[0, 0], [0, 2], [10, 0], [10, 2]]
    >>> centers, labels, inertia = rf.kmeans(X, 2, seed=0)
    >>> centers[labels].round(3).tolist()
    [[0.0, 1.0], [0.0, 1.0], [10.0, 1.0], [10.0, 1.0]]
    >>> round(inertia, 3)
    4.0
    """
    with joined(comm) as ranks:
        data = WeightedPoints.of(X, sample_weight, spherical, device, ranks)
        result = solve(data, n_clusters, init, n_init, max_iter, tol, seed, refine)
        warn_of_empty_clusters(data, result, RuntimeWarning)
    like_input = data.points.like_input
    return like_input(result.centres), like_input(result.labels), result.inertia
