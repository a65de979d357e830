"""The variants that torch lacks, against ONNX Runtime."""

import numpy as np
import pytest

import rnnfast as rf
from support import assert_close, normal

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


def onnx_output(operator, layer, x, order, peepholes=None, **attributes):
    """`order` lists our gates as ONNX orders them."""

    def gates(name):
        blocks = np.split(layer.state_dict()[name + "_l0"], len(order))
        return np.concatenate([blocks[gate] for gate in order])[None]

    biases = np.hstack([gates("bias_ih"), gates("bias_hh")])
    feeds = {"X": x, "W": gates("weight_ih"), "R": gates("weight_hh"), "B": biases}
    inputs = list(feeds)
    if peepholes is not None:
        feeds["P"], inputs = peepholes[None], [*inputs, "", "", "", "P"]
    helper = onnx.helper
    node = helper.make_node(operator, inputs, ["Y"], hidden_size=layer.hidden_size, **attributes)
    *given, result = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in [*feeds, "Y"]
    )
    graph = helper.make_graph([node], "cell", given, [result])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)[0][:, 0]


@pytest.mark.parametrize("reset_after", [False, True])
def test_both_reset_placements_with_a_recurrent_bias(reset_after):
    layer, x = rf.GRU(5, 7, reset_after=reset_after, seed=0), normal(6, 3, 5)
    layer.load_state_dict(layer.state_dict() | {"bias_hh_l0": normal(21)})
    same, other = (
        onnx_output("GRU", layer, x, [1, 0, 2], linear_before_reset=int(placement))
        for placement in (reset_after, not reset_after)
    )
    assert_close(layer(x)[0], same, 1e-4)
    assert np.abs(same - other).max() > 0.05


def test_peepholes():
    layer, x = rf.LSTM(5, 7, peephole=True, seed=0), normal(6, 3, 5)
    peepholes = np.concatenate([layer.state_dict()[f"weight_c{gate}_l0"] for gate in "iof"])
    assert_close(layer(x)[0], onnx_output("LSTM", layer, x, [0, 3, 1, 2], peepholes), 1e-4)


def test_a_sigmoid_rnn():
    layer, x = rf.RNN(5, 7, nonlinearity="sigmoid", seed=0), normal(6, 3, 5)
    assert_close(layer(x)[0], onnx_output("RNN", layer, x, [0], activations=["Sigmoid"]), 1e-4)
