"""What one option costs, beside the same layer without it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import median
from typing import NamedTuple

from grids import Row
from pairs import ratios_to_first

from rnnfast._cli.bench.compare import require_agreement
from rnnfast._cli.bench.contenders import NUMPY, RNNFAST, numpy_variants, rnnfast_variants
from rnnfast._cli.bench.timing import Variant, time_calls
from rnnfast._cli.bench.workload import Workload

_STEPS_BEFORE_CHAOS = 8
# The true median lies between the 6th and the 16th of 21 samples 97% of the time.
_PAIRS, _LOW, _HIGH = 21, 5, 15


class Cost(NamedTuple):
    plain: float  # seconds
    time: float  # relative to the plain layer's
    interval: tuple[float, float]  # the confidence interval of `time`
    arithmetic: float  # the products' FLOPs, relative to the plain layer's

    @property
    def beyond_arithmetic(self) -> float | None:
        """The share by which the time exceeds the plain layer's for as many FLOPs, if it shows."""
        low, high = self.interval
        return None if low <= self.arithmetic <= high else self.time / self.arithmetic - 1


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
    def timer(row: Row, work: Workload) -> Callable[[], float]:
        (variant,) = checked_variants(row, work, threads[-1:])
        return lambda: median(time_calls(variant, seconds / _PAIRS / 2, warm_up=True))

    plain, with_option = row.plain().workload(), row.workload()
    base, (ratios,) = ratios_to_first([timer(row.plain(), plain), timer(row, with_option)], _PAIRS)
    ratios.sort()
    interval = ratios[_LOW], ratios[_HIGH]
    return Cost(base, median(ratios), interval, with_option.flops / plain.flops)
