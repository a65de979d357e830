import numpy as np
import pytest
from safetensors.numpy import load_file

import rnnfast as rf
from support import assert_close, assert_same_bits, leaves, normal, run_python

torch = pytest.importorskip("torch")


@pytest.fixture(autouse=True)
def seeded_inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.mark.parametrize("shape", [{}, {"num_layers": 3, "bidirectional": True, "bias": False}])
@pytest.mark.parametrize(
    ("cell", "inferred", "told"),
    [
        ("RNN", {}, {"nonlinearity": "relu"}),
        ("GRU", {}, {"batch_first": True}),
        ("LSTM", {}, {}),
        ("LSTM", {"proj_size": 2}, {}),
    ],
)
@pytest.mark.filterwarnings("ignore:LSTM with projections")
def test_layers_under_a_prefix(cell, inferred, told, shape):
    module, x = getattr(torch.nn, cell)(5, 6, **inferred, **told, **shape), normal(4, 3, 5)
    model = torch.nn.ModuleDict({"rnn": module, "rnn2": torch.nn.GRU(2, 3)})
    for prefix in ("rnn", "rnn."):
        layer = rf.from_torch(model.state_dict(), prefix, **told)
        assert_close(layer(x), module(torch.tensor(x)), 1e-5)


def stepped(cell, x):
    state, outputs = None, []
    for frame in torch.tensor(x):
        state = cell(frame, state)
        outputs.append(leaves(state)[0])
    return np.stack(outputs), [part[None] for part in leaves(state)]


@pytest.mark.parametrize("cell", ["RNNCell", "GRUCell", "LSTMCell"])
def test_cells(cell):
    module, x = getattr(torch.nn, cell)(5, 6), normal(4, 3, 5)
    told = {"nonlinearity": "tanh"} if cell == "RNNCell" else {}
    assert_close(
        rf.from_torch(dict(module.named_parameters()), **told)(x), stepped(module, x), 1e-5
    )


def test_silero_vad_matches_torch(data):
    weights = load_file(data / "pretrained/silero_vad/silero_vad_16k.safetensors")
    cell = torch.nn.LSTMCell(128, 128)
    cell.load_state_dict({k: torch.tensor(weights[f"lstm_cell.{k}"]) for k in cell.state_dict()})
    x = np.maximum(normal(100, 4, 128), 0)  # the cell follows a ReLU
    assert_close(rf.from_torch(weights, "lstm_cell")(x), stepped(cell, x), 1e-5)


@pytest.mark.parametrize("stored", ["float16", "bfloat16", "float32", "float64"])
def test_weights_are_exact_copies(stored):
    module = torch.nn.GRU(2, 3, dtype=getattr(torch, stored))
    layer = rf.from_torch(module.state_dict())
    wide = torch.float64 if stored == "float64" else torch.float32
    expected = {name: value.to(wide).clone() for name, value in module.state_dict().items()}
    module.weight_ih_l0.zero_()
    assert_same_bits(layer.state_dict(), expected)


def changed(**weights):
    merged = rf.LSTM(2, 3, 2).state_dict() | weights
    return {name: value for name, value in merged.items() if value is not None}


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (torch.nn.GRU(2, 3), "must map names to tensors, got GRU"),
        ({"a.b.weight_ih": 0, "c.weight_ih_l0": 0}, "use one of 'a.b', 'c'"),
        ({"epoch": 3, "model": {}}, "no weight_ih.*it has epoch, model"),
        (rf.RNN(2, 3).state_dict(), "pass nonlinearity"),
        (changed(weight_hh_l0=None, weight_hh_l0_orig=normal(12, 3)), "weight_hh_l0_orig"),
        (changed(weight_g=normal(3)), "unused: weight_g"),
        (changed(bias_hh_l1=None), "missing: bias_hh_l1"),
        (changed(weight_hh_l0=normal(6, 3)), "fits no RNN, GRU or LSTM"),
        (changed(weight_ih_l0=normal(12)), "weight_ih_l0 has shape"),
        (changed(weight_ih_l0=normal(2, 2)), "weight_ih_l0 has shape"),
        (changed(weight_ih_l1=normal(12, 4)), "weight_ih_l1 has shape"),
        (changed(bias_ih_l0=np.zeros(12, "int8")), "bias_ih_l0 must hold floating"),
        (changed(bias_ih_l0=torch.zeros(12, dtype=torch.int8)), "bias_ih_l0 must hold floating"),
        (changed(bias_ih_l0=torch.zeros(12, device="meta")), "bias_ih_l0 .* meta"),
    ],
)
def test_refusals(weights, message):
    with pytest.raises((TypeError, ValueError), match=message):
        rf.from_torch(weights)


def test_options_may_repeat_the_constructors_arguments_but_not_contradict_them():
    arguments = {"input_size": 2, "hidden_size": 4, "num_layers": 2, "proj_size": 3, "bias": False}
    weights = torch.nn.LSTM(**arguments).state_dict()
    assert repr(rf.from_torch(weights, **arguments)) == repr(rf.LSTM(**arguments))
    for name in [*arguments, "bidirectional"]:
        with pytest.raises(ValueError, match=f"{name}=1 was passed, but .* has {name}="):
            rf.from_torch(weights, **{name: 1})


def test_torch_is_not_imported():
    code = (
        "import sys, rnnfast as rf; rf.from_torch(rf.GRU(2, 3).state_dict()); print(*sys.modules)"
    )
    assert "torch" not in run_python(code).split()
