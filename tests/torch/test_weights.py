"""Which weights a call uses, and how they pass to and from the native layers."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

import rnnfast as rf
import support
from support import assert_same_bits, every_cell, make_elaborate, normal

X = torch.tensor(normal(4, 3, 5))


def as_torch_computes(module, x=X):
    oracle = nn.LSTM(5, 7, 2, dtype=x.dtype)
    oracle.load_state_dict(module.state_dict())
    return oracle(x)


def step_optimiser(module):
    module(X)[0].sum().backward()
    torch.optim.SGD(module.parameters(), 0.1).step()


CHANGES = {
    "optimiser": step_optimiser,
    "data in place": lambda m: m.weight_hh_l0.data.mul_(2),
    "last entry": lambda m: m.bias_hh_l1.data[-1:].add_(1),
    "numpy view": lambda m: m.weight_ih_l1.detach().numpy().fill(0.1),
    "new data": lambda m: setattr(m.weight_ih_l0, "data", torch.ones(28, 5)),
    "transposed": lambda m: setattr(m.weight_hh_l1, "data", m.weight_hh_l1.data.view(7, 28).T),
    "new parameter": lambda m: setattr(m, "bias_ih_l0", nn.Parameter(torch.ones(28))),
    "tied": lambda m: setattr(m, "weight_hh_l1", m.weight_hh_l0),
}


@pytest.fixture
def module():
    return rf.torch.LSTM(5, 7, 2, seed=0)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("gradients", [False, True])
@pytest.mark.parametrize("x", [X, X[:1]], ids=["sequence", "step"])
def test_the_next_call_sees_any_change(module, change, gradients, x):
    with torch.set_grad_enabled(gradients):
        before = module(x, (torch.ones(2, 3, 7),) * 2)
    CHANGES[change](module)
    for _ in range(2):
        with torch.set_grad_enabled(gradients):
            after = module(x, (torch.ones(2, 3, 7),) * 2)
        oracle = nn.LSTM(5, 7, 2)
        oracle.load_state_dict(module.state_dict())
        assert not torch.allclose(after[0], before[0])
        assert_close(after, oracle(x, (torch.ones(2, 3, 7),) * 2))
        module.weight_hh_l1.data.mul_(0.5)


@pytest.mark.parametrize("cell", every_cell)
@settings(max_examples=10)
@given(data=st.data())
def test_a_step_in_place_has_the_bits_of_the_native_layer(cell, target, data):
    dtype = data.draw(st.sampled_from(["float32", "float64"]))
    case = data.draw(support.cases(cell, dtype, widest=70, longest=2, most_rows=20))
    call, module = case.arguments(), rf.torch.from_native(case.layer).eval()
    del call["training"], call["rng"]
    x, state = support.map_tree(torch.tensor, (call["x"], call["state"]))
    with torch.no_grad():
        found = module(x, state, call["lengths"], call["resets"], return_cells=case.cells)
    assert module._mirror._snapshot is None
    assert_same_bits(support.map_tree(torch.Tensor.numpy, found), case.layer(**call))


def test_a_deep_product_and_transposed_weights_are_read_in_place():
    def step(p, x, h):
        return (h := np.tanh(x @ p["w"] + h @ (p["u"] * 2).T)), h

    layer = rf.scan(step, {"w": normal(1100, 37) / 30, "u": normal(37, 37) / 9}, 1100, 37)
    module, x = rf.torch.from_native(layer), normal(2, 9, 1100)
    for _ in range(2):
        with torch.no_grad():
            assert np.array_equal(module(torch.tensor(x))[0], layer(x)[0])
            module.u.mul_(0.5)
        layer = module.to_native()


def test_a_frozen_module_refuses_to_train_on_stale_weights(module):
    step_optimiser(module.freeze())
    with pytest.raises(RuntimeError, match=r"weight_ih_l0 has changed .* call unfreeze\(\)"):
        step_optimiser(module)
    step_optimiser(module.unfreeze())
    assert_close(module(X), as_torch_computes(module))


@pytest.mark.parametrize("change", CHANGES)
def test_a_frozen_module_sees_none_until_it_is_unfrozen(module, change):
    before = as_torch_computes(module)
    CHANGES[change](module.freeze())
    assert_close(module(X), before)
    assert_close(module.unfreeze()(X), as_torch_computes(module))


def test_a_frozen_module_follows_freeze_loading_and_casts(module):
    module.freeze().bias_ih_l0.data.add_(1)
    assert_close(module.freeze()(X), as_torch_computes(module))
    nn.Sequential(module).load_state_dict(nn.Sequential(nn.LSTM(5, 7, 2)).state_dict())
    assert_close(module(X), as_torch_computes(module))
    assert_close(copy.deepcopy(module)(X), as_torch_computes(module))
    assert_close(module.double()(X.double()), as_torch_computes(module, X.double()))


def test_calls_on_unchanged_weights_share_one_packed_copy(module):
    module.bias_ih_l0.data[0] = torch.nan
    layers = [module._mirror.layer(module._flat_weights) for _ in range(2)]
    assert layers[0] is layers[1]


def test_a_snapshots_memory_is_reused_only_once_it_is_free(module):
    def update():
        module.weight_ih_l0.data.add_(1)
        module(X)
        return module._mirror._snapshot.memory

    kept, expected = module.to_native(), module.weight_ih_l0.detach().clone()
    assert update() is update()
    assert np.array_equal(kept.state_dict()["weight_ih_l0"], expected)


@pytest.mark.parametrize("cell", every_cell)
def test_a_layer_goes_to_a_module_and_back_as_a_copy(cell):
    layer = make_elaborate(cell, zoneout=0.1, dtype="float64")
    expected = layer(X.numpy())
    before = torch.get_rng_state()
    module = rf.torch.from_native(layer).eval()
    assert torch.equal(torch.get_rng_state(), before)
    assert type(module) is getattr(rf.torch, cell)
    back = module.to_native()
    assert type(back) is type(layer) and repr(back) == repr(layer)

    module.to_native().load_state_dict({k: 0 * w for k, w in layer.state_dict().items()})
    assert np.array_equal(module(X.double())[0].detach(), expected[0])
    module.weight_ih_l0.data.zero_()
    assert_same_bits((layer(X.numpy()), back(X.numpy())), (expected, expected))


def test_a_seed_gives_the_native_layers_weights():
    module = rf.torch.RHN(5, [7, 4], depth=2, seed=3)
    assert_same_bits(dict(module.state_dict()), rf.RHN(5, [7, 4], depth=2, seed=3).state_dict())


def test_first_weights_follow_the_options_and_torchs_seed():
    def draw(seed):
        torch.manual_seed(seed)
        return rf.torch.LSTM(5, 7, init="orthogonal", forget_bias=3.0, layer_norm=True)

    module = draw(0)
    block = module.weight_hh_l0[7:14]
    assert_close(block @ block.T, torch.eye(7))
    assert (module.bias_ih_l0 + module.bias_hh_l0)[7:14].eq(3).all()
    assert module.gain_hh_l0.eq(1).all()
    assert torch.equal(draw(0).weight_hh_l0, module.weight_hh_l0)
    assert not torch.equal(draw(1).weight_hh_l0, module.weight_hh_l0)
