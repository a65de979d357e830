"""Time and peak memory as a call grows. Each size runs in a fresh process."""

from __future__ import annotations

import multiprocessing
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from grids import Row
from option_costs import checked_variants

from rnnfast._cli.bench.contenders import RNNFAST, rnnfast_variants
from rnnfast._cli.bench.timing import Timing, race
from rnnfast._cli.bench.workload import Workload

FACTOR = 10
_Result = TypeVar("_Result")


class Usage(NamedTuple):
    timing: Timing
    peak_bytes: int  # with the call's inputs and results; without Python and the bare weights


class Growth(NamedTuple):
    base: Usage
    longer: Usage
    wider: Usage


def status_bytes(key: str) -> int:
    # Linux only. getrusage would not do: a child's peak starts at its parent's.
    status = Path("/proc/self/status").read_text(encoding="utf-8")
    return 1024 * int(re.findall(rf"{key}:\s*(\d+) kB", status)[0])


def in_fresh_process(function: Callable[..., _Result], *arguments: Any) -> _Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def _usage(row: Row, threads: Sequence[int], seconds: float) -> Usage:
    layer = replace(row, shape=row.shape._replace(steps=1, rows=1)).workload().layer
    layer._parameters()
    before = status_bytes("VmRSS")
    work = Workload(layer, *row.shape[:2], training=row.training, **row.call_options)
    (variant,) = rnnfast_variants(work, threads[-1:])
    with variant.setting():
        for _ in range(2):  # the second call shows whether the first one's memory is used again
            variant.step()
    peak_bytes = status_bytes("VmHWM") - before

    contenders = {RNNFAST: checked_variants(row, work, threads)}
    return Usage(race(contenders, seconds, threads[-1]).timings[RNNFAST], peak_bytes)


def measure_growth(row: Row, threads: Sequence[int], seconds: float) -> Growth:
    base = row.shape
    shapes = base, base._replace(steps=FACTOR * base.steps), base._replace(rows=FACTOR * base.rows)
    share = seconds / len(shapes)
    return Growth(
        *(in_fresh_process(_usage, replace(row, shape=shape), threads, share) for shape in shapes)
    )
