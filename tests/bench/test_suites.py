import runpy
from types import SimpleNamespace

from rnnfast._cli.bench.contenders import rnnfast_variants
from support import ROOT


class Benchmark(SimpleNamespace):
    """Stands in for pytest-benchmark's fixture, which the tests do not install."""

    def __call__(self, step):
        self.result = step()


def test_a_row_is_timed_at_its_best_thread_count():
    suite = runpy.run_path(ROOT / "bench/test_grids.py")
    work, benchmark = suite["GRIDS"]["inference"][0].workload(), Benchmark(extra_info={})
    suite["time_best"](benchmark, work, rnnfast_variants(work, [1]))
    assert benchmark.extra_info["threads"] == 1
    assert benchmark.result is not None
