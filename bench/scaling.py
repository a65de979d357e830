"""Time and peak memory as a call grows. Each size runs in a fresh process."""

from __future__ import annotations

import multiprocessing
import re
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from grids import Row
from option_costs import checked_variants

from rnnfast._bench._contenders import RNNFAST, rnnfast_variants
from rnnfast._bench._timing import Timing, race
from rnnfast._bench._workload import Workload

FACTOR = 10


class Usage(NamedTuple):
    timing: Timing
    peak_bytes: int  # with the call's inputs and results; without Python and the bare weights


class Growth(NamedTuple):
    base: Usage
    longer: Usage
    wider: Usage


def _status_bytes(key: str) -> int:
    # Linux only. getrusage would not do: a child's peak starts at its parent's.
    status = Path("/proc/self/status").read_text(encoding="utf-8")
    return 1024 * int(re.findall(rf"{key}:\s*(\d+) kB", status)[0])


def _usage(row: Row, threads: Sequence[int], seconds: float) -> Usage:
    layer = replace(row, shape=row.shape._replace(steps=1, rows=1)).workload().layer
    layer._parameters()
    before = _status_bytes("VmRSS")
    work = Workload(layer, *row.shape[:2], training=row.training, **row.call_options)
    (variant,) = rnnfast_variants(work, threads[-1:])
    with variant.setting():
        for _ in range(2):  # the second call shows whether the first one's memory is used again
            variant.step()
    peak_bytes = _status_bytes("VmHWM") - before

    contenders = {RNNFAST: checked_variants(row, work, threads)}
    return Usage(race(contenders, seconds, threads[-1]).timings[RNNFAST], peak_bytes)


def measure_growth(row: Row, threads: Sequence[int], seconds: float) -> Growth:
    base = row.shape
    shapes = base, base._replace(steps=FACTOR * base.steps), base._replace(rows=FACTOR * base.rows)
    usages = []
    for shape in shapes:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            job = process.submit(_usage, replace(row, shape=shape), threads, seconds / len(shapes))
            usages.append(job.result())
    return Growth(*usages)
