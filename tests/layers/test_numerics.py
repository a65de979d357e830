"""Activations over their whole range, extreme values, and the floating-point mode."""

import ctypes
import platform

import numpy as np
import pytest

import rnnfast as rf
from support import (
    TOLERANCE,
    assert_close,
    assert_same_bits,
    every_cell,
    every_engine,
    every_maker,
    leaves,
    make,
    normal,
    run,
    run_reference,
    set_weights,
)

# Each function, and its slope.
EXACT = {
    "tanh": (np.tanh, lambda x: 1 / np.cosh(x) ** 2),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), lambda x: 0.25 / np.cosh(x / 2) ** 2),
    "relu": (lambda x: np.maximum(x, 0), lambda x: x > 0),
}


def activation(name, x):
    """The function and its slope, from one step of an RNN of one unit."""
    layer = set_weights(rf.RNN(1, 1, nonlinearity=name, dtype=x.dtype), weight_ih_l0=1)
    y, _, backward = layer.vjp(x[None, :, None])
    return y.ravel(), backward(np.ones_like(y)).x.ravel()


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("name", EXACT)
def test_activations_over_the_whole_range(target, name, dtype):
    info = np.finfo(dtype)
    magnitudes = 2.0 ** np.linspace(info.minexp + 2, info.maxexp - 0.01, 10_000)
    dense = [np.linspace(0, end, 10_000) for end in (2, 20, 100, 750)]
    x = np.concatenate([magnitudes, *dense, [info.max, np.inf]]).astype(dtype)
    x = np.concatenate([x, -x])
    with np.errstate(over="ignore"):
        value, slope = (function(x.astype(np.longdouble)) for function in EXACT[name])
    y, dx = activation(name, x)
    # Near ±0.17, float32's tanh loses 4 eps where its series is cut, besides the rounding.
    np.testing.assert_allclose(y, value, rtol=6 * info.eps, atol=2 * info.tiny)
    np.testing.assert_allclose(dx, slope, rtol=0, atol=4 * info.eps)
    assert name == "relu" or np.abs(y).max() == 1


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("name", EXACT)
def test_nan_comes_through_activations(target, name, dtype):
    assert np.isnan(activation(name, np.array([np.nan, -np.nan], dtype))[0]).all()


@pytest.mark.parametrize("scale", [1e-42, 1e-20, 1e12, 1e30])
@pytest.mark.parametrize("maker", every_maker)
@pytest.mark.parametrize("cell", every_cell)
def test_very_large_and_very_small_inputs(target, cell, maker, scale):
    layer, exact = maker(cell, num_layers=1), maker(cell, num_layers=1, dtype="float64")
    exact.load_state_dict(layer.state_dict())
    x = normal(4, 3, 5) * np.float32(scale)
    results = run(layer, x)
    assert all(np.isfinite(leaf).all() for leaf in leaves(results))
    assert_close(results, run_reference(exact, x), 1e-4, floor=1e-2)


@every_engine
@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("power", [0.6, 1], ids=["squares", "sum"])
def test_layer_norm_of_a_row_that_overflows(target, vjp, dtype, power):
    layer = rf.RNN(1, 515, layer_norm=True, dtype=dtype, seed=0)
    weights = layer.state_dict()
    weights["weight_ih_l0"] = np.random.default_rng(0).uniform(0.05, 0.1, (515, 1))
    layer.load_state_dict(weights)
    huge = np.array([1, 0, -1, 0, 1]).reshape(1, 5, 1) * np.finfo(dtype).max ** power
    y, _, grads = run(layer, huge, vjp=vjp)
    expected_y, _, expected = run(layer, np.sign(huge) * 1e12, vjp=vjp)
    assert_close(y, expected_y, TOLERANCE[dtype])
    assert_close(grads.params["gain_ih_l0"], expected.params["gain_ih_l0"], TOLERANCE[dtype])
    assert all(np.isfinite(leaf).all() for leaf in leaves(grads))


@every_engine
def test_layer_norm_of_a_huge_constant_row_is_zero(target, vjp):
    layer = set_weights(rf.RNN(1, 32, layer_norm=True), weight_ih_l0=1, gain_ih_l0=1)
    assert not vjp(layer, [[2.0**126]])[0].any()


@pytest.mark.parametrize("dtype", TOLERANCE)
def test_a_vanishing_gradient_skips_the_slow_subnormal_numbers(target, dtype):
    layer = set_weights(rf.RNN(1, 1, dtype=dtype), weight_ih_l0=1, weight_hh_l0=0.5)
    y, state, backward = layer.vjp(np.zeros((1100, 1)))
    dx = backward(y, state + 1).x[::-1, 0]
    halvings = 0.5 ** np.arange(1100)
    np.testing.assert_array_equal(dx, np.where(halvings >= np.finfo(dtype).tiny, halvings, 0))


@pytest.mark.parametrize("threads", [1, 3])
def test_the_caller_keeps_its_subnormal_numbers(threads):
    rf.set_num_threads(threads)
    run(make("LSTM", 32, 64), normal(20, 16, 32))
    subnormal = np.full(1, 2**-126, "float32") / 4
    assert subnormal.view("uint32") == 2**21
    assert subnormal * 4 == 2**-126


@pytest.mark.posix
def test_the_callers_rounding_mode_is_kept_and_changes_nothing():
    upward = {"x86_64": 0x800, "aarch64": 0x400000, "arm64": 0x400000}[platform.machine()]
    library = ctypes.CDLL(None)
    layer, x, one, small = make("LSTM", 32, 64), normal(20, 16, 32), 1.0, 1e-30
    y, _, backward = layer.vjp(x)
    expected = y, backward(y)
    fresh = make("LSTM", 32, 64)
    fresh.load_state_dict(layer.state_dict())
    assert library.fesetround(upward) == 0
    try:
        y, _, backward = fresh.vjp(x)
        results = y, backward(y)
        rounded = one + small
    finally:
        library.fesetround(0)
    assert rounded > 1
    assert_same_bits(results, expected)
