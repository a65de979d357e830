import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rnnfast as rf
from support import TOLERANCE, assert_close, leaves, map_tree, normal, random_like

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")


def torch_results(module, x, state, lengths, dy, dstate):
    x, state = map_tree(lambda leaf: torch.tensor(leaf, requires_grad=True), (x, state))
    if lengths is None:
        y, final = module(x, state)
    else:
        first = module.batch_first
        packed = torch.nn.utils.rnn.pack_padded_sequence(x, lengths, first, enforce_sorted=False)
        y, final = module(packed, state)
        y, _ = torch.nn.utils.rnn.pad_packed_sequence(y, first, total_length=x.shape[first])
    outputs = [y, *(final if isinstance(final, tuple) else [final])]
    torch.autograd.backward(outputs, [torch.tensor(leaf) for leaf in leaves((dy, dstate))])
    return (
        map_tree(lambda tensor: tensor.detach().numpy(), (y, final)),
        map_tree(lambda tensor: tensor.grad.numpy(), (x, state)),
        {name: parameter.grad.numpy() for name, parameter in module.named_parameters()},
    )


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("cell", ["RNN", "GRU", "LSTM"])
@given(data=st.data())
def test_outputs_and_gradients(target, cell, dtype, data):
    sizes = [data.draw(st.integers(1, most)) for most in (70, 70, 3)]
    options = {name: data.draw(st.booleans()) for name in ("bias", "batch_first", "bidirectional")}
    if cell == "RNN":
        options["nonlinearity"] = data.draw(st.sampled_from(["tanh", "relu"]))
    if cell == "LSTM":
        options["proj_size"] = data.draw(st.just(0) | st.integers(0, sizes[1] - 1))
    steps, rows, seed = (data.draw(st.integers(1, most)) for most in (30, 20, 1000))

    torch.manual_seed(seed)
    module = getattr(torch.nn, cell)(*sizes, **options, dtype=getattr(torch, dtype))
    layer = getattr(rf, cell)(*sizes, **options, dtype=dtype)
    layer.load_state_dict(module.state_dict())
    assert list(layer.state_dict()) == list(module.state_dict())

    rng = np.random.default_rng(seed)
    axes = (rows, steps) if layer.batch_first else (steps, rows)
    x = normal(*axes, sizes[0], seed=seed, dtype=dtype)
    state = random_like(layer.initial_state(rows), rng)
    lengths = rng.integers(1, steps + 1, rows).tolist() if data.draw(st.booleans()) else None
    y, final, backward = layer.vjp(x, state, lengths)
    dy, dstate = random_like((y, final), rng)
    gradients = backward(dy, dstate)

    actual = (y, final), (gradients.x, gradients.state), gradients.params
    assert_close(actual, torch_results(module, x, state, lengths, dy, dstate), TOLERANCE[dtype])


@pytest.mark.parametrize(
    ("cell", "arguments"),
    [
        ("RNN", (3, 4, 2, "relu", False, True, 0.5, True)),
        ("GRU", (3, 4, 2, False, True, 0.5, True)),
        ("LSTM", (3, 4, 2, False, True, 0.5, True, 2)),
    ],
)
def test_positional_arguments_and_unbatched_input(cell, arguments):
    module = getattr(torch.nn, cell)(*arguments).eval()
    layer = getattr(rf, cell)(*arguments)
    layer.load_state_dict(module.state_dict())
    assert (layer.dropout, layer.batch_first) == (0.5, True)
    x = normal(6, 3)
    with torch.no_grad():
        assert_close(layer(x), module(torch.tensor(x)), 1e-4)
