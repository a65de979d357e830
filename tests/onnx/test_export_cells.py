"""Cells that users write, exported and run by ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest

import rnnfast as rf
from c_library import whole_model
from random_cells import RandomCell
from support import assert_close, leaves, normal, random_like


def run_exported(layer, path, x, state, **masks):
    masks = {name: mask for name, mask in masks.items() if mask is not None}
    rf.onnx.export(layer, path, **dict.fromkeys(masks, True))
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    names = [value.name for value in session.get_inputs()]
    return session.run(None, dict(zip(names, leaves([x, state, *masks.values()]), strict=True)))


@pytest.mark.parametrize("seed", range(60))
def test_random_cells(seed, tmp_path):
    cell = RandomCell(seed)
    layer, arguments = cell.layer("float32"), cell.arguments(4, 3, "float32")
    arguments["x"] = tuple(np.broadcast_to(a, (4, *a.shape[-2:])).copy() for a in arguments["x"])
    arguments["state"] = random_like(layer.initial_state(3), cell.rng)
    found = run_exported(layer, tmp_path / "cell.onnx", **arguments)
    assert_close(found, layer(**arguments), 1e-4, floor=0.1)


@pytest.mark.parametrize("name", rf.cells.__all__)
def test_stacks_of_the_ready_made_cells(name, tmp_path):
    options = {"bidirectional": True, "batch_first": True, "skip": "highway", "zoneout": 0.1}
    layer = getattr(rf.cells, name)(3, 64, 2, seed=0, **options)
    arguments = {"x": normal(3, 5, 3), "state": layer.initial_state(3)}
    arguments |= {"lengths": np.array([5, 0, 3]), "resets": normal(3, 5) > 0.5}
    assert_close(run_exported(layer, tmp_path / "a.onnx", **arguments), layer(**arguments), 1e-4)


def test_a_whole_model(tmp_path):
    layer, x = whole_model(), (normal(3, 2, 8), normal(3, 2, 1))
    assert_close(
        run_exported(layer, tmp_path / "a.onnx", x, layer.initial_state(2)), layer(x), 1e-4
    )


def test_the_names_of_inputs_and_outputs(tmp_path):
    rf.onnx.export(rf.scan(lambda p, x, s: (x[0], s), {}, (2, 1), (3, 4)), tmp_path / "a.onnx")
    graph = onnx.load(tmp_path / "a.onnx").graph
    assert [value.name for value in graph.input] == ["x0", "x1", "state0", "state1"]
    assert [value.name for value in graph.output] == ["y", "next_state0", "next_state1"]
