"""What cannot be traced gives one error, with the operation, the user's line and a way round."""

import inspect
import math

import numpy as np
import pytest

import rnnfast as rf


def assigned(array, key, value):
    array[key] = value
    return array


def changed_weight(p, x):
    p["b"] *= 2
    return x


CASES = [
    (lambda p, x: np.sort(x), "np.sort", "no such operation"),
    (lambda p, x: np.floor(x), "np.floor", "no such operation"),
    (lambda p, x: np.fft.fft(x), "np.fft.fft", "no such operation"),
    (lambda p, x: x.argmax(1), ".argmax", "no such operation"),
    (lambda p, x: x if x.max(1)[0] > 0 else -x, "np.greater", "mixes the rows"),
    (lambda p, x: x if p["b"][0] > 0 else -x, "a Python condition", "np.where"),
    (lambda p, x: max(x, 0), "a Python condition", "np.where"),
    (lambda p, x: math.exp(p["b"][0]) * x, "a conversion to a Python number", "NumPy's functions"),
    (lambda p, x: x * p["b"][0].item(), ".item", "Python number"),
    (lambda p, x: x - x.mean(0), "np.mean", "mixes the rows"),
    (lambda p, x: x - x.max(), "np.max", "mixes the rows"),
    (lambda p, x: x @ x.T @ x, "np.matmul", "mixes the rows"),
    (lambda p, x: x + x[::-1], "np.add", "mixes the rows"),
    (lambda p, x: np.tanh(np.roll(x, 1)), "np.tanh", "mixes the rows"),
    (lambda p, x: x + np.arange(len(x))[:, None], "np.add", "treats them differently"),
    (lambda p, x: x + p["b"][:3, None], "np.add", "treats them differently"),
    (lambda p, x: x[x > 0], "indexing", "np.where"),
    (lambda p, x: assigned(x, x > 0, 0), "an assignment", "np.where"),
    (lambda p, x: np.asarray(x), "a conversion to an array", "np.asarray"),
    (lambda p, x: np.array([x, x]).sum(0), "a conversion to an array", "np.stack"),
    (lambda p, x: np.exp(1j * x), "np.multiply", "real and imaginary"),
    (lambda p, x: x.astype(int), "astype(int64)", "floating-point"),
    (lambda p, x: np.add(x, 1, where=True), "np.add", "'where'"),
    (lambda p, x: np.sum(x, 1, initial=1), "np.sum", "'initial'"),
]


def scan(function):
    return rf.scan(lambda p, x, h: (function(p, x), h), {"b": np.ones(4)}, 4, 2)


@pytest.mark.parametrize(("function", "operation", "way_round"), CASES)
def test_the_message(function, operation, way_round):
    with pytest.raises(rf.TraceError) as caught:
        scan(function)
    message = str(caught.value)
    assert message.startswith(f"cannot trace {operation}")
    if operation != "an assignment":
        line = function.__code__.co_firstlineno
        assert f"{__file__}, line {line}, `{inspect.getsource(function).strip()}`" in message
    assert way_round in message.rpartition("`: ")[2]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda p, x: assigned(np.zeros(x.shape), ..., x), r"array\[key\] = value.*zeros_like"),
        (lambda p, x: assigned(np.zeros(4), 0, p["b"][0]), r"array\[key\] = value"),
        (changed_weight, r'p\["b"\] \*= 2.*changes a weight in place'),
        (lambda p, x: x[::-1], "the step's output.*mixes the rows"),
        (lambda p, x: x / len(x), "compute with the batch size"),
        (lambda p, x, rng=np.random.default_rng(0): x + rng.normal(size=4), "random numbers"),  # noqa: B008
        (lambda p, x: (x, x), "output must be one array: join its parts"),
        (lambda p, x: x.sum(1), r"output has shape \(3,\) for a batch of 3"),
        (lambda p, x: None, "output.*given NoneType"),
    ],
)
def test_other_faults(function, message):
    with pytest.raises(rf.TraceError, match=message):
        scan(function)


@pytest.mark.parametrize(
    ("step", "state_size", "message"),
    [
        (lambda p, x, h: h, 4, r"the pair \(output, new state\)"),
        (lambda p, x, s: s, (4, 4), "a tuple of 2 arrays as the state"),
        (lambda p, x, h: (h, (h, h)), 4, "give state_size as a tuple"),
        (lambda p, x, s: (x, (x, x)), (4, 2), r"state\[1\] has shape \(3, 4\).*\(3, 2\)"),
        (lambda p, x, h: (x, h), ((4, 4), 2), "mLSTM"),
    ],
)
def test_a_state_that_does_not_fit(step, state_size, message):
    with pytest.raises(TypeError, match=message):
        rf.scan(step, {}, 4, state_size)


def test_an_ordinary_bug_keeps_its_own_error():
    with pytest.raises(KeyError, match="w"):
        scan(lambda p, x: p["w"])
    with pytest.raises(ValueError, match=r"shapes \(3, 4\) and \(5, 2\)"):
        scan(lambda p, x: x @ np.ones((5, 2)))


def test_a_step_that_is_too_long():
    def step(p, x, h):
        for _ in range(10_001):
            h = np.tanh(h)
        return h, h

    with pytest.raises(ValueError, match="too large"):
        rf.scan(step, {}, 1, 1)


def through_a_view(p, x):
    doubled = p["zero"] * 2
    view = doubled[::-1]
    doubled += p["zero"]
    return x + view


@pytest.mark.parametrize(
    "output",
    [
        lambda p, x: x + p["zero"] * np.random.default_rng().normal(size=4),
        lambda p, x: x + p["zero"] * x / len(x),
        through_a_view,
    ],
)
def test_a_weight_that_starts_at_zero_hides_no_mismatch(output):
    with pytest.raises(rf.TraceError, match="differs from that of its trace"):
        rf.scan(lambda p, x, h: (output(p, x), h), {"zero": np.zeros(4)}, 4, 1)


def test_an_empty_operand_is_named():
    with pytest.raises(rf.TraceError, match="an operand is empty"):
        rf.scan(lambda p, x, h: (x[:, :0].sum(-1, keepdims=True), h), {}, 4, 1)
