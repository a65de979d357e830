import os
import subprocess
import sys
from pathlib import Path

import pytest
import tables
from grids import GRIDS, OPTION_COSTS
from option_costs import Cost

from rnnfast._cli.bench.compare import Comparison
from rnnfast._cli.bench.timing import Timing

BENCH = Path(__file__).parents[2] / "bench"


def python(*arguments, **variables):
    environment = os.environ | {"OMP_NUM_THREADS": "1", **variables}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=environment, cwd=BENCH)


def cells(line):
    return [cell.strip() for cell in line.strip("|").split("|")]


def test_the_table_keeps_a_lost_row_and_takes_the_geometric_mean():
    def result(ours, theirs):
        return Comparison(10**8, 2e11, {"rnnfast": Timing(ours, 2), "PyTorch": Timing(theirs, 1)})

    results = zip(GRIDS["training"], [result(0.001, 0.008), result(0.2, 0.1)], strict=False)
    *_, won, lost, _, mean = tables.comparisons(list(results)).splitlines()
    assert cells(won) == ["RNN stream", "1.00 (2)", "100.0", "50%", "8.00 (1)", "8.00×"]
    assert cells(lost) == ["RNN small", "200 (2)", "0.5", "0%", "100 (1)", "0.50×"]
    assert mean == "Geometric mean: 2.00× the fastest peer (lowest: RNN small, 0.50×)."


@pytest.mark.parametrize(("low", "beyond"), [(2.4, "+25%"), (1.9, "within noise")])
def test_an_options_cost_leaves_out_the_products_that_it_adds(low, beyond):
    cost = Cost(0.01, 2.5, (low, 2.6), arithmetic=2)
    line = tables.costs([(OPTION_COSTS[0], cost)]).splitlines()[-1]
    assert cells(line)[1:] == ["10.0", "2.50×", f"{low:.2f} to 2.60", "2.00×", beyond]


def test_every_option_row_uses_its_option_and_its_twin_none():
    for row in OPTION_COSTS:
        if row.shape_name == "small":
            assert row.workload().features
            assert not row.plain().workload().features


def test_one_row_is_reported_and_drawn(tmp_path):
    for package in ("torch", "onnxruntime", "matplotlib"):
        pytest.importorskip(package)
    chart = tmp_path / "new" / "chart.png"
    done = python(
        "report.py", "--cell", "GRU", "--shape", "step", "--seconds", 0.01, "--chart", chart
    )
    assert done.returncode == 0, done.stderr
    header, _, row = [cells(line) for line in done.stdout.splitlines() if line.startswith("|")]
    assert header[4:9] == ["PyTorch ms", "ONNX Runtime ms", "OpenVINO ms", "JAX ms", "NumPy ms"]
    assert row[0] == "GRU step"
    assert chart.read_bytes().startswith(b"\x89PNG")


def test_a_selection_of_no_rows_is_refused():
    done = python("report.py", "--suite", "training", "--shape", "step")
    assert done.returncode == 2
    assert "no row of training matches" in done.stderr


@pytest.mark.parametrize("script", ["report", "lm_race", "conftest"])
def test_the_blas_overrides_are_unset_before_numpy_loads(script, monkeypatch):
    monkeypatch.delenv("OPENBLAS_CORETYPE", raising=False)
    code = f"import {script}, os; print(os.environ.get('OPENBLAS_L2_SIZE'))"
    assert python("-c", code, OPENBLAS_L2_SIZE="256").stdout == "None\n"
    late = python("-c", "import numpy; " + code, OPENBLAS_L2_SIZE="256")
    assert "NumPy has already loaded with OPENBLAS_L2_SIZE" in late.stderr
