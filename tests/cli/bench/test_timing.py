"""The race runs on a made-up clock, so that nothing here depends on the machine's speed."""

import contextlib
import itertools

import pytest

import rnnfast as rf
from rnnfast._cli.bench import timing
from rnnfast._cli.bench.compare import Comparison
from rnnfast._cli.bench.timing import Timing, Variant, race, thread_counts


class Clock:
    def __init__(self):
        self.now = self.busy_until = 0.0
        self.calls = []

    def perf_counter(self):
        return self.now

    def process_time(self):
        return min(self.now, self.busy_until)

    def sleep(self, seconds):
        self.now += seconds

    def variant(self, name, threads, *costs, spins=0.0):
        costs = itertools.cycle(costs)

        def step():
            if self.calls and self.calls[-1] != (name, threads):
                assert self.now >= self.busy_until, "another contender's threads still spin"
            self.calls.append((name, threads))
            self.now += next(costs)
            self.busy_until = self.now + spins

        return Variant(threads, contextlib.nullcontext, step, dict)


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(timing, "time", Clock())
    monkeypatch.setattr(timing._core, "multiply_add_peak", lambda: 1e9 * rf.get_num_threads())
    return timing.time


def test_each_contender_gets_the_median_of_its_best_variant(clock):
    outliers = 0.002, 0.002, 0.002, 0.002, 0.0001, 0.02
    contenders = {
        "a": [clock.variant("a", 1, 0.003), clock.variant("a", 2, *outliers, spins=0.1)],
        "b": [clock.variant("b", 1, 0.004), clock.variant("b", 2, 0.009)],
    }
    timings, peak = race(contenders, 10, threads=1)
    assert timings["a"] == pytest.approx((0.002, 2, "", 0.02))
    assert timings["b"] == pytest.approx((0.004, 1, "", 0.004))
    assert peak == 1e9
    assert 7 < clock.now < 11
    turns = [who for who, _ in itertools.groupby(clock.calls)]
    assert turns.count(("b", 1)) > turns.count(("b", 2)) > 0
    assert turns.count(("a", 2)) >= 4


def test_slow_calls_get_the_min_rounds(clock):
    race({"a": [clock.variant("a", 1, 5.0)]}, 1, threads=1, min_rounds=3)
    assert len(clock.calls) == 1 + 3  # with one to warm up


def test_thread_counts_include_one_and_all():
    rf.set_num_threads(6)
    assert thread_counts() == [1, 2, 4, 6]


def test_the_ratio_is_against_the_fastest_peer_and_not_the_reference():
    seconds = {"rnnfast": 2.0, "PyTorch": 8.0, "ONNX Runtime": 6.0, "NumPy": 1.0}
    result = Comparison(10, 1.0, {name: Timing(time, 1) for name, time in seconds.items()})
    assert (result.peer_speedup, result.rate("rnnfast")) == (3, 5)
