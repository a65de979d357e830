"""Times training, K-means and an RBF network on one and two MPI ranks."""

from __future__ import annotations

import blas_defaults  # noqa: F401

# isort: split
import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import tables

import rnnfast as rf

# Ranks, threads of each, and the work as a multiple of the usual.
LAYOUTS = {"one": (1, 1, 1), "threads": (1, 2, 1), "ranks": (2, 1, 1), "doubled": (2, 1, 2)}


def _of_training(result: Any) -> float:
    first, *_, last = result.history.epochs
    return float(last.seconds - first.seconds) / int(last.steps - first.steps)


def _language_model(comm: Any, scale: int, words: int, steps: int, **options: Any) -> float:
    """Every word occurs, so the vocabulary has its full size."""
    rows, count = 32 * scale, 32 * scale * options["window"] * steps
    ids = np.random.default_rng(0).permutation(count) % words
    text = " ".join(map(str, np.array_split(ids, comm.size)[comm.rank]))
    options |= {"unit": "word", "batch_size": rows, "holdout": 0, "epochs": 2, "progress": False}
    return _of_training(rf.lm.train(text, **options, comm=comm))


def _recogniser(comm: Any, scale: int) -> float:
    rng, count = np.random.default_rng(comm.rank), 400 * scale // comm.size
    audio = [rng.standard_normal((frames, 40)) for frames in rng.integers(100, 500, count)]
    texts = ["".join(rng.choice([*"abcdefgh "], 15)) for _ in audio]
    options: dict[str, Any] = {"batch_size": 8 * scale, "holdout": 0, "epochs": 2}
    return _of_training(rf.speech.train(audio, texts=texts, **options, progress=False, comm=comm))


def _fit(estimator: Any, comm: Any, scale: int) -> float:
    X = np.random.default_rng(comm.rank).standard_normal((300_000 * scale // comm.size, 32), "f")
    comm.Barrier()
    start = time.perf_counter()
    estimator.fit(X, np.sin(X[:, 0]), comm=comm)
    return time.perf_counter() - start


JOBS: dict[str, Callable[[Any, int], float]] = {
    "`lm train`'s default LSTM, a step": partial(_language_model, words=64, steps=16, window=64),
    "`rhn-ptb-small`, a step": partial(
        _language_model, words=9998, steps=9, window=35, preset="rhn-ptb-small"
    ),
    "`speech train`'s default recogniser, a step": _recogniser,
    # Not k-means++, for which ranks use a sample and one process all the rows.
    "`KMeans`, a fit": partial(_fit, rf.KMeans(256, init="random", n_init=1, max_iter=40)),
    "`RBFRegressor`, a fit": partial(_fit, rf.RBFRegressor(256, centers="random")),
}


def _run_as_rank(layout: str) -> None:
    from mpi4py import MPI

    _, threads, scale = LAYOUTS[layout]
    rf.set_num_threads(threads)
    results = {name: job(MPI.COMM_WORLD, scale) for name, job in JOBS.items()}
    if MPI.COMM_WORLD.rank == 0:
        print(json.dumps(results))


def _launch(layout: str) -> Any:
    mpiexec = [str(Path(sys.executable).with_name("mpiexec")), "-n", str(LAYOUTS[layout][0])]
    return json.loads(subprocess.check_output([*mpiexec, sys.executable, __file__, "--as", layout]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="of every layout in turn")
    parser.add_argument("--as", dest="layout", choices=LAYOUTS, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.layout:
        _run_as_rank(args.layout)
        return
    rounds = [{layout: _launch(layout) for layout in LAYOUTS} for _ in range(args.rounds)]
    measured = []
    for name in JOBS:
        seconds = {layout: median(run[layout][name] for run in rounds) for layout in LAYOUTS}
        gains = (LAYOUTS[key][2] * seconds["one"] / value for key, value in seconds.items())
        pairs = zip(seconds.values(), gains, strict=True)
        measured.append([name, *(f"{taken * 1e3:,.0f} ({gain:.2f}×)" for taken, gain in pairs)])
    header = ["ms (throughput)", "1 rank, 1 thread", "1 rank, 2 threads", "2 ranks"]
    print(tables.hardware(2, ("numpy", "mpi4py", "mpich")) + "\n")
    print(tables.table([*header, "2 ranks, twice the rows"], measured))


if __name__ == "__main__":
    main()
