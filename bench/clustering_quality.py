"""K-means on real and awkward data: local optima, frames of speech, far values and ordered batches.

RNNFAST_DATA=DIR python bench/clustering_quality.py
"""

from __future__ import annotations

import blas_defaults  # noqa: F401

# isort: split
import argparse
from functools import partial
from statistics import median
from typing import Any

import kaldi_native_fbank
import numpy as np
import soundfile
import tables
from clustering import SHAPES, Calls, in_turn, inertia, points
from corpora import folder_of
from sklearn.cluster import KMeans, MiniBatchKMeans
from threadpoolctl import threadpool_limits

import rnnfast as rf
from rnnfast._base.types import Array

_SEEDS = 10
_OURS: dict[str, Any] = {"rnnfast": rf.KMeans, "`refine=False`": partial(rf.KMeans, refine=False)}
_CENTRES, _STEPS, _BINS, _SPLICED = 1024, 10, 40, 11


def _sipu(name: str) -> tuple[Array, int, float]:
    """The points in the order of their file, their number of clusters, and the true inertia."""
    X, labels = (np.loadtxt(folder_of("sipu") / f"{name}.{part}") for part in ("data", "labels"))
    means = np.array([X[labels == label].mean(0) for label in np.unique(labels)])
    return X, len(means), inertia(X, means)


def optima(args: argparse.Namespace) -> str:
    """Default fits, with ten seeds."""
    models = _OURS | {"scikit-learn": KMeans}
    lines = []
    for name in ("s1", "a3", "birch2"):
        X, count, best = _sipu(name)
        runs = [
            in_turn(
                {
                    key: partial(kind(count, random_state=seed).fit, X)
                    for key, kind in models.items()
                },
                args.rounds,
            )
            for seed in range(_SEEDS)
        ]
        for key in models:
            excess = [inertia(X, fits[key].cluster_centers_) / best - 1 for _, fits in runs]
            found = f"{sum(value < 1e-3 for value in excess)} of {_SEEDS}"
            time = f"{1e3 * median(seconds[key] for seconds, _ in runs):.1f}"
            lines.append(
                [f"{name}, {key}", found, f"{median(excess):+.2%}", f"{max(excess):+.2%}", time]
            )
    return tables.table(["Data, fit", "Within 0.1%", "Median", "Worst", "Median ms"], lines)


def spliced_frames() -> Array:
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.samp_freq, options.frame_opts.dither = 8000, 0
    options.mel_opts.num_bins = _BINS
    parts = []
    for path in sorted((folder_of("fsdd") / "recordings").glob("*.wav")):
        bank = kaldi_native_fbank.OnlineFbank(options)
        bank.accept_waveform(8000, (32768 * soundfile.read(path)[0]).tolist())
        bank.input_finished()
        frames = np.array([bank.get_frame(index) for index in range(bank.num_frames_ready)])
        near = np.arange(len(frames))[:, None] + np.arange(_SPLICED) - _SPLICED // 2
        parts.append(frames[near.clip(0, len(frames) - 1)].reshape(len(frames), -1))
    return np.concatenate(parts, dtype=np.float32)


def frames(args: argparse.Namespace) -> str:
    """Many centres in many dimensions, on one thread."""
    from superkmeans import SuperKMeans

    X = spliced_frames()

    def ours(**options: Any) -> Array:
        return rf.kmeans(X, _CENTRES, seed=0, **options)[0]

    def theirs(**options: Any) -> Any:
        return SuperKMeans(_CENTRES, X.shape[1], n_threads=1, **options).train(X)

    every_row = {"sampling_fraction": 1.0, "early_termination": False}
    calls: Calls = {
        "rnnfast, 10 steps from random rows": partial(
            ours, init="random", n_init=1, max_iter=_STEPS, tol=0
        ),
        "superkmeans, flat, 10 steps": partial(
            theirs, hierarchical=False, iters=_STEPS, **every_row
        ),
        'rnnfast, `init="hierarchical", max_iter=1`': partial(
            ours, init="hierarchical", max_iter=1
        ),
        "superkmeans, its default (hierarchical)": theirs,
    }
    rf.set_num_threads(1)
    with threadpool_limits(1):
        seconds, centres = in_turn(calls, args.rounds)
    rf.set_num_threads(None)
    lines = [
        [key, f"{seconds[key]:.2f}", f"{inertia(X, centres[key]) / len(X):.1f}"] for key in calls
    ]
    return tables.table(
        [f"{len(X):,} × {X.shape[1]} × {_CENTRES:,}", "Seconds", "Inertia a row"], lines
    )


def far_value(args: argparse.Namespace) -> str:
    """Twenty steps, where one first centre is a row with a far value."""
    X, count = points(*SHAPES[1]), SHAPES[1][2]
    spoilt = X.copy()
    spoilt[0, 0] = 1e9
    calls = {
        name: partial(rf.kmeans, rows, count, init=rows[:count], max_iter=20, tol=0)
        for name, rows in (("clean", X), ("one value of 1e9", spoilt))
    }
    seconds = in_turn(calls, args.rounds)[0]
    return tables.table(["Rows", "Seconds"], [[name, f"{seconds[name]:.2f}"] for name in calls])


def batches(args: argparse.Namespace) -> str:
    """The median inertia beyond the true means', after one pass of `partial_fit` in file order."""
    models = _OURS | {"MiniBatchKMeans": MiniBatchKMeans}
    lines = []
    for name in ("s1", "a3", "birch2"):
        X, count, best = _sipu(name)
        lines.append([name])
        for kind in models.values():
            fits = [kind(count, random_state=seed) for seed in range(_SEEDS)]
            for model in fits:
                for batch in np.array_split(X, 20):
                    model.partial_fit(batch)
            excess = median(inertia(X, model.cluster_centers_) for model in fits) / best - 1
            lines[-1].append(f"{excess:+,.1%}")
    return tables.table(["20 batches", *models], lines)


def main() -> None:
    suites = {suite.__name__: suite for suite in (optima, frames, far_value, batches)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", nargs="+", choices=suites, default=suites)
    parser.add_argument("--rounds", type=int, choices=range(1, 10), default=3, metavar="1..9")
    args = parser.parse_args()
    print(tables.hardware(rf.get_num_threads(), ("numpy", "scikit-learn", "superkmeans")))
    for name in args.suite:
        print(f"\n## {name}\n\n{suites[name](args)}", flush=True)


if __name__ == "__main__":
    main()
