"""The embedding, linear layer, dropout and losses, against torch."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rnnfast as rf
from rnnfast.training import SGD, Embedding, Linear, Model, cross_entropy, dropout, squared_error
from support import TOLERANCE, assert_close, assert_same_bits, normal

torch = pytest.importorskip("torch")
leading_axes = st.lists(st.integers(1, 20), max_size=2)


def leaf(array):
    return torch.tensor(array, dtype=torch.float64, requires_grad=True)


@pytest.mark.parametrize("dtype", TOLERANCE)
@given(axes=leading_axes, inputs=st.integers(1, 70), outputs=st.integers(1, 70), bias=st.booleans())
def test_linear(target, dtype, axes, inputs, outputs, bias):
    linear = Linear(inputs, outputs, bias, dtype=dtype, seed=0)
    x, dy = normal(*axes, inputs), normal(*axes, outputs, seed=1)
    y, backward = linear.vjp(x)
    grads = backward(dy)

    given_x = leaf(x)
    params = {name: leaf(weight) for name, weight in linear.state_dict().items()}
    expected = torch.nn.functional.linear(given_x, **params)
    expected.backward(torch.tensor(dy))
    wanted = expected.detach(), given_x.grad, {name: p.grad for name, p in params.items()}
    assert_close((y, grads.x, grads.params), wanted, TOLERANCE[dtype], floor=0.1)
    assert_same_bits(linear(x), y)


@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(3000, 256, 65), (700, 200, 3001)])
def test_a_large_linear_has_the_same_bits_on_any_threads(rows, inputs, outputs):
    linear = Linear(inputs, outputs, seed=0)
    x, dy = normal(rows, inputs), normal(rows, outputs)
    results = []
    for threads in (1, 3):
        rf.set_num_threads(threads)
        y, backward = linear.vjp(x)
        results.append((y, backward(dy)))
    assert_same_bits(*results)
    weight, bias = linear.state_dict().values()
    expected = x @ weight.T + bias, dy @ weight, {"weight": dy.T @ x, "bias": dy.sum(0)}
    assert_close(results[0], expected, 1e-4)


def test_no_rows_give_zero_gradients():
    y, backward = Linear(3, 4).vjp(np.zeros((0, 3)))
    assert y.shape == (0, 4)
    assert not backward(y).params["weight"].any()


@given(axes=leading_axes, count=st.integers(1, 9), width=st.integers(1, 40))
def test_embedding(axes, count, width):
    embedding = Embedding(count, width, dtype="float64", seed=0)
    ids = np.array(np.random.default_rng(0).integers(count, size=axes))
    dy = normal(*axes, width)
    table = leaf(embedding.state_dict()["weight"])
    expected = torch.nn.functional.embedding(torch.tensor(ids), table)
    expected.backward(torch.tensor(dy))

    y, backward = embedding.vjp(ids)
    ids[...] = 0
    assert_close((y, backward(dy).params), (expected.detach(), table.grad), 1e-12)


def test_a_tied_embedding_follows_its_linear():
    model = Model()
    model.output = Linear(3, 5)
    model.embedding = Embedding.tied_to(model.output)
    weight = normal(5, 3)
    model.load_state_dict({"output.weight": weight, "output.bias": np.zeros(5)})
    assert_same_bits(model.embedding([4, 0]), weight[[4, 0]])


def test_a_model_names_each_weight_once():
    model = Model()
    model.stack = [Linear(1, 1, bias=False), Linear(1, 1, bias=False)]
    model.again = model.stack[0]
    model.inner = Model()
    model.inner.table = Embedding(2, 3)
    assert list(model.state_dict()) == ["stack.0.weight", "stack.1.weight", "inner.table.weight"]
    assert model.num_parameters == 8


def test_a_model_finds_layers_in_any_nest():
    model = Model()
    model.heads = {"tags": Embedding(1, 1)}
    model.blocks = [None, (Embedding(1, 1), np.tanh)]
    model.words, model.nothing = {"a": 0}, [[]]
    assert list(model.state_dict()) == ["heads.tags.weight", "blocks.1.0.weight"]


def test_a_layer_that_two_submodels_share_keeps_its_update():
    model = Model()
    model.encoder, model.decoder = Model(), Model()
    model.encoder.table = model.decoder.table = Embedding(1, 1, scale=0)
    model.decoder.parent = model
    SGD(1).step(model, {"encoder.table.weight": [[-1]]})
    assert model.num_parameters == 1
    assert model.decoder.table(0) == 1


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("reduction", ["mean", "sum"])
@given(axes=leading_axes, classes=st.integers(2, 100), scale=st.sampled_from([1, 1000]))
def test_cross_entropy(target, dtype, reduction, axes, classes, scale):
    logits = scale * normal(*axes, classes, dtype=dtype)
    targets = np.array(np.random.default_rng(1).integers(-1, classes, axes))
    targets.flat[0] = 1
    given_logits = leaf(logits)
    expected = torch.nn.functional.cross_entropy(
        given_logits.reshape(-1, classes),
        torch.tensor(targets).ravel(),
        ignore_index=-1,
        reduction=reduction,
    )
    expected.backward()
    result = cross_entropy(logits, targets, reduction=reduction)
    assert_close(result, (expected.item(), given_logits.grad), TOLERANCE[dtype], floor=0.01)
    assert cross_entropy(logits, targets, reduction=reduction, gradient=False) == (result[0], None)


def test_cross_entropy_with_a_class_ruled_out_or_a_nan(target):
    loss, gradient = cross_entropy([[0, -np.inf, 0]], [0])
    assert_close((loss, gradient), (np.log(2), np.array([[-0.5, 0, 0.5]])), 1e-12)
    assert np.isnan(cross_entropy([[0, np.nan, 0]], [0])[0])
    assert cross_entropy([[np.nan, 0]], [-1])[0] == 0


@pytest.mark.parametrize("size", [1, 17, 50_000])
def test_squared_error(target, size):
    a, b = normal(size), normal(size, seed=1)
    assert_close(squared_error(a, b), (np.mean((a - b) ** 2), 2 * (a - b) / size), 1e-5)
    assert_close(squared_error(a, b, reduction="sum"), (np.sum((a - b) ** 2), 2 * (a - b)), 1e-5)


@pytest.mark.parametrize("shared_axes", [(), (0,), (-1,)])
def test_dropout(shared_axes):
    ones = np.ones((90, 100, 110), np.float32)
    y, backward = dropout(ones, 0.25, 0, shared_axes=shared_axes)
    assert set(np.unique(y)) == {0, np.float32(4 / 3)}
    assert (y == 0).mean() == pytest.approx(0.25, abs=0.02)
    for axis in (0, 1, -1):
        assert (np.ptp(y, axis) == 0).all() == (axis in shared_axes)
    assert_same_bits(backward(ones), y)
    assert (dropout(ones, 0.25, 1, shared_axes=shared_axes)[0] != y).any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Embedding(5, 2)([5]), "ids holds 5, but must be from 0 to 4"),
        (lambda: Embedding(5, 2)([-1]), "ids holds -1"),
        (lambda: Embedding(5, 2)([0.5]), "ids must be an array of integers"),
        (lambda: Embedding(5, 2).vjp([1])[1](np.zeros((2, 2))), r"dy has shape \(2, 2\)"),
        (lambda: Embedding.tied_to(Embedding(5, 2)), "tied to a Linear"),
        (lambda: Linear(3, 0), "out_features must be at least 1"),
        (lambda: Linear(3, 2)(np.zeros((2, 4))), r"\(2, 4\), but must be \(..., 3\)"),
        (lambda: Linear(3, 2)(1.0), r"shape \(\)"),
        (lambda: cross_entropy(np.zeros((2, 3)), [0, 3]), "targets holds 3"),
        (lambda: cross_entropy(np.zeros((2, 3)), [0, -2]), "targets holds -2"),
        (lambda: cross_entropy(np.zeros((2, 3)), [0]), r"targets has shape \(1,\)"),
        (lambda: squared_error(np.zeros((2, 1)), np.zeros(2)), r"targets has shape \(2,\)"),
        (lambda: dropout(np.zeros(2), 1.5), "rate must be from 0 to 1"),
        (lambda: dropout(np.zeros(2), 0.5, shared_axes=[1]), "shared_axes must be at most 0"),
        (lambda: dropout(np.zeros(2), 0.5, shared_axes=0), "shared_axes must be a list or tuple"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
