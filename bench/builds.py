"""Times the same rows on several builds, such as OpenMP's and the pool's, or under Wine.

Each build is a command that starts its Python. The first is started twice, and its ratio to itself
is the noise. For example: python bench/builds.py .venv/bin/python .ci/cross/wine-python
"""

from __future__ import annotations

import blas_defaults  # noqa: F401

# isort: split
import argparse
import contextlib
import functools
import shlex
import subprocess
import sys
from statistics import geometric_mean, median

import tables
from grids import GRIDS, OPTION_COSTS
from pairs import ratios_to_first

from rnnfast._cli.bench.contenders import rnnfast_variants
from rnnfast._cli.bench.timing import Variant, thread_counts, time_calls, wait_until_idle

ROWS = {
    f"{row.name} {row.mode}": row
    for grid in (GRIDS["inference"], GRIDS["training"], GRIDS["rhn"], OPTION_COSTS)
    for row in grid
}
_DEFAULT = [f"{row.name} {row.mode}" for row in GRIDS["inference"] + GRIDS["training"]]


def serve(threads: int, seconds: float) -> None:
    """Answer each row's name on stdin with the median seconds of its calls."""

    @functools.lru_cache(1)
    def variant(name: str) -> Variant:
        return rnnfast_variants(ROWS[name].workload(), [threads])[0]

    for line in sys.stdin:
        calls = time_calls(variant(line.strip()), seconds, warm_up=True)
        wait_until_idle()
        print(median(calls), flush=True)


def _ask(process: subprocess.Popen[str], name: str) -> float:
    assert process.stdin and process.stdout
    print(name, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def _compare(processes: list[subprocess.Popen[str]], name: str, rounds: int) -> list[float]:
    """Return the first build's seconds, and then each other's median ratio to it."""
    timers = [functools.partial(_ask, process, name) for process in processes]
    seconds, ratios = ratios_to_first(timers, rounds)
    return [seconds, *map(median, ratios)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("builds", nargs="*", metavar="COMMAND")
    parser.add_argument("--rows", nargs="+", help="parts of names (default: the two main grids)")
    parser.add_argument("--threads", type=int, default=thread_counts()[-1])
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--seconds", type=float, default=0.05, help="for a build in each round")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        serve(args.threads, args.seconds)
        return

    names = [n for n in ROWS if any(part in n for part in args.rows)] if args.rows else _DEFAULT
    flags = [__file__, "--serve", f"--threads={args.threads}", f"--seconds={args.seconds}"]
    pipe = subprocess.PIPE
    with contextlib.ExitStack() as stack:
        processes = [
            stack.enter_context(
                subprocess.Popen([*shlex.split(build), *flags], stdin=pipe, stdout=pipe, text=True)
            )
            for build in (args.builds[0], *args.builds)
        ]
        results = {name: _compare(processes, name, args.rounds) for name in names}
    lines = [
        [name, f"{seconds * 1e3:.3g}", *(f"{ratio:.2f}" for ratio in ratios)]
        for name, (seconds, *ratios) in results.items()
    ]
    means = [*map(geometric_mean, zip(*results.values(), strict=True))][1:]
    lines.append(["Geometric mean", "", *(f"{mean:.3f}" for mean in means)])
    others = [f"Build {number}" for number in range(2, len(args.builds) + 1)]
    print(tables.table(["Row", "Build 1, ms", "Itself", *others], lines))


if __name__ == "__main__":
    main()
