"""The replacements for torch's one-step cells, and the modules of traced layers."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import rnnfast as rf
import support

X = torch.tensor(support.normal(4, 3, 5))
CELLS = {
    "tanh": lambda: nn.RNNCell(5, 20),
    "relu": lambda: nn.RNNCell(5, 20, False, "relu"),
    "GRU": lambda: nn.GRUCell(5, 20, dtype=torch.float64),
    "LSTM": lambda: nn.LSTMCell(5, 20),
}


def final_state(cell, x):
    state = None
    for x_t in x.to(cell.weight_ih.dtype):
        state = cell(x_t, state)
    return state


@pytest.mark.parametrize("kind", CELLS)
@pytest.mark.parametrize("x", [X, X[:, 0], X.transpose(0, 1), X[:, :0], X.repeat(1, 30, 1)])
def test_steps_are_torchs_and_see_every_change(kind, x):
    theirs = CELLS[kind]()
    ours = rf.torch.convert(copy.deepcopy(theirs))
    for _ in range(2):
        with torch.no_grad():
            assert_close(final_state(ours, x), final_state(theirs, x))
        for cell in ours, theirs:
            cell.weight_hh.data.mul_(0.5)
    assert ours._mirror is not None


def test_a_cell_follows_new_sizes_and_a_new_nonlinearity():
    theirs = nn.RNNCell(5, 20)
    ours = rf.torch.convert(copy.deepcopy(theirs))
    with torch.no_grad():
        ours(X[0])
        for cell in ours, theirs:
            cell.weight_ih, cell.nonlinearity = nn.Parameter(cell.weight_ih[:, :2].clone()), "relu"
        assert_close(final_state(ours, X[..., :2]), final_state(theirs, X[..., :2]))


@pytest.mark.parametrize(
    "arguments", [(X[0, :, :4],), (X[0].double(),), (X[0], torch.ones(2, 20)), (X,), (X[0], 1)]
)
def test_a_bad_step_gives_torchs_error(arguments):
    errors = []
    for cell in rf.torch.GRUCell(5, 20), nn.GRUCell(5, 20):
        with torch.no_grad(), pytest.raises((RuntimeError, ValueError, AttributeError)) as caught:
            cell(*arguments)
        errors.append(repr(caught.value))
    assert errors[0] == errors[1]


@pytest.mark.parametrize("name", dir(rf.cells))
def test_a_ready_made_cell_is_its_native_layer(name):
    options = {"num_layers": 2, "bidirectional": True, "seed": 0}
    layer, module = (
        getattr(rf.cells, name)(5, 8, **options),
        getattr(rf.torch, name)(5, 8, **options),
    )
    y, _, backward = layer.vjp(X.numpy())
    found = module(X)[0]
    found.square().sum().backward()
    gradients = {name: weight.grad.numpy() for name, weight in module.named_parameters()}
    support.assert_same_bits((found.detach().numpy(), gradients), (y, backward(2 * y).params))
    back = module.to_native()
    assert type(back) is type(layer) and repr(module) == repr(back) == repr(layer)
    assert type(rf.torch.from_native(layer)) is type(copy.deepcopy(module)) is type(module)


def test_a_ready_made_cell_follows_torchs_seed_and_a_change_of_option():
    modules = []
    for seed in 0, 0, 1:
        torch.manual_seed(seed)
        modules.append(rf.torch.IndRNN(5, 8))
    assert [torch.equal(one.weight_ih_l0, modules[0].weight_ih_l0) for one in modules[1:]] == [
        True,
        False,
    ]
    modules[0].recurrent_max = 0.1
    layer = rf.cells.IndRNN(5, 8, recurrent_max=0.1)
    layer.load_state_dict(modules[0].state_dict())
    assert np.array_equal(modules[0](X)[0].detach(), layer(X.numpy())[0])


def test_several_inputs_get_their_gradients():
    layer = rf.cells.CfC((5, 1), 8, seed=0)
    x, elapsed = X.clone().requires_grad_(), torch.rand(3, 1, requires_grad=True)
    y, _, backward = layer.vjp((X.numpy(), elapsed.detach().numpy()))
    rf.torch.from_native(layer)((x, elapsed))[0].square().sum().backward()
    support.assert_same_bits((x.grad.numpy(), elapsed.grad.numpy()), backward(2 * y).x)


def test_a_layer_without_weights_is_a_module_too():
    running_sum = rf.torch.from_native(rf.scan(lambda p, x, h: (h + x, h + x), {}, 5, 5))
    assert_close(running_sum(X)[0], X.cumsum(0))
