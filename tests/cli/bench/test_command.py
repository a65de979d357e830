import json
import sys

import pytest

from rnnfast._cli import main
from rnnfast._cli.bench.compare import BLAS_OVERRIDES
from support import without_overrides

QUICK = ["bench", "--seconds", "0", "--threads", "1"]


@pytest.fixture(autouse=True)
def no_blas_overrides(monkeypatch):
    for name in BLAS_OVERRIDES:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def no_torch(monkeypatch):
    for peer in ("torch", "jax", "openvino"):
        monkeypatch.setitem(sys.modules, peer, None)


def test_json_gives_the_sizes_and_every_contender(capsys):
    pytest.importorskip("torch")
    sizes = "--steps 3 --batch-size 2 --input-size 4 --hidden-size 5 --num-layers 1 --depth 2"
    assert main([*QUICK, "--cell", "rhn", *sizes.split(), "--dtype", "float64", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    expected = {"cell": "RHN", "steps": 3, "batch_size": 2, "input_size": 4, "hidden_size": 5}
    assert result.items() >= (expected | {"num_layers": 1, "depth": 2, "dtype": "float64"}).items()
    for mode, products in (("inference", 1), ("training", 3)):
        flops = products * 2 * 3 * 2 * 10 * (4 + 5 + 5)
        assert result[mode]["flops"] == flops
        assert list(result[mode]["contenders"]) == ["rnnfast", "pytorch", "numpy"]
        for timing in result[mode]["contenders"].values():
            assert timing["gflops"] == pytest.approx(flops / timing["seconds"] / 1e9)


def test_a_ready_made_cell_has_jax_among_its_peers(capsys):
    pytest.importorskip("jax")
    assert (
        main([*QUICK, "--cell", "mingru", "--shape", "step", "--mode", "training", "--json"]) == 0
    )
    contenders = json.loads(capsys.readouterr().out)["training"]["contenders"]
    assert {"rnnfast", "jax", "numpy"} <= contenders.keys()


def test_a_size_overrides_the_named_shape_and_torch_is_optional(capsys, no_torch):
    assert main([*QUICK, "--shape", "step", "--hidden-size", "9", "--mode", "inference"]) == 0
    title, _, header, *rows = capsys.readouterr().out.splitlines()
    assert title.startswith("LSTM(40, 9, num_layers=2), T=1, N=1")
    assert [line.split()[0] for line in (header, *rows)] == ["inference", "rnnfast", "NumPy"]


@pytest.mark.filterwarnings("default")
def test_a_blas_override_is_pointed_out(capsys, monkeypatch, no_torch):
    monkeypatch.setenv("OPENBLAS_CORETYPE", "Haswell")
    assert main([*QUICK, "--shape", "step", "--mode", "training", "--json"]) == 0
    out, err = capsys.readouterr()
    assert err.startswith("rnnfast: warning: unset OPENBLAS_CORETYPE")
    assert "inference" not in json.loads(out)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--steps 0", "--steps must be at least 1, got 0"),
        ("--batch-size -2", "--batch-size must be at least 1, got -2"),
        ("--num-layers 99999", "--num-layers must be at most 1,024"),
        ("--depth 2", "--depth belongs to --cell RHN"),
        ("--cell rhn --depth 0", "--depth must be at least 1"),
        ("--seconds nan", "--seconds must be finite"),
        ("--seconds -1", "--seconds must be from 0"),
        ("--threads 0", "--threads must be at least 1"),
        ("--cell transformer", "--cell"),
        ("--steps 1000000 --batch-size 1000000", "these sizes need about"),
        ("--hidden-size 1000000", "these sizes need about"),
    ],
)
def test_a_mistake_is_one_line(capsys, arguments, message):
    assert main([*QUICK, *arguments.split()]) == 2
    out, err = capsys.readouterr()
    assert out == ""
    assert message in err
    assert without_overrides(err).count("\n") == 1


def test_scaling_times_each_thread_count(capsys):
    command = ["bench", "--scaling", "--shape", "step", "--seconds", "0", "--mode", "inference"]
    assert main([*command, "--threads", "5", "--json"]) == 0
    rows = json.loads(capsys.readouterr().out)["inference"]["scaling"]
    assert [row["threads"] for row in rows if row["seconds"] > 0] == [1, 2, 3, 4, 5]
    assert main([*command, "--threads", "1"]) == 0
    assert capsys.readouterr().out.split()[-2:] == ["1.00x", "100%"]
