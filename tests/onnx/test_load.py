"""Nodes read from ONNX files, against ONNX Runtime and the files' sources."""

import contextlib
import itertools

import numpy as np
import pytest

import rnnfast as rf
from support import assert_close, assert_same_bits, normal, run_python

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
helper, from_array = onnx.helper, onnx.numpy_helper.from_array
make_node = helper.make_node
ROLES = ("X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P")


def floats(name):
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)


def model_of(cell="LSTM", stored="WRB", extra=None, **attributes):
    """One node of 3 inputs and 4 units. `extra` adds to or replaces its stored tensors."""
    count = 2 if attributes.get("direction") == "bidirectional" else 1
    rows = 4 * {"RNN": 1, "GRU": 3, "LSTM": 4}[cell]
    shapes = {"W": (rows, 3), "R": (rows, 4), "B": (2 * rows,), "P": (12,)}
    tensors = {name: normal(count, *shapes[name], seed=ord(name)) / 2 for name in stored}
    tensors |= extra or {}
    inputs = [role * (role in ("X", *tensors)) for role in ROLES[: 8 if cell == "LSTM" else 6]]
    node = make_node(cell, inputs, ["Y"], "core", **{"hidden_size": 4} | attributes)
    initializers = [from_array(array, name) for name, array in tensors.items()]
    graph = helper.make_graph([node], "one", [floats("X")], [floats("Y")], initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def preceded(model, *nodes, renamed=()):
    """The model with these nodes first, and `_stored` after the names of those initialisers."""
    for tensor in model.graph.initializer:
        tensor.name += "_stored" * (tensor.name in renamed)
    for node in reversed(nodes):
        model.graph.node.insert(0, node)
    return model


def run_onnx(model, feeds):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)


@pytest.fixture
def load(tmp_path):
    def load(model, **options):
        onnx.save(model, tmp_path / "m.onnx", **options)
        return rf.onnx.load(tmp_path / "m.onnx")

    return load


@pytest.mark.parametrize("directions", [1, 2])
@pytest.mark.parametrize(
    ("cell", "stored", "attributes"),
    [
        ("RNN", "WR", {}),
        ("RNN", "WRB", {"activations": ["Relu"]}),
        ("RNN", "WRB", {"activations": ["Sigmoid"]}),
        ("GRU", "WRB", {}),
        ("GRU", "WRB", {"linear_before_reset": 1, "activations": ["Sigmoid", "Tanh"]}),
        ("LSTM", "WRB", {"input_forget": 0}),
        ("LSTM", "WRP", {}),
        ("RNN", "WRB", {"activations": ["LeakyRelu"], "activation_alpha": [0.1]}),
        ("GRU", "WRB", {"activations": ["Sigmoid", "Relu"], "linear_before_reset": 1}),
        ("GRU", "WR", {"activations": ["Sigmoid", "Softsign"]}),
        (
            "GRU",
            "WRB",
            {
                "activations": ["HardSigmoid", "Elu"],
                "activation_alpha": [0.3, 0.7],
                "activation_beta": [0.4],
            },
        ),
        ("LSTM", "WRBP", {"activations": ["HardSigmoid", "Relu", "Tanh"]}),
    ],
)
def test_nodes_match_onnx_runtime(cell, stored, attributes, directions, load):
    attributes = {
        k: v * directions if k.startswith("activation") else v for k, v in attributes.items()
    }
    direction = ["forward", "bidirectional"][directions - 1]
    model, x = model_of(cell, stored, direction=direction, **attributes), normal(5, 2, 3)
    (layer,) = load(model)
    (expected,) = run_onnx(model, {"X": x})
    assert_close(layer(x)[0], np.concatenate(expected.swapaxes(0, 1), axis=2), 1e-5)
    assert layer.bias == ("B" in stored)


def test_layout_one_is_batch_first(load):
    # ONNX Runtime lacks this layout.
    from onnx.reference import ReferenceEvaluator

    model, x = model_of("GRU", layout=1), normal(2, 5, 3)
    expected = ReferenceEvaluator(model).run(None, {"X": x})[0]
    assert_close(load(model)[0](x)[0], expected[:, :, 0], 1e-5)


def test_what_the_specification_leaves_optional(load):
    model = model_of("RNN", hidden_size=None, activations=["Tanh", "Tanh"])
    assert repr(load(model)) == "[RNN(3, 4)]"


@pytest.mark.parametrize(("stored", "dtype"), [("float16", "float32"), ("float64", "float64")])
def test_weights_lose_no_precision(stored, dtype, load):
    tensors = {"W": normal(1, 4, 3, dtype=stored), "R": normal(1, 4, 4, dtype=stored)}
    (layer,) = load(model_of("RNN", "", tensors))
    assert_same_bits(layer.state_dict()["weight_hh_l0"], tensors["R"][0].astype(dtype))


def in_constant_nodes(model):
    nodes = [make_node("Constant", [], [one.name], value=one) for one in model.graph.initializer]
    del model.graph.initializer[:]
    return preceded(model, *nodes)


def in_a_branch(model):
    branch = helper.make_graph(model.graph.node, "branch", [], [floats("Y")])
    other = helper.make_graph([make_node("Identity", ["X"], ["Z"])], "other", [], [floats("Z")])
    del model.graph.node[:]
    return preceded(model, make_node("If", ["c"], ["out"], then_branch=branch, else_branch=other))


def in_a_function(model):
    inputs = list("XWRB")
    body = helper.make_function("own", "Block", inputs, ["Y"], model.graph.node, model.opset_import)
    model.functions.append(body)
    model.opset_import.append(helper.make_opsetid("own", 1))
    del model.graph.node[:]
    return preceded(model, make_node("Block", inputs, ["Y"], domain="own"))


@pytest.mark.parametrize("moved", [in_constant_nodes, in_a_branch, in_a_function])
def test_nodes_and_weights_are_found_wherever_they_are(moved, load):
    (layer,) = load(moved(model_of()))
    assert_same_bits(layer.state_dict(), load(model_of())[0].state_dict())


def test_weights_in_a_second_file(load, tmp_path):
    (layer,) = load(model_of(), save_as_external_data=True, size_threshold=0, location="m.data")
    (tmp_path / "m.data").unlink()
    with pytest.raises(ValueError, match=r"m\.onnx.*m\.data"):
        rf.onnx.load(tmp_path / "m.onnx")
    assert_same_bits(layer.state_dict(), load(model_of())[0].state_dict())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("cell", "options"),
    [
        *(
            (cell, {"dynamo": False, "do_constant_folding": folded})
            for cell in ("RNN", "GRU", "LSTM")
            for folded in (True, False)
        ),
        ("GRU", {"dynamo": True}),
        ("LSTM", {"dynamo": True}),
    ],
)
def test_files_from_torch(cell, options, tmp_path):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    module, x = getattr(torch.nn, cell)(3, 4, 2, bidirectional=True), normal(5, 2, 3)
    path, inputs = tmp_path / "m.onnx", (torch.tensor(x),)
    torch.onnx.export(module, inputs, path, **options)
    first, second = rf.onnx.load(path)
    assert_close(second(first(x)[0])[0], module(*inputs)[0].detach().numpy(), 1e-5)


def test_dtln_matches_onnx_runtime(data):
    path = data / "pretrained/dtln/model_1.onnx"
    session = onnxruntime.InferenceSession(path)
    stored = {
        one.name: onnx.numpy_helper.to_array(one) for one in onnx.load(path).graph.initializer
    }
    first, second = (layer.stream() for layer in rf.onnx.load(path))
    state = np.zeros((1, 2, 128, 2), "float32")
    for frame in np.abs(normal(100, 1, 257)):
        expected, state = session.run(None, {"input_2": frame[None], "input_3": state})
        h = second.step(first.step(frame))
        mask = 1 / (1 + np.exp(-(h @ stored["dense_2/kernel:0"] + stored["dense_2/bias:0"])))
        assert_close([mask, h], [expected[0], state[:, 1, :, 0]], 1e-5, floor=1)
    assert_close(first.state[1][0], state[:, 0, :, 1], 1e-5)


def doubled_forty_times():
    names = ["W_stored", *map(str, range(39)), "W"]
    nodes = [make_node("Concat", [a, a], [b], axis=0) for a, b in itertools.pairwise(names)]
    return preceded(model_of(), *nodes, renamed="W")


def quantised():
    model = model_of()
    model.graph.node[0].op_type, model.graph.node[0].domain = "DynamicQuantizeLSTM", "com.microsoft"
    return model


def learnt_state():
    spread = make_node("Expand", ["initial_h_stored", "batch"], ["initial_h"])
    return preceded(model_of(extra={"initial_h": normal(1, 1, 4)}), spread, renamed=["initial_h"])


REFUSED = {
    "direction='reverse'": model_of(direction="reverse"),
    "attribute clip": model_of(clip=3.0),
    "attribute novelty": model_of(novelty=1),
    "input_forget=1": model_of(input_forget=1),
    "layout=2": model_of(layout=2),
    "ScaledTanh": model_of("GRU", activations=["Sigmoid", "ScaledTanh"]),
    "'Tanh', 'Relu'": model_of("RNN", direction="bidirectional", activations=["Tanh", "Relu"]),
    "com.microsoft": quantised(),
    "stores its initial_c": model_of(extra={"initial_c": normal(1, 2, 4)}),
    "stores its initial_h": learnt_state(),
    "stores its sequence_lens": model_of(extra={"sequence_lens": np.int32([2, 5])}),
    "W must be constant.*not stored": preceded(model_of(), renamed="W"),
    "R must be constant.*DequantizeLinear": preceded(
        model_of(), make_node("DequantizeLinear", ["R_stored", "scale"], ["R"]), renamed="R"
    ),
    "W must hold floating": model_of(extra={"W": np.zeros((1, 16, 3), "int8")}),
    "needs an input R": model_of(stored="W"),
    r"B has shape \(1, 16\)": model_of(extra={"B": normal(1, 16)}),
    r"W has shape .* \(1, 4000000000, 3\)": model_of(hidden_size=10**9),
    "joining its parts": doubled_forty_times(),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusals_name_the_file_the_node_and_the_cause(cause, load, monkeypatch):
    monkeypatch.setattr("rnnfast.onnx._constants.MAX_BYTES", 2**20)
    with pytest.raises(ValueError, match=rf"m\.onnx: \w+ node 'core': .*{cause}"):
        load(REFUSED[cause])


@pytest.mark.parametrize("operator", ["Add", "Concat"])
def test_a_stored_state_is_followed_through_sums_and_joins(operator, load):
    def model(state, other):
        names = ["first", *map(str, range(40)), "initial_h"]
        axis = {"axis": 0} if operator == "Concat" else {}
        return preceded(
            model_of(extra={"initial_h": state}),
            make_node("ConstantOfShape", ["batch"], ["zeros"]),
            make_node(operator, [other, "initial_h_stored"], ["first"], **axis),
            *(make_node(operator, [a, a], [b], **axis) for a, b in itertools.pairwise(names)),
            renamed=["initial_h"],
        )

    learnt = normal(1, 1, 4)
    with pytest.raises(ValueError, match="stores its initial_h"):
        load(model(learnt, "zeros"))
    assert load(model(0 * learnt, "zeros")) and load(model(learnt, "X"))


def test_a_state_that_is_looked_up_is_the_callers_to_pass(load):
    model = model_of(extra={"initial_h": normal(9, 1, 4)})
    lookup = make_node("Gather", ["initial_h_stored", "speaker"], ["initial_h"])
    assert repr(load(preceded(model, lookup, renamed=["initial_h"]))) == "[LSTM(3, 4)]"


def test_a_file_without_recurrent_nodes(tmp_path):
    rf.onnx.export(rf.RHN(2, 3), tmp_path / "m.onnx")
    with pytest.raises(ValueError, match=r"m\.onnx has no RNN, GRU or LSTM node"):
        rf.onnx.load(tmp_path / "m.onnx")


def test_damaged_files(tmp_path):
    path, whole = tmp_path / "m.onnx", model_of("RNN").SerializeToString()
    with pytest.raises(FileNotFoundError, match=r"m\.onnx"):
        rf.onnx.load(path)
    for contents in [b"some text\n", *(whole[:size] for size in range(0, len(whole), 7))]:
        path.write_bytes(contents)
        with pytest.raises(ValueError, match=r"m\.onnx is cut short, damaged or not an ONNX file"):
            rf.onnx.load(path)
    # ONNX has no checksum, so a changed byte may load; it must raise nothing else.
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + b"\xff" + whole[place + 1 :])
        with contextlib.suppress(rf._io.tensor_file.FileFormatError):
            rf.onnx.load(path)


def test_without_onnx_the_error_names_the_extra():
    code = """
        import sys, rnnfast
        sys.modules["onnx"] = None
        try:
            rnnfast.onnx
        except ImportError as error:
            print(error)
    """
    assert run_python(code).endswith("pip install 'rnnfast[onnx]'")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("cell", "options", "message"),
    [
        ("LSTM", {"proj_size": 2}, "initial_c is 4 wide.*from_torch"),
        ("RNN", {}, "no RNN.*from_torch"),
    ],
)
def test_what_torchs_default_exporter_cannot_write_is_refused(cell, options, message, tmp_path):
    torch = pytest.importorskip("torch")
    module = getattr(torch.nn, cell)(3, 4, **options)
    torch.onnx.export(module, (torch.zeros(2, 2, 3),), tmp_path / "m.onnx", dynamo=True)
    with pytest.raises(ValueError, match=message):
        rf.onnx.load(tmp_path / "m.onnx")


def test_a_state_of_another_width_is_refused(load):
    with pytest.raises(ValueError, match="initial_h is 5 wide, but it has 4 units"):
        load(model_of("GRU", extra={"initial_h": np.zeros((1, 2, 5), "f")}))
    model = model_of("GRU")
    model.graph.node[0].input[5] = "h"
    declared = helper.make_tensor_value_info("h", onnx.TensorProto.FLOAT, [1, "batch", 6])
    model.graph.input.append(declared)
    with pytest.raises(ValueError, match="initial_h is 6 wide"):
        load(model)


@pytest.mark.parametrize("data_link", ["../real/m.data", None, "../other/m.data"])
def test_linked_external_data_must_stay_with_the_model(tmp_path, load, data_link):
    real, linked, other = (tmp_path / name for name in ("real", "linked", "other"))
    for folder in (real, linked, other):
        folder.mkdir()
        external = {"save_as_external_data": True, "size_threshold": 0, "location": "m.data"}
        if folder != linked:
            onnx.save(model_of(), folder / "m.onnx", **external)
    (linked / "m.onnx").symlink_to(real / "m.onnx")
    if data_link:
        (linked / "m.data").symlink_to(data_link)
    if data_link == "../other/m.data":
        with pytest.raises(ValueError, match=r"m\.data' lies outside its folder"):
            rf.onnx.load(linked / "m.onnx")
    else:
        (layer,) = rf.onnx.load(linked / "m.onnx")
        assert_same_bits(layer.state_dict(), load(model_of())[0].state_dict())
