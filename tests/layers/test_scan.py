"""`rf.scan`: a step that a user wrote is a whole layer."""

import copy
import pickle

import numpy as np
import pytest

import rnnfast as rf
from rnnfast.training import SGD, AdamW
from support import assert_close, assert_same_bits, normal, run, run_reference


def lstm_step(p, x, state):
    h, c = state
    i, f, g, o = np.split(x @ p["w"].T + h @ p["u"].T + p["b"], 4, -1)
    c = rf.ops.sigmoid(f) * c + rf.ops.sigmoid(i) * np.tanh(g)
    h = rf.ops.sigmoid(o) * np.tanh(c)
    return h, (h, c)


def joined_step(p, x, state):
    """The same cell, as a textbook writes it."""
    h, c = state
    gates = np.concatenate([x, h], 1) @ np.concatenate([p["w"], p["u"]], 1).T + p["b"]
    i, f, _, o = np.split(1 / (1 + np.exp(-gates)), 4, axis=1)
    c = f * c + i * np.tanh(np.split(gates, 4, axis=1)[2])
    return o * np.tanh(c), (o * np.tanh(c), c)


def lstms(step=lstm_step, **options):
    built_in = rf.LSTM(5, 32, seed=0, **options)
    w = rf.LSTM(5, 32, seed=0, dtype=built_in.dtype).state_dict()
    params = {
        "w": w["weight_ih_l0"],
        "u": w["weight_hh_l0"],
        "b": w["bias_ih_l0"] + w["bias_hh_l0"],
    }
    return rf.scan(step, params, 5, (32, 32), **options), built_in


@pytest.mark.parametrize("step", [lstm_step, joined_step])
def test_an_lstm_is_the_built_in_one(step):
    layer, built_in = lstms(step, dtype="float64", batch_first=True)
    x = normal(3, 7, 5)
    y, state, gradients = run(layer, x, lengths=[7, 2, 0])
    wanted_y, wanted_state, wanted = run(built_in, x, lengths=[7, 2, 0])
    assert_close((y, state), (wanted_y, [part[0] for part in wanted_state]), 1e-13)
    names = {"w": "weight_ih_l0", "u": "weight_hh_l0", "b": "bias_ih_l0"}
    assert list(gradients.params) == list(names)
    assert_close(
        [gradients.params[name] for name in names],
        [wanted.params[name] for name in names.values()],
        1e-13,
    )


@pytest.mark.parametrize("step", [lstm_step, joined_step])
def test_slices_and_joins_go_into_the_weights(step):
    hoisted, each_step = lstms(step)[0].explain().split("In each step")
    assert "4 × product, 32 wide" in hoisted and "from 5" in hoisted
    assert each_step.startswith(" (products: 4, barriers: 1)")
    assert "columns" not in hoisted + each_step and "exp" not in each_step


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_lower_precisions_round_as_the_built_in_cells_do(precision):
    layer, built_in = lstms(precision=precision)
    x = normal(7, 3, 5)
    assert_same_bits(layer(x)[0], built_in(x)[0])
    assert_same_bits(rf.with_precision(lstms()[0], precision)(x), layer(x))
    assert_close(rf.reference.forward(layer, x), layer(x), 5e-3)


def test_one_sequence_has_no_batch_axis():
    layer, x = lstms()[0], normal(7, 5)
    y, state, gradients = run(layer, x, state=(normal(32), normal(32)))
    assert (y.shape, state[0].shape, gradients.state[1].shape) == ((7, 32), (32,), (32,))
    assert_close(
        (y, state, gradients), run_reference(layer, x, state=(normal(32), normal(32))), 1e-5
    )


@pytest.mark.parametrize("batch_first", [False, True])
def test_an_input_without_a_time_axis_holds_for_every_step(batch_first):
    layer = rf.scan(lambda p, x, h: (h + x[0] * x[1],) * 2, {}, (2, 1), 2, batch_first=batch_first)
    x, static = normal(4, 4, 2), normal(4, 1, seed=1)
    axis = int(batch_first)
    repeated = np.repeat(np.expand_dims(static, axis), 4, axis)
    y, _, gradients = run(layer, (x, static))
    wanted_y, _, wanted = run(layer, (x, repeated))
    assert_same_bits((y, gradients.x), (wanted_y, (wanted.x[0], wanted.x[1].sum(axis))))
    assert_same_bits(layer.stream(4).run((x, static)), y)


def test_a_state_may_start_at_infinity():
    layer = rf.scan(lambda p, x, m: (np.maximum(m, x),) * 2, {}, 1, 1, start_state=-np.inf)
    x = np.array([[-5.0], [-7.0], [-9.0], [-8.0]])
    y, _, backward = layer.vjp(x, resets=[0, 0, 1, 0])
    assert y.ravel().tolist() == [-5, -5, -9, -8]
    assert backward(np.ones_like(y)).x.ravel().tolist() == [2, 0, 1, 1]


def test_the_step_and_its_arrays_are_not_needed_again():
    calls, params, offset = [], {"w": np.ones((2, 2), np.float32)}, np.ones(2) * [1, 2]

    def step(p, x, h):
        calls.append(x)
        return x @ p["w"] + offset, h

    layer = rf.scan(step, params, 2, 1)
    calls.clear()
    params["w"][:] = offset[:] = 0
    for one in (layer, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)), layer.to("cpu")):
        assert one(np.ones((1, 2)))[0].tolist() == [[3, 4]]
    assert calls == []


@pytest.mark.parametrize("optimizer", [SGD(0.05), AdamW(0.05, weight_decay=0)], ids=type)
def test_optimisers_train_a_scalar_and_a_weight_that_is_computed(optimizer):
    def step(p, x, h):
        h = rf.ops.sigmoid(p["keep"]) * h + p["gain"] * x
        return h, h

    x = normal(20, 8, 2)
    wanted, _ = rf.scan(step, {"keep": [1, -1], "gain": 0.7}, 2, 2)(x)
    layer = rf.scan(step, {"keep": np.zeros(2), "gain": 0.0, "unused": np.ones(3)}, 2, 2)
    optimizer = copy.deepcopy(optimizer)
    for _ in range(1500):
        y, _, backward = layer.vjp(x)
        optimizer.step(layer, backward(4 * (y - wanted) / y.size).params)
    assert_close(
        layer.state_dict(), {"keep": np.array([1, -1]), "gain": 0.7, "unused": np.ones(3)}, 0.05
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"step": 3}, "step must be a function"),
        ({"params": [np.ones(2)]}, "params must be a dict"),
        ({"params": {"a": {"b": 1}}}, "flat names"),
        ({"params": {3: 1}}, "must be strings"),
        ({"params": {"__metadata__": 1}}, "reserved"),
        ({"params": {"a": "text"}}, r"params\['a'\] must be an array of real numbers"),
        ({"params": {"a": []}}, "is empty"),
        ({"input_size": 0}, "input_size must be at least 1"),
        ({"state_size": ()}, "the length of state_size"),
        ({"state_size": 2**30}, "state_size must be at most"),
        ({"start_state": np.nan}, "no NaN"),
        ({"start_state": np.ones((4, 2))}, "pass `state` to the call"),
        ({"dtype": "int8"}, "precision='int8'"),
    ],
)
def test_bad_arguments(arguments, message):
    usual = {"step": lambda p, x, h: (x, h), "params": {}, "input_size": 2, "state_size": 2}
    with pytest.raises((TypeError, ValueError), match=message):
        rf.scan(**usual | arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": normal(4, 3, 3)}, r"x must be a tuple of 2 arrays, as input_size is \(2, 1\)"),
        ({"x": (normal(4, 3, 2), normal(4, 3))}, r"x\[1\] has shape \(4, 3\)"),
        ({"x": (normal(4, 3, 1), normal(4, 3, 2))}, r"x\[0\] has shape \(4, 3, 1\)"),
        ({"state": normal(3, 2)}, "state must be a tuple of 2 arrays"),
        ({"state": (normal(1, 3, 2),) * 2}, r"state\[0\] has shape \(1, 3, 2\).*\(3, 2\)"),
        ({"return_cells": True}, "this cell has no cell state"),
    ],
)
@pytest.mark.parametrize("call", [lambda layer, **k: layer(**k), rf.reference.forward])
def test_bad_calls(call, arguments, message):
    layer = rf.scan(lambda p, x, state: (x[0], state), {}, (2, 1), (2, 2))
    with pytest.raises((TypeError, ValueError), match=message):
        call(layer, **{"x": (normal(4, 3, 2), normal(4, 3, 1))} | arguments)
