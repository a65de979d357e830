"""Fits an RBF network on many rows or many classes, and prints the process's peak memory."""

from __future__ import annotations

import argparse
import re
import time
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

import rnnfast as rf
from rnnfast._base.types import Array

_TEST_ROWS = 5000
_COLUMNS, _TERMS_IN_A_ROW, _TOPICS = 100_000, 20, 10


def documents(rows: int, rng: np.random.Generator) -> tuple[Any, Array]:
    """Draw terms by Zipf's law. A fifth of a row's terms are shifted to columns of its topic."""
    topics = rng.integers(_TOPICS, size=rows)
    columns = np.empty((rows, _TERMS_IN_A_ROW), np.int32)
    for place in range(_TERMS_IN_A_ROW):
        ranks = np.exp(rng.uniform(0, np.log(_COLUMNS), rows)).astype(np.int32)
        shift = topics * (_COLUMNS // _TOPICS) * (rng.random(rows) < 0.2)
        columns[:, place] = (ranks + shift) % _COLUMNS
    values = np.full(columns.size, _TERMS_IN_A_ROW**-0.5, np.float32)
    starts = np.arange(0, columns.size + 1, _TERMS_IN_A_ROW, dtype=np.int32)
    X = sparse.csr_array((values, columns.ravel(), starts), (rows, _COLUMNS))
    X.sum_duplicates()
    return X, topics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=("rows", "classes"))
    parser.add_argument("--rows", type=int, help="default: 2,000,000 or 20,000")
    args = parser.parse_args()
    rng = np.random.default_rng(0)
    if args.case == "rows":
        model = rf.RBFClassifier(direct=True, random_state=0)
        (X, y), test = documents(args.rows or 2_000_000, rng), documents(_TEST_ROWS, rng)
    else:
        model, means = rf.RBFClassifier(random_state=0), 2 * rng.normal(size=(1000, 20))
        labels = np.arange(args.rows or 20_000) % 1000, np.arange(_TEST_ROWS) % 1000
        (X, y), test = ((means[each] + rng.normal(size=(len(each), 20)), each) for each in labels)
    started = time.perf_counter()
    model.fit(X, y)
    seconds = time.perf_counter() - started
    status = Path("/proc/self/status").read_text()
    peaks = {name: int(size) * 1024 / 1e6 for name, size in re.findall(r"Vm(\w+):\s+(\d+)", status)}
    print(
        f"{X.shape[0]:,} × {X.shape[1]:,} in {len(model.classes_):,} classes: {seconds:.0f} s, "
        f"{peaks['HWM']:,.0f} MB resident and {peaks['Peak']:,.0f} MB of address space at the "
        f"peak, accuracy {model.score(*test):.1%}"
    )


if __name__ == "__main__":
    main()
