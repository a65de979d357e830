"""The memory of BPTT over a very long sequence, with checkpoints."""

from __future__ import annotations

import math
import time
from typing import NamedTuple

from grids import Row
from scaling import in_fresh_process, status_bytes


class Footprint(NamedTuple):
    every: int
    seconds: float
    array_bytes: int  # x, y and their gradients
    other_bytes: int  # the rest of the peak, the weights included


def _footprint(row: Row) -> Footprint:
    before = status_bytes("VmRSS")
    work = row.workload()
    every = math.isqrt(work.steps)
    start = time.perf_counter()
    y, _, backward = work.layer.vjp(work.x, rng=0, checkpoint_every=every)
    dx = backward(work.dy).x
    seconds = time.perf_counter() - start
    arrays = sum(array.nbytes for array in (work.x, y, dx, work.dy))
    return Footprint(every, seconds, arrays, status_bytes("VmHWM") - before - arrays)


def measure_footprint(row: Row) -> Footprint:
    return in_fresh_process(_footprint, row)
