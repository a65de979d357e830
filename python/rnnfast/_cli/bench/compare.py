"""Checks that contenders agree, then times them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rnnfast import _core
from rnnfast._base import checks
from rnnfast._base.types import Array
from rnnfast._cli.bench.contenders import (
    FLOAT32,
    NUMPY,
    RNNFAST,
    Contender,
    numpy_variants,
    rnnfast_variants,
)
from rnnfast._cli.bench.timing import Contenders, Timing, Variant, race, thread_counts
from rnnfast._cli.bench.workload import Workload
from rnnfast.layers import Recurrent

# Each contender rounds to a lower precision in its own way.
TOLERANCE = {"float32": 1e-4, "float64": 1e-10, "bfloat16": 0.1, "int8": 0.1}
# These variables can make OpenBLAS use slower kernels. It reads them once, when it loads.
BLAS_OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


class DisagreementError(ValueError):
    """Two contenders computed different things, so their times cannot be compared."""


class Comparison(NamedTuple):
    flops: int
    peak: float  # FLOP/s in the workload's dtype, on the most threads
    timings: dict[str, Timing]

    def rate(self, name: str) -> float:
        """Return this contender's FLOP/s."""
        return self.flops / self.timings[name].seconds

    def speedup(self, name: str) -> float:
        """Return this contender's time divided by rnnfast's."""
        return self.timings[name].seconds / self.timings[RNNFAST].seconds

    @property
    def fastest_peer(self) -> str | None:
        """The fastest other library, not counting the NumPy reference."""
        peers = self.timings.keys() - {RNNFAST, FLOAT32, NUMPY}
        return min(peers, key=self.speedup, default=None)

    @property
    def peer_speedup(self) -> float | None:
        return self.speedup(peer) if (peer := self.fastest_peer) else None


def _run_once(variant: Variant) -> dict[str, Array]:
    with variant.setting():
        return variant.tensors(variant.step())


def _difference(
    found: dict[str, Array], expected: dict[str, Array], precision: str | None
) -> str | None:
    """Describe the first tensor that differs beyond the tolerance, if there is one."""
    if unshared := found.keys() ^ expected.keys():
        return f"only one of them gives {min(unshared)}"
    for name, wanted in expected.items():
        if found[name].shape != wanted.shape:
            return f"{name} has shape {found[name].shape}, not {wanted.shape}"
        error, largest = np.abs(found[name] - wanted).max(), np.abs(wanted).max()
        # The kernels flush subnormal numbers to zero, so a vanished gradient has no exact digits.
        limits = np.finfo(wanted.dtype)
        allowed = max(TOLERANCE[precision or wanted.dtype.name] * largest, limits.tiny / limits.eps)
        if not (np.isfinite(error) and error <= allowed):
            return f"{name} differs by {error:.2g}, on values up to {largest:.2g}"
    return None


def require_agreement(contenders: Contenders, precision: str | None = None) -> None:
    """Run every variant once, and compare each tensor that it gives with rnnfast's."""
    expected = _run_once(contenders[RNNFAST][0])
    for name, variants in contenders.items():
        for variant in variants:
            if difference := _difference(_run_once(variant), expected, precision):
                raise DisagreementError(f"{name} disagrees with rnnfast: {difference}")


def agreeing_variants(
    work: Workload, others: Mapping[str, Contender], threads: Sequence[int]
) -> dict[str, list[Variant]]:
    """Return the variants of rnnfast and of the others that can do the work, if they all agree."""
    makers = {RNNFAST: rnnfast_variants, **others}
    contenders = {name: found for name, make in makers.items() if (found := make(work, threads))}
    require_agreement(contenders, work.layer.precision)
    return contenders


def compare(
    work: Workload,
    others: Mapping[str, Contender],
    threads: Sequence[int],
    seconds: float,
    min_rounds: int = 3,
) -> Comparison:
    timings, peak = race(
        agreeing_variants(work, others, threads), seconds, max(threads), min_rounds
    )
    # A vector holds half as many doubles.
    return Comparison(work.flops, peak * 4 / work.layer.dtype.itemsize, timings)


def time_on_each_count(work: Workload, most: int, seconds: float) -> dict[int, float]:
    """Return rnnfast's median seconds on 1, 2, 3, 4, 6, 8, 12, ... and `most` threads."""
    most = min(most, _core.machine()[0])
    steps = {base << power for base in (1, 3) for power in range(most.bit_length())}
    counts = sorted({count for count in steps if count < most} | {most})
    variants = rnnfast_variants(work, counts)
    require_agreement({RNNFAST: variants})
    timings = race({str(variant.threads): [variant] for variant in variants}, seconds, most).timings
    return {count: timings[str(count)].seconds for count in counts}


def against_reference(
    layer: Recurrent, steps: int, rows: int, *, training: bool, seconds: float
) -> tuple[float, float]:
    """Return the median times of rnnfast and of the NumPy reference, taking about `seconds`."""
    # Fresh weights run as fast, and trained ones can magnify rounding beyond the tolerance.
    untrained = type(layer)(**layer._config(), seed=0)
    sizes = checks.integer("steps", steps, 1), checks.integer("rows", rows, 1)
    work = Workload(untrained, *sizes, training=training)
    timings = compare(work, {NUMPY: numpy_variants}, thread_counts(), seconds, 1).timings
    return timings[RNNFAST].seconds, timings[NUMPY].seconds
