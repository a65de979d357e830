"""What one option costs, beside the same layer without it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from grids import Row

from rnnfast._cli.bench.compare import require_agreement
from rnnfast._cli.bench.contenders import NUMPY, RNNFAST, numpy_variants, rnnfast_variants
from rnnfast._cli.bench.timing import Timing, Variant, race
from rnnfast._cli.bench.workload import Workload

_STEPS_BEFORE_CHAOS = 8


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


def checked_variants(row: Row, work: Workload, threads: Sequence[int]) -> list[Variant]:
    """rnnfast's variants for a row, once it has agreed with the reference."""
    checked = work
    if work.layer.layer_norm:
        # Its first weights make a chaotic network: over a long sequence the reference's own
        # float32 and float64 results part company.
        checked = replace(row, shape=row.shape._replace(steps=_STEPS_BEFORE_CHAOS)).workload()
    reference = numpy_variants(checked, threads[-1:])
    require_agreement({RNNFAST: rnnfast_variants(checked, threads), NUMPY: reference})
    return rnnfast_variants(work, threads)


def measure_cost(row: Row, threads: Sequence[int], seconds: float) -> Cost:
    plain, with_option = row.plain().workload(), row.workload()
    contenders = {
        "plain": checked_variants(row.plain(), plain, threads),
        "option": checked_variants(row, with_option, threads),
    }
    timings = race(contenders, seconds, max(threads)).timings
    return Cost(timings["plain"], timings["option"], with_option.flops / plain.flops)
