"""Times contenders in many short turns, so that a drift in speed falls on all alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from statistics import median


def ratios_to_first(
    timers: Sequence[Callable[[], float]], rounds: int
) -> tuple[float, list[list[float]]]:
    """Return the first timer's median seconds, and each other's ratio to it in every round."""
    times: list[list[float]] = [[] for _ in timers]
    for turn in range(rounds):
        for timer, found in [*zip(timers, times, strict=True)][:: -1 if turn % 2 else 1]:
            found.append(timer())
    first, *others = times
    return median(first), [
        [other / base for other, base in zip(found, first, strict=True)] for found in others
    ]
