"""What one option costs, beside the same layer without it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from grids import Row
from rnnfast._bench._compare import enter
from rnnfast._bench._contenders import NUMPY, RNNFAST, numpy_variants
from rnnfast._bench._timing import Timing, race


class Cost(NamedTuple):
    plain: Timing
    with_option: Timing
    arithmetic: float  # the products' FLOPs, relative to the plain layer's

    @property
    def time(self) -> float:
        return self.with_option.seconds / self.plain.seconds

    @property
    def beyond_arithmetic(self) -> float:
        """The share by which the time exceeds the plain layer's for as many FLOPs."""
        return self.time / self.arithmetic - 1


def measure_cost(row: Row, threads: Sequence[int], seconds: float) -> Cost:
    plain, with_option = row.plain().workload(), row.workload()
    # The two compute different things, so each is checked against the reference.
    contenders = {
        name: enter(work, {NUMPY: lambda w, _: numpy_variants(w, threads[:1])}, threads)[RNNFAST]
        for name, work in (("plain", plain), ("option", with_option))
    }
    timings = race(contenders, seconds, max(threads)).timings
    return Cost(timings["plain"], timings["option"], with_option.flops / plain.flops)
