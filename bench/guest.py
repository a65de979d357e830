"""What rnnfast costs its host: the import, and its default threads beside a busy process."""

from __future__ import annotations

import blas_defaults  # noqa: F401

# isort: split
import argparse
import subprocess
import sys
import time
from statistics import mean, median

import tables
from grids import GRIDS, Row

import rnnfast as rf
from rnnfast._cli.bench.contenders import rnnfast_variants

_IMPORT = (
    "import numpy, time; t = time.perf_counter(); import rnnfast; print(time.perf_counter() - t)"
)


def _import_seconds() -> float:
    command = [sys.executable, "-c", _IMPORT]
    return median(float(subprocess.check_output(command)) for _ in range(9))


def _beside_busy_process(row: Row, seconds: float) -> list[str]:
    """Means, as the harm is in rare long stalls, which a median would hide."""
    step = rnnfast_variants(row.workload(), [1])[0].step
    step()
    means: dict[int | None, list[float]] = {1: [], None: []}
    for threads in (1, None, None, 1):
        rf.set_num_threads(threads)
        start, calls = time.perf_counter(), 0
        while (spent := time.perf_counter() - start) < seconds / 4:
            step()
            calls += 1
        means[threads].append(spent / calls)
    one, default = map(mean, means.values())
    return [
        f"{row.name} {row.mode}",
        f"{one * 1e3:.3g}",
        f"{default * 1e3:.3g}",
        f"{default / one:.2f}×",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=4, help="timing per row (default: 4)")
    seconds = parser.parse_args().seconds
    print(f"`import rnnfast` adds {_import_seconds() * 1e3:.0f} ms to NumPy's.\n")
    rows = [row for row in GRIDS["inference"] + GRIDS["training"] if row.cell == "LSTM"]
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            lines = [_beside_busy_process(row, seconds) for row in rows]
        finally:
            busy.kill()
    print(tables.table(["Row", "One thread, ms", "Default threads, ms", "Time"], lines))


if __name__ == "__main__":
    main()
