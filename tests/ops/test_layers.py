"""Embeddings, batch norm, activations and recurrent layers in a step."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import rnnfast as rf
from c_library import LAYERS
from support import assert_close, assert_same_bits, leaves, normal


def stateless(function, params, input_size, **options):
    return rf.scan(lambda p, x, h: (function(p, x), h), params, input_size, 1, **options)


@pytest.mark.parametrize("name", ["leaky_relu", "elu", "gelu", "silu", "softmax", "log_softmax"])
def test_activations_are_pytorchs(name):
    x, dy = 3 * normal(4, 2, 9, dtype="float64"), normal(4, 2, 9, seed=1, dtype="float64")
    x[0, 0, :3] = 0, 800, -800
    tensor = torch.tensor(x, requires_grad=True)
    wanted = getattr(functional, name)(tensor, *[-1][: "softmax" in name])
    wanted.backward(torch.tensor(dy))
    y, _, backward = stateless(lambda p, x: getattr(rf.ops, name)(x), {}, 9, dtype="float64").vjp(x)
    assert_close((y, backward(dy).x), (wanted.detach().numpy(), tensor.grad.numpy()), 1e-12)


def test_batch_norm_is_one_multiply_add():
    params = dict(zip("mvwb", np.abs(normal(4, 3)), strict=True))
    layer = stateless(
        lambda p, x: rf.ops.batch_norm(x.reshape(-1, 3, 2), *p.values()).reshape(-1, 6), params, 6
    )
    x = normal(5, 6)
    wanted = functional.batch_norm(
        torch.tensor(x).reshape(5, 3, 2), *map(torch.tensor, params.values())
    )
    assert_close(layer(x)[0], wanted.reshape(5, 6).numpy(), 1e-5)
    assert "6 wide: multiply_add\n" in layer.explain()


def embedded(table, **options):
    return stateless(
        lambda p, x: rf.ops.embedding(x, p["table"]).reshape(len(x), -1),
        {"table": table},
        2,
        **options,
    )


@pytest.mark.parametrize(("count", "width"), [(3, 2), (128, 1), (2500, 70)])
def test_an_embedding_gives_its_rows_and_sums_their_gradients(count, width, target):
    table = normal(count, width)
    ids = np.random.default_rng(0).integers(count, size=(6, 11, 2))
    ids[0, 0] = 0, count - 1
    y, _, backward = embedded(table).vjp(ids)
    assert_same_bits(y, table[ids].reshape(6, 11, -1))
    wanted = np.zeros_like(table)
    np.add.at(wanted, ids, table[ids])
    assert_close(backward(y).params["table"], wanted, 1e-5)


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_an_embedding_in_a_lower_precision(precision, target):
    table, ids = normal(301, 20), np.arange(300).reshape(15, 10, 2) + 1
    assert_close(embedded(table, precision=precision)(ids)[0], table[ids].reshape(15, 10, -1), 5e-3)


@pytest.mark.parametrize("count", [3, 300])
def test_a_wrong_id_gives_nan_in_its_own_place(count):
    y, _ = embedded(normal(count, 4))([[1, count], [-1, 1], [0.5, np.nan]])
    assert np.isnan(y[:, ::4]).tolist() == [[False, True], [True, False], [True, True]]


def test_a_table_that_is_not_finite_is_refused():
    with pytest.raises(ValueError, match="table must be finite"):
        embedded([[0, -np.inf], [1, 2]])


def test_a_product_with_any_comparison_is_still_a_whole_product():
    weight, x = normal(200, 5), normal(4, 3, 200).round()
    layer = stateless(lambda p, x: (x == 0) @ p["w"], {"w": weight}, 200)
    assert_close(layer(x)[0], (x == 0) @ weight, 1e-5)


ONE_WAY = [
    "RNN",
    "GRU",
    "LSTM-options",
    "HighwayLSTM",
    "ResidualLSTM",
    "RHN",
    "SLSTM",
    "LRU",
    "LIF",
]


@pytest.mark.parametrize("name", [*ONE_WAY, "SavedCell", "Scan"])
def test_a_recurrent_layer_in_a_step_has_its_own_results_and_gradients(name):
    inner = LAYERS[name]()
    widths = [
        a.shape[-1] for a in leaves(inner.initial_state(1)) for _ in a.reshape(-1, a.shape[-1])
    ]
    starts = [row for a in leaves(inner.initial_state(1)) for row in a.reshape(-1, a.shape[-1])]
    outer = rf.scan(
        lambda p, x, state: rf.ops.recurrent(inner, p, x, state, "rnn."),
        {f"rnn.{key}": weight for key, weight in inner.state_dict().items()},
        int(np.sum(inner.input_size)),
        tuple(widths),
        start_state=tuple(starts),
        batch_first=inner.batch_first,
    )
    x = normal(5, 3, outer.input_size)
    parts = x if name != "Scan" else np.split(x, [8], -1)
    wanted, state, backward = inner.vjp(parts, training=False)
    y, found, outer_backward = outer.vjp(x)
    slots = [slot for a in leaves(state) for slot in a.reshape(-1, *a.shape[-2:])]
    assert_close((y, list(found)), (wanted, slots), 1e-4)
    dy = normal(*y.shape, seed=1)
    grads = outer_backward(dy).params
    for key, gradient in backward(dy).params.items():
        assert_close(grads[f"rnn.{key}"], gradient, 1e-3, 1e-3)


def test_mistakes_with_a_recurrent_layer():
    lstm, x, h = rf.LSTM(3, 4), np.ones((2, 3)), np.ones((2, 4))
    with pytest.raises(ValueError, match=r"p lacks 'a.weight_ih_l0'"):
        rf.ops.recurrent(lstm, lstm.state_dict(), x, (h, h), "a.")
    with pytest.raises(ValueError, match=r"widths \(4, 4\)"):
        rf.ops.recurrent(lstm, lstm.state_dict(), x, h)
    with pytest.raises(ValueError, match="bidirectional"):
        rf.ops.recurrent(rf.RNN(3, 4, bidirectional=True), {}, x, h)
    with pytest.raises(TypeError, match="recurrent layer of rnnfast, got LSTM"):
        rf.ops.recurrent(torch.nn.LSTM(3, 4), {}, x, h)
