import numpy as np
import pytest

import rnnfast as rf
from rnnfast.training import SGD, AdamW, Linear, Model, exponential_decay, one_cycle
from support import assert_close, assert_same_bits, normal


def gradients_for(module, seed):
    weights = module.state_dict()
    return {name: normal(*w.shape, seed=seed, dtype=w.dtype) for name, w in weights.items()}


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-8)])
@pytest.mark.parametrize("clip_norm", [None, 2.0, 1e6])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (SGD, {}),
        (SGD, {"momentum": 0.9, "weight_decay": 0.1}),
        (AdamW, {}),
        (AdamW, {"betas": (0.5, 0.9), "eps": 1e-3, "weight_decay": 0.3}),
    ],
)
def test_against_torch(target, kind, options, clip_norm, dtype, tolerance):
    torch = pytest.importorskip("torch")
    linear = Linear(301, 67, dtype=dtype, seed=0)
    theirs = {name: torch.tensor(weight) for name, weight in linear.state_dict().items()}
    peer = getattr(torch.optim, kind.__name__)(theirs.values(), lr=0.01, **options)
    optimizer = kind(0.01, clip_norm=clip_norm, **options)
    for step in range(4):
        gradients = gradients_for(linear, step)
        assert optimizer.step(linear, gradients)
        for name, weight in theirs.items():
            weight.grad = torch.tensor(gradients[name])
        if clip_norm:
            torch.nn.utils.clip_grad_norm_(theirs.values(), clip_norm)
        peer.step()
    assert_close(linear.state_dict(), theirs, tolerance)


def test_the_same_bits_on_any_threads():
    results = []
    for threads in (1, 2, 8):
        rf.set_num_threads(threads)
        linear = Linear(900, 700, seed=0)
        AdamW(clip_norm=1).step(linear, gradients_for(linear, 0))
        results.append(linear.state_dict())
    assert_same_bits(results[1:], results[:1] * 2)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("clip_norm", [None, 1.0])
@pytest.mark.parametrize("kind", [SGD, AdamW])
def test_a_non_finite_gradient_leaves_no_trace(target, kind, clip_norm, bad):
    hit, clean = Linear(5, 7, seed=0), Linear(5, 7, seed=0)
    optimizer = kind(0.1, clip_norm=clip_norm)
    poisoned = gradients_for(hit, 0)
    poisoned["bias"][-1] = bad
    assert not optimizer.step(hit, poisoned)
    optimizer.step(hit, gradients_for(hit, 1))
    kind(0.1, clip_norm=clip_norm).step(clean, gradients_for(clean, 1))
    assert_same_bits(hit.state_dict(), clean.state_dict())


def test_a_huge_finite_gradient_is_clipped():
    linear = Linear(1, 1, bias=False)
    linear.load_state_dict({"weight": [[0]]})
    assert SGD(1, clip_norm=2).step(linear, {"weight": [[1e30]]})
    assert linear.state_dict()["weight"].item() == pytest.approx(-2)


def test_nested_gradients_are_summed_and_missing_ones_freeze():
    model = Model()
    model.a, model.b = Linear(1, 1), Linear(1, 1)
    model.load_state_dict({name: np.ones_like(w) for name, w in model.state_dict().items()})
    SGD(1).step(model, {"a": [{"bias": [2]}, {"bias": [3], "weight": [[1]]}], "b.bias": [4]})
    weights = {name: weight.item() for name, weight in model.state_dict().items()}
    assert weights == {"a.weight": 0, "a.bias": -4, "b.weight": 1, "b.bias": -3}


def test_the_next_call_uses_the_new_weights():
    layer, x = rf.GRU(3, 4, seed=0), normal(5, 2, 3)
    layer(x)
    SGD(0.5).step(layer, gradients_for(layer, 0))
    assert_close(layer(x), rf.reference.forward(layer, x), 1e-5)


def test_schedules():
    rate = one_cycle(1, 100, warmup=0.2)
    assert [rate(s) for s in (0, 10, 20, 60, 100, 500)] == pytest.approx([0.04, 0.52, 1, 0.5, 0, 0])
    rate = exponential_decay(8, 0.5, 10, after=100)
    assert [rate(step) for step in (0, 109, 110, 135)] == [8, 8, 4, 1]


def test_a_schedule_is_asked_for_each_step():
    linear = Linear(1, 1, bias=False)
    linear.load_state_dict({"weight": [[0]]})
    optimizer = SGD(lambda step: 10**step)
    for _ in range(3):
        optimizer.step(linear, {"weight": [[-1]]})
    assert linear.state_dict()["weight"].item() == 111


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SGD(-1), "lr must be at least 0"),
        (lambda: AdamW(Linear(1, 1)), "the model goes to step or fit"),
        (lambda: SGD(1, clip_norm=0), "clip_norm must be above 0"),
        (lambda: AdamW(betas=(0.9, 1)), "betas must be below 1"),
        (lambda: SGD(lambda _: np.nan).step(Linear(1, 1), {}), "lr must be finite"),
        (lambda: SGD(1).step(Linear(1, 1), {"wait": [1]}), "for wait.*has bias, weight"),
        (lambda: SGD(1).step(Linear(1, 1), {"bias": [1, 2]}), r"bias has shape \(2,\)"),
        (lambda: SGD(1).step(Linear(1, 1), [1]), "must map names to arrays"),
        (lambda: SGD(1).step({}, {}), "model must be a layer"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
