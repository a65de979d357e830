"""All six cells in torch's graph."""

import weakref

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import rnnfast as rf
import support
from rnnfast.torch._tensors import leaves, with_leaves
from support import ALL_MASKS, every_cell, lstm_cells, make_elaborate, map_tree


def tensors(tree):
    return map_tree(lambda array: torch.tensor(array, requires_grad=True), tree)


def arrays(tree):
    return map_tree(lambda tensor: tensor.detach().numpy(), tree)


@pytest.mark.parametrize("cell", every_cell)
@pytest.mark.parametrize("elaborate", [False, True])
def test_gradcheck(cell, elaborate):
    call = {}
    if elaborate:
        layer = make_elaborate(cell, 3, 5, dtype="float64", bidirectional=True, **ALL_MASKS)
        call = {"lengths": torch.tensor([4, 2]), "resets": torch.arange(8).view(4, 2) == 4}
        call |= {"return_cells": cell in lstm_cells, "checkpoint_every": 3}
    else:
        layer = support.make(cell, 3, 3, dtype="float64")
    module = rf.torch.from_native(layer)
    rng = np.random.default_rng(0)
    x, state = tensors(
        (rng.normal(size=(4, 2, 3)), support.random_like(layer.initial_state(2), rng))
    )

    count = len(leaves(state))

    def function(x, *rest):
        weights = dict(zip(layer.state_dict(), rest[count:], strict=True))
        torch.default_generator.manual_seed(0)  # the same masks each time
        arguments = x, with_leaves(state, rest[:count])
        return tuple(leaves(torch.func.functional_call(module, weights, arguments, call)))

    inputs = x, *leaves(state), *module.parameters()
    assert torch.autograd.gradcheck(function, inputs, fast_mode=elaborate)


@pytest.mark.parametrize("cell", every_cell)
@settings(max_examples=8)
@given(data=st.data())
def test_any_options_give_the_references_results(cell, data):
    case = data.draw(support.cases(cell, "float64", widest=12, longest=6, most_rows=4))
    call = case.arguments() | {"training": False}
    y, state, backward = rf.reference.vjp(case.layer, **call)
    seeds = support.random_like((y, state), np.random.default_rng(0))
    expected = backward(*seeds)

    module = rf.torch.from_native(case.layer).eval()
    x, start = tensors((call["x"], call["state"]))
    found = module(x, start, call["lengths"], call["resets"], return_cells=case.cells)
    torch.autograd.backward(leaves(found), leaves(tensors(seeds)))
    support.assert_close(arrays(found), (y, state), 1e-9)
    gradients = [leaf.grad.numpy() for leaf in leaves((x, start))]
    params = {name: weight.grad.numpy() for name, weight in module.named_parameters()}
    support.assert_close((gradients, params), expected, 1e-9, floor=1e-3)


def test_a_packed_batch_takes_resets_and_returns_cells():
    module = rf.torch.HighwayLSTM(3, 4, 2, seed=0)
    x, lengths = torch.tensor(support.normal(5, 3, 3)), [2, 5, 3]
    call = {"resets": torch.eye(5, 3, dtype=torch.bool), "return_cells": True}
    found, state = module(pack_padded_sequence(x, lengths, enforce_sorted=False), **call)
    padded = tuple(pad_packed_sequence(part)[0] for part in found)
    assert_close((padded, state), module(x, lengths=lengths, **call), rtol=0, atol=0)


@pytest.fixture
def module():
    return rf.torch.GRU(3, 4, 2, seed=0)


@pytest.fixture
def x():
    return tensors(support.normal(5, 2, 3))


def test_retain_graph_allows_a_second_backward(module, x):
    loss = module(x)[0].sum()
    loss.backward(retain_graph=True)
    once = module.weight_hh_l0.grad.clone()
    loss.backward()
    assert_close(module.weight_hh_l0.grad, 2 * once)
    with pytest.raises(RuntimeError, match="backward through the graph a second time"):
        loss.backward()


def test_backward_frees_the_recording_though_the_loss_is_kept(module, x):
    y, _ = module(x)
    recording = weakref.ref(y.grad_fn.native_backward)
    y.sum().backward()
    assert recording() is None


def test_writes_between_forward_and_backward_change_nothing(module, x):
    wanted = [x, *module.parameters()]
    expected = torch.autograd.grad(module(x)[0].relu().sum(), wanted)
    y, _ = module(x)
    for tensor in wanted:
        tensor.data.zero_()
    module(x)
    assert_close(torch.autograd.grad(y.relu_().sum(), wanted), expected)


def test_checkpoint_every_refuses_a_changed_input(module, x):
    y, _ = module(x, checkpoint_every=2)
    x.data.zero_()
    with pytest.raises(ValueError, match="x was changed"):
        y.sum().backward()


@pytest.mark.parametrize("reentrant", [False, True])
def test_torchs_checkpoint_repeats_the_masks(module, x, reentrant):
    module.dropout = 0.5
    gradients = []
    for call in module, lambda x: checkpoint(module, x, use_reentrant=reentrant):
        torch.manual_seed(0)
        x.grad = None
        call(x)[0].sum().backward()
        gradients.append(x.grad)
    assert_close(*gradients)


def test_only_what_asks_for_a_gradient_gets_one(module, x):
    (expected,) = torch.autograd.grad(module(x)[1].sum(), x)
    module.requires_grad_(False)
    assert not module(x.detach())[0].requires_grad
    module(x)[1].sum().backward()
    assert_close(x.grad, expected)
    assert module.weight_ih_l0.grad is None


@pytest.mark.parametrize("cell", every_cell)
@pytest.mark.parametrize("every", [None, 2])
def test_a_subset_of_the_gradients_has_the_same_bits(cell, every):
    layer = make_elaborate(cell, 3, 5, bidirectional=True, **ALL_MASKS)
    module, rng = rf.torch.from_native(layer), np.random.default_rng(0)
    x, state = tensors((support.normal(4, 2, 3), support.random_like(layer.initial_state(2), rng)))
    sources = [x, *leaves(state), *module.parameters()]

    def gradients(wanted):
        for source, is_wanted in zip(sources, wanted, strict=True):
            source.requires_grad_(bool(is_wanted)).grad = None
        torch.manual_seed(0)
        results = module(x, state, [4, 3], checkpoint_every=every)
        sum(part.square().sum() for part in leaves(results)).backward()
        return [source.grad for source in sources]

    expected = gradients([True] * len(sources))
    alone = np.eye(len(sources), dtype=bool)
    for wanted in *alone[:: len(alone) // 6], alone[-1], *(rng.random((3, len(sources))) < 0.5):
        kept = [one if is_wanted else None for one, is_wanted in zip(expected, wanted, strict=True)]
        assert_close(gradients(wanted), kept, rtol=0, atol=0)


def test_the_engine_computes_no_unwanted_gradient():
    layer = rf.GRU(3, 4, 2, seed=0)
    wanted = [False, False, *(name == "weight_hh_l1" for name in layer.state_dict())]
    y, _, _, tape = layer._version.bound.forward(
        support.normal(5, 2, 3), None, None, None, False, True, None, 0, wanted
    )
    dx, _, dparams = tape.backward(y, None, None)
    assert dx is None and [one is not None for one in dparams] == wanted[2:]
    assert dparams[5].any()
