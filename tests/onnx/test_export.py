"""Exported files, run by ONNX Runtime."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rnnfast as rf
from support import (
    assert_close,
    assert_same_bits,
    cases,
    every_cell,
    every_maker,
    leaves,
    make,
    normal,
    random_like,
)

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
TOLERANCE = {"float32": 1e-5, "float64": 1e-12}
STANDARD = [
    ("RNN", {"nonlinearity": "tanh"}),
    ("RNN", {"nonlinearity": "relu"}),
    ("RNN", {"nonlinearity": "sigmoid", "bias": False}),
    ("GRU", {"reset_after": True}),
    ("GRU", {"reset_after": False}),
    ("LSTM", {}),
    ("LSTM", {"peephole": True, "bias": False}),
]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("exported") / "layer.onnx"


def session_of(path):
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def outputs_of(session, x, state, lengths=None, resets=None):
    names = [value.name for value in session.get_inputs()]
    return session.run(None, dict(zip(names, leaves([x, state, lengths, resets]), strict=True)))


def both_results(layer, path, x, state, lengths=None, resets=None, return_cells=False):
    flags = {"lengths": lengths is not None, "resets": resets is not None}
    rf.onnx.export(layer, path, **flags, return_cells=return_cells)
    y, final = layer(x, state, lengths, resets, return_cells=return_cells)
    ours = [y[0], final, y[1]] if return_cells else [y, final]
    return outputs_of(session_of(path), x, state, lengths, resets), ours


def operators_in(path):
    return [node.op_type for node in onnx.load(path).graph.node]


@pytest.mark.parametrize("cell", every_cell)
def test_random_options(cell, path):
    @given(st.one_of([cases(cell, dtype, 24, longest=8, most_rows=5) for dtype in TOLERANCE]))
    def check(case):
        arguments, dtype = case.arguments(), case.layer.dtype.name
        del arguments["training"], arguments["rng"]
        assert_close(*both_results(case.layer, path, **arguments), TOLERANCE[dtype], floor=1)

    check()


@pytest.mark.parametrize("lengths", [None, np.array([3, 0, 6, 1])], ids=["full", "ragged"])
@pytest.mark.parametrize(
    "stack",
    [
        {},
        {"bidirectional": True, "batch_first": True, "skip": "highway"},
        {"bidirectional": True, "hidden_size": [7, 3]},
    ],
)
@pytest.mark.parametrize(("cell", "options"), STANDARD)
def test_plain_cells_use_the_standard_operators(cell, options, stack, lengths, path):
    layer = make(cell, **options, **stack)
    x = normal(4, 6, 5) if layer.batch_first else normal(6, 4, 5)
    state = random_like(layer.initial_state(4), np.random.default_rng(0))
    assert_close(*both_results(layer, path, x, state, lengths), 1e-5)
    assert operators_in(path).count(cell) == 2
    assert "Scan" not in operators_in(path)


@pytest.mark.parametrize(("cell", "options"), STANDARD)
def test_loading_an_exported_layer_gives_it_back(cell, options, path):
    layer = make(cell, num_layers=1, bidirectional=True, **options)
    rf.onnx.export(layer, path)
    (loaded,) = rf.onnx.load(path)
    assert repr(loaded) == repr(layer)
    assert_same_bits(loaded.state_dict(), layer.state_dict())


@pytest.mark.parametrize("maker", every_maker)
@pytest.mark.parametrize("cell", every_cell)
def test_one_file_streams_any_batch_in_chunks_of_any_length(cell, maker, path):
    layer = maker(cell)
    rf.onnx.export(layer, path)
    session = session_of(path)
    for rows in (1, 3):
        x, state, outputs = normal(9, rows, 5), layer.initial_state(rows), []
        for chunk in np.split(x, [1, 4]):
            y, *state = outputs_of(session, chunk, state)
            outputs.append(y)
        assert_close([np.concatenate(outputs), state], layer(x), 1e-4)


@pytest.mark.parametrize("cell", ["RNN", "GRU", "LSTM", "ResidualLSTM"])
def test_nan_in_the_padding_goes_nowhere(cell, path):
    layer, x = make(cell, bidirectional=True, skip="residual"), normal(5, 2, 5)
    x[2:, 0] = np.nan
    assert_close(*both_results(layer, path, x, layer.initial_state(2), np.array([2, 5])), 1e-5)


def test_a_reset_clears_nan(path):
    layer, x = make("LSTM"), normal(5, 1, 5)
    x[0] = np.nan
    resets = np.arange(5)[:, None] == 2
    theirs, ours = both_results(layer, path, x, layer.initial_state(1), resets=resets)
    assert_close([theirs[0][2:], theirs[1:]], [ours[0][2:], ours[1]], 1e-5)


@pytest.mark.parametrize(
    ("layer", "inputs", "outputs"),
    [
        (rf.GRU(2, 3), "x h0", "y hn"),
        (rf.LSTM(2, 3), "x h0 c0", "y hn cn"),
        (rf.LSTM(2, [3, 4]), "x h0_l0 h0_l1 c0_l0 c0_l1", "y hn_l0 hn_l1 cn_l0 cn_l1"),
    ],
)
def test_names(layer, inputs, outputs, path):
    cells = isinstance(layer, rf.LSTM)
    rf.onnx.export(layer, path, lengths=True, resets=True, return_cells=cells)
    graph = onnx.load(path).graph
    assert [value.name for value in graph.input] == [*inputs.split(), "lengths", "resets"]
    assert [value.name for value in graph.output] == outputs.split() + ["cells"] * cells


def test_the_input_product_is_outside_the_loop(path):
    rf.onnx.export(rf.RHN(2, 3, depth=2), path)
    (scan,) = (node for node in onnx.load(path).graph.node if node.op_type == "Scan")
    body = onnx.helper.get_node_attr_value(scan, "body")
    # Each of the two gates has a product of its own.
    assert [node.op_type for node in body.node].count("MatMul") == 4
    assert operators_in(path).count("MatMul") == 2


@pytest.mark.parametrize(
    ("layer", "options", "message"),
    [
        ("layer.onnx", {}, "the layer first"),
        (rf.training.Linear(2, 3), {}, "must be a recurrent layer.*Linear"),
        (rf.GRU(2, 3), {"return_cells": True}, "GRU has no cell state"),
        (rf.GRU(2, 3), {"lengths": [2, 1]}, "lengths must be True or False"),
        (rf.LSTM(10_000, 10_000), {}, "the weights take 3,200,320,000 bytes"),
    ],
    ids=["swapped", "linear", "cells", "lengths", "huge"],
)
def test_a_refused_export_keeps_the_old_file(layer, options, message, tmp_path):
    target = tmp_path / "layer.onnx"
    target.write_bytes(b"old")
    with pytest.raises((TypeError, ValueError), match=message):
        rf.onnx.export(layer, target, **options)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_a_torch_module_is_refused_with_the_cure(tmp_path):
    module = pytest.importorskip("torch").nn.GRU(2, 3)
    with pytest.raises(TypeError, match=r"pass rf\.torch\.convert\(layer\)\.to_native\(\)"):
        rf.onnx.export(module, tmp_path / "m.onnx")
