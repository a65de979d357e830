"""Learning rates as functions of the step number, which starts at 0."""

from __future__ import annotations

import math
from collections.abc import Callable

from rnnfast._base import checks

Schedule = Callable[[int], float]
_MAX_STEPS = 2**62


def one_cycle(peak: float, total_steps: int, *, warmup: float = 0.3) -> Schedule:
    """Half a cosine up from peak / 25, over the share `warmup` of the steps, and half down to 0."""
    peak = checks.positive("peak", peak)
    total = checks.integer("total_steps", total_steps, 1, _MAX_STEPS)
    top = checks.rate("warmup", warmup) * total

    def between(start: float, end: float, share: float) -> float:
        return end + (start - end) * (1 + math.cos(math.pi * share)) / 2

    def rate(step: int) -> float:
        if step < top:
            return between(peak / 25, peak, step / top)
        return between(peak, 0, (step - top) / (total - top)) if step < total else 0.0

    return rate


def exponential_decay(rate: float, factor: float, every: int, *, after: int = 0) -> Schedule:
    """`rate`, multiplied by `factor` for each `every` steps that have passed since step `after`."""
    rate = checks.positive("rate", rate)
    factor = checks.rate("factor", factor)
    every = checks.integer("every", every, 1, _MAX_STEPS)
    after = checks.integer("after", after, 0, _MAX_STEPS)
    return lambda step: rate * factor ** (max(step - after, 0) // every)
