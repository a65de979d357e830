"""Times K-means and the Gaussian kernel beside scikit-learn, faiss and NumPy. Use idle cores."""

from __future__ import annotations

import blas_defaults  # noqa: F401

# isort: split
import argparse
import time
from collections.abc import Callable, Mapping
from functools import partial
from statistics import geometric_mean, median
from typing import Any

import numpy as np
import tables
from scaling import FACTOR, in_fresh_process, status_bytes

import rnnfast as rf
from rnnfast._base.types import Array
from rnnfast._cli.bench.contenders import NUMPY, RNNFAST
from rnnfast._cli.bench.timing import thread_counts, wait_until_idle

SKLEARN, FAISS = "scikit-learn", "faiss"
SHAPES = [(500_000, 10, 64), (100_000, 128, 256), (50_000, 768, 512)]
_STEPS = 20
Calls = Mapping[str, Callable[[], Any]]


def points(rows: int, columns: int, count: int, clustered: bool = True) -> Array:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns), np.float32)
    if clustered:
        centres = rng.standard_normal((2 * count, columns), np.float32)
        for block in np.array_split(X, 100):  # leaves no peak of memory behind
            block[:] = 1.5 * block + centres[rng.integers(2 * count, size=len(block))]
    return X


def inertia(X: Array, centres: Array) -> float:
    """Judged by scikit-learn in float64, whoever found the centres."""
    from sklearn.metrics import pairwise_distances_argmin_min

    return float((pairwise_distances_argmin_min(X.astype(float), centres)[1] ** 2).sum())


def in_turn(calls: Calls, rounds: int) -> tuple[dict[str, float], dict[str, Any]]:
    """Median seconds and results, on all the cores. The slow reference runs only once."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    results: dict[str, Any] = {}
    for done in range(rounds):
        for name in (name for name in calls if name != NUMPY or done == 0):
            results[name] = None  # frees the last result first
            wait_until_idle()
            start = time.perf_counter()
            results[name] = calls[name]()
            times[name].append(time.perf_counter() - start)
    return {name: median(seconds) for name, seconds in times.items()}, results


def _lloyd(X: Array, count: int) -> Calls:
    import faiss
    from sklearn.cluster import KMeans

    start = X[:count]

    def with_faiss() -> Any:
        model = faiss.Kmeans(X.shape[1], count, niter=_STEPS, max_points_per_centroid=len(X))
        model.train(X, init_centroids=start)
        return model.centroids

    options: dict[str, Any] = {"init": start, "max_iter": _STEPS, "tol": 0}
    return {
        RNNFAST: lambda: rf.kmeans(X, count, **options)[0],
        SKLEARN: lambda: KMeans(count, **options).fit(X).cluster_centers_,
        FAISS: with_faiss,
        NUMPY: lambda: rf.reference.kmeans(X, count, **options)[0],
    }


def _fit(X: Array, count: int) -> Calls:
    from sklearn.cluster import KMeans

    return {
        RNNFAST: lambda: rf.KMeans(count, random_state=0).fit(X).cluster_centers_,
        SKLEARN: lambda: KMeans(count, random_state=0).fit(X).cluster_centers_,
        NUMPY: lambda: rf.reference.kmeans(X, count, seed=0)[0],
    }


def _kernel(X: Array, count: int) -> Calls:
    from sklearn.metrics.pairwise import rbf_kernel

    centres, sigma = X[:count], 1.5 * X.shape[1] ** 0.5
    return {
        RNNFAST: partial(rf.rbf_kernel, X, centres, sigma),
        SKLEARN: partial(rbf_kernel, X, centres, gamma=0.5 / sigma**2),
        NUMPY: partial(rf.reference.rbf_kernel, X, centres, sigma),
    }


def _comparison(suite: str, args: argparse.Namespace) -> str:
    lines, ratios = [], []
    for shape in SHAPES:
        X = points(*shape, clustered=suite != "unclustered")
        calls = dict({"fit": _fit, "kernel": _kernel}.get(suite, _lloyd)(X, shape[2]))
        if args.no_reference:
            del calls[NUMPY]
        seconds, results = in_turn(calls, args.rounds)
        ours, theirs = results[RNNFAST], results[SKLEARN]
        if suite == "kernel":
            gap = f"{np.abs(ours - theirs).max():.0e}"
        else:
            gap = f"{inertia(X, ours) / inertia(X, theirs) - 1:+.3%}"
        ratios.append(min(seconds[SKLEARN], seconds.get(FAISS, np.inf)) / seconds[RNNFAST])
        times = [f"{seconds[name]:.3g}" for name in calls]
        lines.append([" × ".join(f"{size:,}" for size in shape), *times, f"{ratios[-1]:.1f}×", gap])
    last = "Largest difference" if suite == "kernel" else "Inertia against scikit-learn's"
    header = ["n × d × k", *(f"{name} s" for name in calls), "Against the fastest peer", last]
    return f"{tables.table(header, lines)}\n\nGeometric mean: {geometric_mean(ratios):.1f}×."


def _usage(rows: int, columns: int, count: int) -> tuple[float, int]:
    X = points(rows, columns, count, clustered=False)  # so that no size converges early
    before = status_bytes("VmRSS")
    call = partial(rf.kmeans, X, count, max_iter=_STEPS, tol=0, seed=0)
    call()
    peak = status_bytes("VmHWM") - before
    return in_turn({RNNFAST: call}, 1)[0][RNNFAST], peak


def _growth() -> str:
    rows, columns, count = SHAPES[1]
    sizes = rows, FACTOR * rows
    usages = [in_fresh_process(_usage, size, columns, count) for size in sizes]
    lines = [
        [f"{size:,} × {columns} × {count}", f"{seconds:.3g}", f"{peak / 1e6:.0f}"]
        for size, (seconds, peak) in zip(sizes, usages, strict=True)
    ]
    return tables.table(["n × d × k", "Seconds", "Peak MB beyond X"], lines)


def main() -> None:
    suites = ["lloyd", "unclustered", "fit", "kernel", "growth"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", nargs="+", choices=suites, default=suites)
    parser.add_argument("--rounds", type=int, choices=range(1, 10), default=3, metavar="1..9")
    parser.add_argument("--no-reference", action="store_true", help="do not time NumPy")
    args = parser.parse_args()
    print(tables.hardware(thread_counts()[-1], ("numpy", "scikit-learn", "faiss-cpu")))
    for suite in args.suite:
        print(
            f"\n## {suite}\n\n{_growth() if suite == 'growth' else _comparison(suite, args)}",
            flush=True,
        )


if __name__ == "__main__":
    main()
