"""Learning-rate schedules: functions from the number of updates so far to the rate."""

from __future__ import annotations

import math
from collections.abc import Callable

from rnnfast._base import checks

Schedule = Callable[[int], float]
_MAX_STEPS = 2**62


def one_cycle(peak: float, total_steps: int, *, warmup: float = 0.3) -> Schedule:
    """Return a schedule that warms up to a peak and then anneals to zero.

    The rate follows half a cosine from ``peak / 25`` up to `peak`, and another half down to 0. It
    stays at 0 from `total_steps` on, so build a new optimiser for each run.

    Parameters
    ----------
    peak : float
        The highest rate.
    total_steps : int
        The number of updates in the run, which is usually ``epochs * len(batches)``.
    warmup : float, default 0.3
        The share of the steps over which the rate rises, from 0 to 1.

    Returns
    -------
    callable
        A function from the number of updates so far to the rate, to pass as an optimiser's `lr`.

    Examples
    --------
    >>> from rnnfast.training import one_cycle
    >>> schedule = one_cycle(1.0, total_steps=100)
    >>> [round(schedule(step), 2) for step in (0, 30, 65, 100)]
    [0.04, 1.0, 0.5, 0.0]
    """
    peak = checks.positive("peak", peak)
    total = checks.integer("total_steps", total_steps, 1, _MAX_STEPS)
    peak_step = checks.rate("warmup", warmup) * total

    def cosine(start: float, end: float, share: float) -> float:
        return end + (start - end) * (1 + math.cos(math.pi * share)) / 2

    def rate(step: int) -> float:
        if step < peak_step:
            return cosine(peak / 25, peak, step / peak_step)
        return cosine(peak, 0, (step - peak_step) / (total - peak_step)) if step < total else 0.0

    return rate


def exponential_decay(rate: float, factor: float, every: int, *, after: int = 0) -> Schedule:
    """Return a schedule that multiplies the rate by a factor at regular intervals.

    At a given step the rate is ``rate * factor ** (max(step - after, 0) // every)``.

    Parameters
    ----------
    rate : float
        The initial rate.
    factor : float
        The multiplier, from 0 to 1.
    every : int
        The number of steps in an interval.
    after : int, default 0
        The step at which the first interval starts.

    Returns
    -------
    callable
        A function from the number of updates so far to the rate, to pass as an optimiser's `lr`.

    Examples
    --------
    >>> from rnnfast.training import exponential_decay
    >>> schedule = exponential_decay(1.0, 0.5, every=10, after=20)
    >>> [schedule(step) for step in (0, 29, 30, 40)]
    [1.0, 1.0, 0.5, 0.25]
    """
    rate = checks.positive("rate", rate)
    factor = checks.rate("factor", factor)
    every = checks.integer("every", every, 1, _MAX_STEPS)
    after = checks.integer("after", after, 0, _MAX_STEPS)
    return lambda step: rate * factor ** (max(step - after, 0) // every)
