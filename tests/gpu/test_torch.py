"""rnnfast.torch with its parameters on the GPU, against the same module on the CPU."""

import copy

import pytest
import torch
from torch.nn.utils.rnn import PackedSequence, pack_sequence

import rnnfast as rf
from gpu_backend import IS_REAL
from support import ALL_MASKS, assert_close, assert_same_bits, every_cell, make, normal

needs_cuda_torch = pytest.mark.skipif(not IS_REAL, reason="needs a CUDA build of torch")


def on_host(tensors):
    return [tensor.detach().cpu().numpy() for tensor in tensors]


def losses_and_weights(module, x, steps=3, **arguments):
    torch.manual_seed(0)
    x.requires_grad_()
    optimiser, losses = torch.optim.SGD(module.parameters(), 0.5, foreach=False), []
    for _ in range(steps):
        optimiser.zero_grad()
        y, _ = module(x, **arguments)
        losses.append((y.add_(1) ** 2).mean())
        losses[-1].backward()
        optimiser.step()
    return on_host([*losses, x.grad, *module.parameters()])


@pytest.mark.parametrize("options", [{}, ALL_MASKS], ids=["plain", "masks"])
@pytest.mark.parametrize("cell", every_cell)
def test_training(to_gpu, cell, options):
    module, x = rf.torch.from_native(make(cell, **options)), torch.tensor(normal(3, 2, 5))
    found = losses_and_weights(to_gpu(copy.deepcopy(module)), to_gpu(x), lengths=[3, 2])
    assert_close(found, losses_and_weights(module, x, lengths=[3, 2]), 1e-4)


def test_a_ready_made_cell_with_a_frozen_weight(to_gpu):
    module, x = rf.torch.LRU(5, 4, 2, seed=0), torch.tensor(normal(3, 2, 5))
    modules = to_gpu(copy.deepcopy(module)), module
    for one in modules:
        one.b_real_l0.requires_grad_(False)
    assert_close(losses_and_weights(modules[0], to_gpu(x)), losses_and_weights(module, x), 1e-4)


def test_a_frozen_first_layer(to_gpu):
    module, x, found = rf.torch.LSTM(5, 7, 2, seed=0), torch.tensor(normal(3, 2, 5)), []
    for one, given in (to_gpu(copy.deepcopy(module)), to_gpu(x)), (module, x):
        for weight in one.all_weights[0]:
            weight.requires_grad_(False)
        one(given, lengths=[3, 1])[0].square().sum().backward()
        found.append(on_host(weight.grad for weight in one.all_weights[1]))
    assert_close(*found, 1e-4)


def test_one_sequence_with_checkpoints(to_gpu):
    module, x = rf.torch.LSTM(5, 7), torch.tensor(normal(5, 5))
    found = losses_and_weights(to_gpu(copy.deepcopy(module)), to_gpu(x), checkpoint_every=2)
    assert_close(found, losses_and_weights(module, x), 1e-4)


def test_a_packed_sequence_and_the_states_gradient_match_torchs_layer(to_gpu):
    theirs = torch.nn.LSTM(5, 7, bidirectional=True)
    ours = rf.torch.convert(to_gpu(copy.deepcopy(theirs)))
    packed = pack_sequence([torch.randn(steps, 5) for steps in (2, 4, 3)], enforce_sorted=False)
    state, results = torch.randn(2, 2, 3, 7), []
    for module, move in ((ours, to_gpu), (theirs, torch.clone)):
        given = PackedSequence(move(packed.data), packed.batch_sizes, *map(move, packed[2:]))
        hx = tuple(move(part).requires_grad_() for part in state)
        y, (_, c) = module(given, hx)
        c.sum().backward()
        results.append(on_host([y.data, c, *(each.grad for each in (*hx, *module.parameters()))]))
    assert_close(*results, 1e-4)


def test_every_write_to_the_weights_is_seen_until_they_are_frozen(to_gpu):
    module, x = to_gpu(rf.torch.GRU(5, 7)), to_gpu(torch.ones(2, 1, 5))
    y = module(x)[0]
    (expected,) = torch.autograd.grad(y.sum(), module.weight_ih_l0, retain_graph=True)
    module.weight_hh_l0.detach().mul_(2)
    (found,) = torch.autograd.grad(y.sum(), module.weight_ih_l0)
    assert_same_bits(on_host([found]), on_host([expected]))

    changed = on_host(module.freeze()(x))
    assert not (changed[0] == on_host([y])[0]).all()
    module.weight_hh_l0.detach().mul_(2)
    assert_same_bits(on_host(module(x)), changed)
    native = module.to_native()
    assert native.device == "cuda:0"
    assert_close(native.to("cpu")(on_host([x])[0]), changed, 1e-5)


def test_mistakes(to_gpu):
    module, x = to_gpu(rf.torch.GRU(5, 7)), torch.ones(2, 1, 5)
    with pytest.raises(ValueError, match="input is on cpu, but the weights are on cuda:0"):
        module(x)
    with pytest.raises(ValueError, match="hx is on cpu, but the weights are on cuda:0"):
        module(to_gpu(x), torch.ones(1, 1, 7))
    with pytest.raises(ValueError, match="input is on cuda:0, but the weights are on cpu"):
        rf.torch.GRU(5, 7)(to_gpu(x))
    module.bias_hh_l0 = torch.nn.Parameter(torch.ones(21))
    with pytest.raises(ValueError, match="bias_hh_l0 is on cpu, but others are on cuda:0"):
        module(to_gpu(x))


@needs_cuda_torch
def test_torchs_own_ways_onto_the_gpu():
    x = torch.randn(4, 3, 5, device="cuda")
    module = rf.torch.LSTM(5, 7, device="cuda")
    expected = on_host(module(x)[:1])
    assert_same_bits(on_host(rf.torch.from_native(module.to_native())(x)[:1]), expected)
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side), torch.autocast("cuda"):
        assert_close(on_host(module(x.half())[:1]), expected, 1e-2)
    with torch.inference_mode():
        assert_same_bits(on_host(copy.deepcopy(module)(x)[:1]), expected)
    assert_close(on_host(module.cpu()(x.cpu())[:1]), expected, 1e-5)


@needs_cuda_torch
def test_fused_adam_on_a_side_stream_follows_cudnn(to_gpu):
    theirs, x = torch.nn.GRU(5, 7, 2, device="cuda"), torch.randn(4, 3, 5, device="cuda")
    results = []
    for module in (rf.torch.convert(copy.deepcopy(theirs)), theirs):
        optimiser = torch.optim.Adam(module.parameters(), 0.01, eps=1e-4, fused=True)
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(5):
                optimiser.zero_grad()
                module(x)[0].square().sum().backward()
                optimiser.step()
            results.append(on_host(module.parameters()))
    assert_close(*results, 1e-3)


@needs_cuda_torch
def test_capture_in_a_graph_is_refused():
    module, x = rf.torch.GRU(5, 7, device="cuda"), torch.ones(2, 1, 5, device="cuda")
    module(x)
    with torch.cuda.graph(torch.cuda.CUDAGraph()), pytest.raises(RuntimeError, match="CUDA graph"):
        module(x)
