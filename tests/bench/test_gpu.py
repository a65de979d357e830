"""The GPU benchmark's tables, run on the CPU."""

import os
from dataclasses import replace
from unittest import mock

import pytest

import rnnfast as rf
from rnnfast._cli.bench.compare import BLAS_OVERRIDES
from rnnfast._cli.bench.shapes import Shape
from rnnfast.cluster import WeightedPoints, solve
from rnnfast.cluster._points import Points

torch = pytest.importorskip("torch")

# The script refuses to load after NumPy while these are set.
with mock.patch.dict(os.environ):
    for variable in BLAS_OVERRIDES:
        os.environ.pop(variable, None)
    import gpu
    import gpu_race

POINTS = 300, 5, 7


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    monkeypatch.setattr(gpu_race, "graphed", lambda entry: entry)
    monkeypatch.setattr(gpu_race, "_ROUNDS", 1)
    monkeypatch.setattr(gpu, "_CHUNKS", dict(zip(gpu._CHUNKS, (500, 10**6), strict=True)))


def tiny(name):
    suite = gpu.SUITES[name]
    if name in ("kmeans", "kernel"):
        return suite._replace(rows=[POINTS])
    by_cell = {row.cell: row for row in reversed(suite.rows)}
    rows = [replace(row, shape=Shape(3, 2, 4, 8, row.shape.layers)) for row in by_cell.values()]
    return suite._replace(rows=rows)


def table_rows(text):
    lines = [line.strip("|").split("|") for line in text.splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in line] for line in lines[2:]]


def fail(*_):
    raise RuntimeError("out of luck\nand a second line")


@pytest.mark.parametrize("name", gpu.SUITES)
def test_every_peer_agrees_and_every_row_has_a_verdict(name, capsys):
    suite = tiny(name)
    assert gpu.report(suite, "cpu", 0)
    rows = table_rows(capsys.readouterr().out)
    assert len(rows) == len(suite.rows)
    for *_, error, verdict in rows:
        assert float(error) < 1e-5
        assert verdict in ("met", "missed")


@pytest.mark.parametrize("factor", [1.001, float("nan")])
@pytest.mark.parametrize("name", gpu.SUITES)
def test_a_peer_with_any_wrong_tensor_is_not_timed(name, factor):
    suite = tiny(name)
    contest = suite.contest(suite.rows[0], "cpu")
    entry = contest.makers[suite.peers[0]]()
    right = entry.tensors(entry.step())
    makers = {"rnnfast": contest.makers["rnnfast"]} | {
        key: lambda key=key: gpu_race.Entry(dict, lambda _: right | {key: right[key] * factor})
        for key in right
    }
    outcome = gpu_race.run(contest._replace(makers=makers), "cpu", 0)
    assert list(outcome.seconds) == ["rnnfast"]
    assert all(f"{key} differs" in outcome.faults[key] for key in right)


def test_a_kmeans_that_skips_steps_is_caught(monkeypatch, capsys):
    kmeans = rf.kmeans
    monkeypatch.setattr(rf, "kmeans", lambda *a, **k: kmeans(*a, **k | {"max_iter": 2}))
    assert not gpu.report(tiny("kmeans"), "cpu", 0)
    assert "the inertia differs" in capsys.readouterr().out


@pytest.mark.parametrize("most", [3, 100])
def test_the_torch_kmeans_stops_where_rnnfast_does(most, monkeypatch):
    monkeypatch.setattr(gpu.clustering, "_STEPS", most)
    _, X, start = gpu._points(POINTS, "cpu")
    centres, labels, _, passes = gpu.torch_lloyd(X, start, 500)
    ours = solve(
        WeightedPoints(Points.of(X.numpy()), None, False), 7, start.numpy(), 1, most, 0, None
    )
    assert min(passes, most) == ours.steps < 100
    assert labels.tolist() == ours.labels.tolist()
    torch.testing.assert_close(centres, torch.from_numpy(ours.centres))


def test_a_failed_capture_loses_only_its_own_column(monkeypatch, capsys):
    monkeypatch.setattr(gpu_race, "graphed", fail)
    assert not gpu.report(tiny("cells"), "cpu", 0)
    text = capsys.readouterr().out
    for *_, eager_ratio, graph, graph_ratio, _, verdict in table_rows(text):
        assert eager_ratio.endswith("×")
        assert (graph, graph_ratio) == ("failed", "–")
        assert verdict in ("met", "missed")
    assert text.count("CUDA graph: RuntimeError: out of luck\n") == 3


def test_a_row_stays_when_rnnfast_fails(monkeypatch, capsys):
    monkeypatch.setattr(gpu, "from_native", fail)
    assert not gpu.report(tiny("cudnn"), "cpu", 0)
    rows = table_rows(capsys.readouterr().out)
    assert [(row[1], row[-1]) for row in rows] == [("failed", "unknown")] * 2


def test_the_verdict_is_against_the_fastest_peer_that_is_not_graphed():
    peers = ["a", "b", gpu_race.GRAPHED]
    outcomes = [
        gpu_race.Outcome("row", 10**9, dict(zip(["rnnfast", *peers], times, strict=True)), {}, {})
        for times in ((0.001, 0.008, 0.002, 0.0005), (0.001, 0.008, 0.0015, 0.2))
    ]
    won, lost = map(" ".join, table_rows(gpu_race.table(outcomes, peers, 2)))
    assert won == "row 1.00 1,000 8.00 8.00× 2.00 2.00× 0.500 0.50× – met"
    assert lost == "row 1.00 1,000 8.00 8.00× 1.50 1.50× 200 200.00× – missed"


def test_every_timed_step_has_new_weights():
    weight, seen = torch.rand(3).add(1).requires_grad_(), []
    entry = gpu_race.Entry(lambda: seen.append(tuple(weight.tolist())), dict, [weight])
    gpu_race.turn(entry, "cpu", 0)
    assert len(set(seen)) == len(seen) > 1


def test_no_highway_row_is_a_plain_lstm():
    rows = [row for row in gpu.SUITES["cells"].rows if row.cell == "HighwayLSTM"]
    assert [row.shape.layers for row in rows] == [2, 2, 3, 2]


def test_without_a_gpu_it_exits_with_one_line(monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SystemExit, match=r"^This benchmark needs an NVIDIA GPU[^\n]*$"):
        gpu.main([])
    assert capsys.readouterr() == ("", "")
