"""bfloat16 and int8: what they round, on every target, with and without native instructions."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rnnfast as rf
from rnnfast import _core
from rnnfast.training import SGD, Embedding, Linear
from support import (
    assert_close,
    assert_same_bits,
    cases,
    every_cell,
    every_maker,
    leaves,
    make,
    make_elaborate,
    normal,
    rows_of,
    run,
    run_reference,
    tamed,
)


def every_kernel(*precisions):
    """Each target's widened products, and its native ones where this processor has them."""
    before, found = _core.current_target(), []
    _core.use_native(True)
    for target, precision in itertools.product(_core.available_targets(), precisions):
        _core.use_target(target)
        ways = ["widened", "native"] if _core.is_native(precision) else ["widened"]
        found += [(precision, target, way) for way in ways]
    _core.use_target(before)
    _core.use_native(None)
    return pytest.mark.parametrize("precision", found, ids="-".join, indirect=True)


@pytest.fixture
def precision(request):
    name, target, way = request.param
    before = _core.current_target()
    _core.use_target(target)
    _core.use_native(way == "native")
    yield name
    _core.use_target(before)
    _core.use_native(None)


def by_torch(array):
    torch = pytest.importorskip("torch")
    return torch.tensor(array).bfloat16().double().numpy()


# Depths past 1024 are cut into pieces, and weights past the L2 cache are fetched ahead.
SHAPES = [(1, 1, 1), (3, 2, 17), (1, 63, 130), (7, 33, 49), (21, 65, 64), (9, 1027, 35)]
SHAPES += [(101, 5, 1029), (20, 1100, 1100)]


@every_kernel("bfloat16")
@pytest.mark.parametrize(("rows", "inputs", "outputs"), SHAPES)
def test_bfloat16_products_round_as_torch_does(precision, rows, inputs, outputs):
    layer = Linear(inputs, outputs, precision=precision, seed=0)
    x, dy = normal(rows, inputs), normal(rows, outputs, seed=1)
    y, backward = layer.vjp(x)
    weights, gradients = layer.state_dict(), backward(dy)
    w, x16, dy16 = map(by_torch, (weights["weight"], x, dy))
    assert_close([y, gradients.x], [x16 @ w.T + weights["bias"], dy16 @ w], 1e-5)
    assert_close(gradients.params, {"weight": dy16.T @ x16, "bias": dy.sum(0)}, 1e-5)


@every_kernel("bfloat16")
def test_bfloat16_ties_and_extremes(precision):
    odd_nan = np.array([0x7FFFFFFF, 0x7F800001], np.uint32).view(np.float32)
    x = np.array([1 + 2**-8, 1 + 3 * 2**-8, -1 - 2**-8, 3.4e38, 3e38, -np.inf, *odd_nan], "f4")
    layer = Linear(1, 1, bias=False, precision=precision)
    layer.load_state_dict({"weight": [[1]]})
    np.testing.assert_array_equal(layer(x[:, None])[:, 0], by_torch(x))


def near_the_grid(rng, rows, columns):
    """Rows whose rounding is in no doubt, and what they round to."""
    levels = rng.integers(-126, 127, (rows, columns)).astype(float)
    noise = rng.uniform(-0.45, 0.45, levels.shape)
    peaks = np.arange(rows), rng.integers(0, columns, rows)
    levels[peaks], noise[peaks] = rng.choice([-127, 127], rows), 0
    scales = 2.0 ** rng.uniform(-20, 20, (rows, 1))
    return (levels + noise) * scales, levels, scales


@every_kernel("int8")
@pytest.mark.parametrize(("rows", "inputs", "outputs"), SHAPES)
def test_int8_products_scale_each_row_and_channel(precision, rows, inputs, outputs):
    rng = np.random.default_rng(0)
    x, x_levels, x_scales = near_the_grid(rng, rows, inputs)
    w, w_levels, w_scales = near_the_grid(rng, outputs, inputs)
    layer = Linear(inputs, outputs, bias=False, precision=precision)
    layer.load_state_dict({"weight": w})
    # A weight's scale has 17 bits.
    np.testing.assert_allclose(layer(x), x_levels @ w_levels.T * x_scales * w_scales.T, rtol=2e-5)


@every_kernel("int8")
def test_int8_sums_hold_at_the_widest(precision):
    width = 2**17
    layer = Linear(width, 2, bias=False, precision=precision)
    layer.load_state_dict({"weight": np.ones((2, width)) * [[127], [-127]]})
    np.testing.assert_allclose(layer(np.ones(width)), [127 * width, -127 * width], rtol=1e-6)
    with pytest.raises(ValueError, match="int8 takes widths up to 131072, got 131073"):
        Linear(width + 1, 2, precision=precision)


def results(layer, x, engine, **arguments):
    if layer.precision != "int8":
        return (run_reference if engine == "numpy" else run)(layer, x, **arguments)
    arguments = {name: arguments[name] for name in arguments.keys() - {"training", "rng"}}
    return (
        rf.reference.forward(layer, x, **arguments) if engine == "numpy" else layer(x, **arguments)
    )


def is_as_the_reference(layer, x, **arguments):
    """A value next to a tie can round either way, and then its row goes its own way."""
    found, expected = (results(layer, x, name, **arguments) for name in ("kernels", "numpy"))
    assert_close(found, expected, 0.2, floor=1)
    return all(
        np.abs(a - b).max(initial=0) <= 1e-4 * np.abs(b).max(initial=1e-2)
        for a, b in zip(leaves(found), leaves(expected), strict=True)
    )


@every_kernel("bfloat16", "int8")
@pytest.mark.parametrize("maker", every_maker)
@pytest.mark.parametrize("cell", every_cell)
def test_every_cell_rounds_as_the_reference(precision, cell, maker):
    layer = tamed(maker(cell, hidden_size=9, precision=precision))
    inputs = [normal(3, 3, 5, seed=seed) for seed in range(5)]
    assert sum(is_as_the_reference(layer, x, lengths=[3, 1, 3]) for x in inputs) >= 3
    difference = layer(inputs[0])[0] - rf.with_precision(layer, None)(inputs[0])[0]
    assert 1e-5 < np.abs(difference).max() < 0.1


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
@pytest.mark.parametrize("cell", every_cell)
def test_any_options_round_as_the_reference(precision, cell):
    matches = []

    @settings(max_examples=15)
    @given(st.data())
    def compare(data):
        case = data.draw(cases(cell, "float32", widest=20, longest=3, most_rows=4))
        layer = rf.with_precision(case.layer, precision)
        matches.append(is_as_the_reference(layer, **case.arguments()))

    compare()
    assert np.mean(matches) > 0.7


@every_kernel("bfloat16", "int8")
@pytest.mark.parametrize(("cell", "width"), [("LSTM", 200), ("GRU", 70), ("RNN", 1100)])
def test_same_bits_in_any_batch_stream_and_thread_count(precision, cell, width):
    layer, x = make(cell, 20, width, precision=precision), normal(3, 9, 20)
    rf.set_num_threads(1)
    expected = results(layer, x, "kernels")
    rf.set_num_threads(3)
    assert_same_bits(results(layer, x, "kernels"), expected)
    assert_same_bits(layer(x[:, 4:5]), rows_of(expected[:2], [4]))
    stream = layer.stream(9)
    assert_same_bits(np.stack([stream.step(step) for step in x]), expected[0])


@every_kernel("bfloat16", "int8")
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_value_stays_in_its_row(precision, bad):
    layer, x = make_elaborate("LSTM", precision=precision), normal(4, 3, 5)
    expected = layer(x)[0]
    x[2, 1, 3] = bad
    y = layer(x)[0]
    assert np.isnan(y[2:, 1]).all()
    assert_same_bits([y[:2], y[:, ::2]], [expected[:2], expected[:, ::2]])


@every_kernel("bfloat16", "int8")
@pytest.mark.parametrize("scale", [0, 1e-42, 1e-37, 1e-20, 1e30])
def test_very_large_and_very_small_inputs(precision, scale):
    layer, x = make("GRU", precision=precision), normal(2, 3, 5) * np.float32(scale)
    assert_close(layer(x), rf.reference.forward(layer, x), 0.02)


def test_int8_holds_its_weights_rounded_and_bfloat16_whole():
    layer = make("LSTM", 40, 30)
    assert_same_bits(rf.with_precision(layer, "bfloat16").state_dict(), layer.state_dict())
    narrow = rf.with_precision(layer, "int8")
    for name, weight in narrow.state_dict().items():
        original = layer.state_dict()[name]
        step = np.abs(original).max(-1, keepdims=True) / 127 if weight.ndim == 2 else 0
        assert (np.abs(weight - original) <= 0.501 * step).all()
        assert weight.ndim == 1 or np.abs(weight / step - np.rint(weight / step)).max() < 0.01
    assert_same_bits(rf.with_precision(narrow, "int8").state_dict(), narrow.state_dict())


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: rf.GRU(2, 3, precision="float16"), "precision must be .*'bfloat16'.*'float16'"),
        (lambda: rf.GRU(2, 3, precision=8), "precision must be"),
        (lambda: rf.GRU(2, 3, precision="int8", dtype="float64"), "needs dtype float32"),
        (lambda: rf.GRU(2, 3, precision="int8").vjp(normal(1, 2)), "no gradients.*bfloat16"),
        (lambda: Linear(2, 3, precision="int8").vjp(normal(2)), "no gradients"),
        (lambda: rf.reference.vjp(rf.GRU(2, 3, precision="int8"), normal(1, 2)), "no gradients"),
        (lambda: rf.GRU(2, 3, dtype="bfloat16"), "pass precision='bfloat16'"),
        (lambda: Embedding(2, 3, precision="int8").vjp([0]), "no gradients"),
        (lambda: SGD(1).step(Linear(1, 1, precision="int8"), {"weight": [[1]]}), "no gradients"),
        (lambda: rf.with_precision(rf.SequenceTagger(), "int8"), "not fitted"),
        (lambda: rf.with_precision("m.safetensors", "int8"), "takes a layer.*got str"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mistake()


def test_the_dtypes_own_precision_is_the_default():
    assert rf.GRU(2, 3, precision="float32").precision is None
    assert rf.GRU(2, 3, precision="float64", dtype="float64").precision is None
