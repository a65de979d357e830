"""Against Keras's equations, written here in Keras's own layout."""

import numpy as np
import pytest

import rnnfast as rf
from support import assert_close, normal


def sigmoid(a):
    return 1 / (1 + np.exp(-a))


def activation(config, name, default):
    slope = 0.2 if "implementation" in config or config.get("keras_version") == "2.4.0" else 1 / 6
    return {
        "sigmoid": sigmoid,
        "tanh": np.tanh,
        "relu": lambda a: np.maximum(a, 0),
        "hard_sigmoid": lambda a: np.clip(slope * a + 0.5, 0, 1),
        "elu": lambda a: np.where(a > 0, a, np.expm1(a)),
        "softsign": lambda a: a / (1 + abs(a)),
        "linear": lambda a: a,
    }[config.get(name, default)]


def keras_outputs(cell, config, x, kernel, recurrent, bias=0):
    """x is (N, T, I)."""
    squash = activation(config, "activation", "tanh")
    gate = activation(config, "recurrent_activation", "sigmoid")
    h = c = np.zeros((len(x), len(recurrent)))
    bias, inner_bias = bias if np.ndim(bias) == 2 else (bias, 0)
    outputs = []
    for frame in x.swapaxes(0, 1):
        outer, inner = frame @ kernel + bias, h @ recurrent + inner_bias
        if cell == "SimpleRNN":
            h = squash(outer + inner)
        elif cell == "LSTM":
            i, f, g, o = np.hsplit(outer + inner, 4)
            c = gate(f) * c + gate(i) * squash(g)
            h = gate(o) * squash(c)
        else:
            z, r, _ = np.hsplit(gate(outer + inner), 3)
            if config.get("reset_after", True):
                reset = r * np.hsplit(inner, 3)[2]
            else:
                reset = (r * h) @ np.hsplit(recurrent, 3)[2]
            h = z * h + (1 - z) * squash(np.hsplit(outer, 3)[2] + reset)
        outputs.append(h)
    return np.stack(outputs, axis=1)


def weights_of(gates, biases=1, seed=0):
    shapes = [(3, 4 * gates), (4, 4 * gates)]
    shapes += [[], [(4 * gates,)], [(2, 4 * gates)]][biases]
    return [normal(*shape, seed=seed + index) / 2 for index, shape in enumerate(shapes)]


KINDS = [
    ("SimpleRNN", 1, 1, {}),
    ("SimpleRNN", 1, 0, {"activation": "relu"}),
    ("GRU", 3, 2, {}),
    ("GRU", 3, 1, {"reset_after": False}),
    ("GRU", 3, 0, {}),
    ("GRU", 3, 0, {"reset_after": False}),
    ("LSTM", 4, 1, {"recurrent_activation": "sigmoid", "go_backwards": False, "units": 4}),
    ("LSTM", 4, 0, {"use_bias": False}),
    ("SimpleRNN", 1, 1, {"activation": "linear"}),
    ("GRU", 3, 2, {"activation": "relu", "recurrent_activation": "hard_sigmoid", "seed": None}),
    (
        "GRU",
        3,
        1,
        {"reset_after": False, "recurrent_activation": "hard_sigmoid", "implementation": 1},
    ),
    ("GRU", 3, 0, {"activation": "softsign"}),
    ("LSTM", 4, 1, {"activation": "relu"}),
    (
        "LSTM",
        4,
        1,
        {"activation": "elu", "recurrent_activation": "hard_sigmoid", "keras_version": "2.4.0"},
    ),
]


@pytest.mark.parametrize(("cell", "gates", "biases", "config"), KINDS)
def test_one_and_two_directions(cell, gates, biases, config):
    x, forward, back = normal(2, 5, 3), weights_of(gates, biases), weights_of(gates, biases, 9)
    ahead = keras_outputs(cell, config, x, *forward)
    behind = keras_outputs(cell, config, x[:, ::-1], *back)[:, ::-1]
    assert_close(rf.from_keras(forward, config)(x)[0], ahead, 1e-5)
    wrapper = {"merge_mode": "concat", "layer": {"class_name": cell, "config": config}}
    both = rf.from_keras(forward + back, wrapper)
    assert_close(both(x)[0], np.concatenate([ahead, behind], axis=2), 1e-5)


def test_a_grus_bias_gives_its_reset_placement():
    assert rf.from_keras(weights_of(3, 2)).reset_after
    assert not rf.from_keras(weights_of(3, 1)).reset_after


def test_time_major_and_options():
    layer = rf.from_keras(weights_of(4), {"time_major": True}, dtype="float64")
    assert repr(layer) == "LSTM(3, 4, dtype='float64')"


def test_options_supply_what_the_config_lacks_but_cannot_contradict_it():
    assert rf.from_keras(weights_of(1), nonlinearity="relu").nonlinearity == "relu"
    assert not rf.from_keras(weights_of(3, 0), reset_after=False).reset_after
    with pytest.raises(ValueError, match="nonlinearity='relu' was passed"):
        rf.from_keras(weights_of(1), {"activation": "tanh"}, nonlinearity="relu")


LSTM, RNN = weights_of(4), weights_of(1)


@pytest.mark.parametrize(
    ("weights", "config", "message"),
    [
        (LSTM, {"recurrent_activation": "hard_sigmoid"}, "slope is 0.2 in Keras 2 but 1/6"),
        (LSTM, {"activation": "gelu"}, "activation='gelu'"),
        (LSTM, {"cell": {"class_name": "LSTMCell", "config": {"activation": {}}}}, "={}"),
        (LSTM, {"cell": {"class_name": "PeepholeLSTMCell", "config": {}}}, "PeepholeLSTMCell"),
        (LSTM, {"go_backwards": True}, "go_backwards=True"),
        (LSTM, {"use_bias": False}, "use_bias=False"),
        (LSTM, {"units": 9}, "units=9.* only with 4"),
        (LSTM, {"layer": {}}, "Bidirectional, but"),
        (LSTM, {"layers": []}, "describes a model"),
        (LSTM, "tanh", "config must be the dict"),
        (LSTM * 2, {"merge_mode": "sum"}, "merge_mode='sum'"),
        (LSTM * 2, {"layer": {"config": {"activation": "selu"}}}, "activation='selu'"),
        (RNN * 2, {"backward_layer": {"activation": "relu"}}, "backward_layer has"),
        (LSTM + RNN, None, r"weights\[3\] has shape \(3, 4\)"),
        (LSTM * 3, None, "weights has 9 arrays"),
        ([*LSTM[:2], normal(32)], None, r"weights\[2\] has shape \(32,\)"),
        (weights_of(3, 1), {"reset_after": True}, r"weights\[2\].*\(2, 12\)"),
        ([normal(3, 4), normal(4)], None, r"weights\[1\].*must be a matrix"),
        ({"kernel": LSTM[0]}, None, "the list from get_weights"),
    ],
)
def test_refusals(weights, config, message):
    with pytest.raises((TypeError, ValueError), match=message):
        rf.from_keras(weights, config)
