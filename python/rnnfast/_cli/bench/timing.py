"""Times contenders in turn, so that a drift in the machine's speed falls on all alike."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from rnnfast import _core
from rnnfast._base.threads import get_num_threads, set_num_threads
from rnnfast._base.types import Array

_ROUNDS = 7
# A call this long needs no warm-up, as cold caches and sleeping threads add little to it.
_LONG_CALL_SECONDS = 0.1
# A variant drops out once its fastest call is this far behind its contender's best median.
_PRUNING_RATIO = 1.2


@dataclass(frozen=True, eq=False)
class Variant:
    """One way to run a contender. Only `step` is timed."""

    threads: int | None  # None where the count cannot be set
    setting: Callable[[], contextlib.AbstractContextManager[Any]]
    step: Callable[[], Any]
    tensors: Callable[[Any], dict[str, Array]]  # names what `step` returned
    form: str = ""  # such as "eager" or "scripted", for a contender that has several


Contenders = Mapping[str, Sequence[Variant]]


class Timing(NamedTuple):
    """The median seconds of a contender's best variant."""

    seconds: float
    threads: int | None
    form: str = ""
    tail: float = 0  # the 99th percentile of all its calls


class Race(NamedTuple):
    timings: dict[str, Timing]
    peak: float  # float32 FLOP/s of multiply-adds alone


def thread_counts() -> list[int]:
    """Return the powers of two and the maximum. Call it before torch changes OpenMP's default."""
    max_threads = get_num_threads()
    return sorted({2**power for power in range(max_threads.bit_length())} | {max_threads})


@contextlib.contextmanager
def rnnfast_threads(count: int) -> Iterator[None]:
    before = get_num_threads()
    set_num_threads(count)
    try:
        yield
    finally:
        set_num_threads(None)
        if get_num_threads() != before:
            set_num_threads(before)


def wait_until_idle() -> None:
    """Wait for thread pools to stop spinning on the cores that the next contender needs."""
    # The system may count other threads' time only every 10 ms.
    pause, max_pauses = 0.012, 40
    for _ in range(max_pauses):
        before = time.process_time()
        time.sleep(pause)
        if time.process_time() - before < pause / 10:
            return


def time_calls(variant: Variant, seconds: float, warm_up: bool) -> list[float]:
    """Call the variant for about `seconds`, and at least once, and return each call's time."""
    wait_until_idle()
    step, clock = variant.step, time.perf_counter
    calls: list[float] = []
    with variant.setting():
        begun = clock()
        while warm_up:
            step()
            warm_up = clock() - begun < seconds / 5
        while not calls or clock() - begun < seconds:
            start = clock()
            step()
            calls.append(clock() - start)
    return calls


def _peak(threads: int) -> float:
    wait_until_idle()
    with rnnfast_threads(threads):
        return max(_core.multiply_add_peak() for _ in range(2))  # the first wakes the threads


def race(contenders: Contenders, seconds: float, threads: int, min_rounds: int = 3) -> Race:
    """Time variants that have each run once already, for about `seconds` in all.

    Each round gives every variant an equal share of the time, and alternate rounds reverse the
    order. A variant's score is the median of its rounds' medians. From the second round on, slow
    variants are dropped: if a contender's best score is 10 ms, any of its variants that has never
    run in 12 ms goes, and the others get its time.

    `min_rounds` are run however long they take. The peak is measured on `threads` threads.
    """
    deadline = time.perf_counter() + seconds
    running = {name: list(variants) for name, variants in contenders.items()}
    medians: dict[Variant, list[float]] = {}
    fastest: dict[Variant, float] = {}
    every_call: dict[Variant, list[float]] = {}
    peaks = []

    def score(variant: Variant) -> float:
        return median(medians[variant])

    for done in range(_ROUNDS):
        order = [variant for variants in running.values() for variant in variants]
        left = deadline - time.perf_counter()
        if left <= 0 and done >= min_rounds:
            break
        share = max(left, 0) / (_ROUNDS - done) / (len(order) + 1)
        peaks.append(_peak(threads))
        for variant in order[:: -1 if done % 2 else 1]:
            calls = time_calls(variant, share, fastest.get(variant, 0) < _LONG_CALL_SECONDS)
            medians.setdefault(variant, []).append(median(calls))
            every_call.setdefault(variant, []).extend(calls)
            fastest[variant] = min(*calls, fastest.get(variant, calls[0]))
        if done > 0:
            for variants in running.values():
                limit = _PRUNING_RATIO * min(map(score, variants))
                variants[:] = [variant for variant in variants if fastest[variant] <= limit]

    best = {name: min(variants, key=score) for name, variants in running.items()}
    timings = {
        name: Timing(
            score(winner), winner.threads, winner.form, float(np.quantile(every_call[winner], 0.99))
        )
        for name, winner in best.items()
    }
    # Interference only lowers a reading of the peak, so the highest is the most accurate.
    return Race(timings, max(peaks))
