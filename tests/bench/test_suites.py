import runpy
from types import SimpleNamespace

import pytest

import rnnfast as rf
from rnnfast._cli.bench.compare import agreeing_variants
from rnnfast._cli.bench.contenders import rnnfast_variants
from rnnfast._cli.bench.workload import Workload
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


@pytest.mark.parametrize("cell", ["SLSTM", "CfC"])
def test_a_scanned_cell_agrees_with_its_native_layer(cell):
    suite = runpy.run_path(ROOT / "bench/torch_scan.py")
    work = Workload(getattr(rf.cells, cell)(5, 8, seed=0), 4, 2, training=True)
    assert agreeing_variants(work, {"scan": suite["_scanned"]}, [1])["scan"]
