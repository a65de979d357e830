"""Wrong arguments to a call, a vjp or a backward."""

import functools
import re

import numpy as np
import pytest

import rnnfast as rf
from support import every_cell, lstm_cells, make, map_tree, normal

X = normal(4, 3, 5)
pytestmark = pytest.mark.parametrize("cell", every_cell)


def not_numbers(shape):
    ragged = [np.zeros(shape[1:]).tolist(), [[0], []]]
    arrays = [np.zeros(shape, dtype) for dtype in (object, "U3", "S3", complex, "M8[s]", "f4,f4")]
    return [*arrays, ragged, "text", b"text", {"a": 1}, object(), 1, np.nan, iter([1]), 10**400]


def ways_to_call(layer):
    reference = (functools.partial(way, layer) for way in (rf.reference.forward, rf.reference.vjp))
    return [layer, layer.vjp, *reference]


def assert_refused(layer, name, values, *mentions):
    for call in ways_to_call(layer):
        for value in values:
            with pytest.raises((TypeError, ValueError), match=f"^{name}") as error:
                call(**{"x": X, name: value})
            for mention in mentions:
                assert str(mention) in str(error.value)


def test_values_that_are_not_numbers(cell):
    layer = make(cell)
    assert_refused(layer, "x", [*not_numbers(X.shape), None])
    assert_refused(layer, "lengths", [*not_numbers((3,)), [1.5] * 3, [np.nan] * 3, [True] * 3])
    assert_refused(layer, "resets", [*not_numbers((4, 3)), np.full((4, 3), 0.5)])
    states = not_numbers((2, 3, 7))
    assert_refused(layer, "state", states)
    if cell in lstm_cells:
        h = layer.initial_state(3)[0]
        assert_refused(layer, "state", [h, (h,), (h, h, h), *[(h, c) for c in [*states, None]]])
    assert_refused(layer, "return_cells", ["no", None, np.ones(2)])


@pytest.mark.parametrize("shape", [(5,), (4, 3, 6), (4, 3, 0), (4, 6), (1, 4, 3, 5)])
def test_x_of_the_wrong_shape(cell, shape):
    assert_refused(make(cell), "x", [np.zeros(shape)], shape, "(T, N, 5)")


@pytest.mark.parametrize("length", [5, -1, 2**31, 2**32 + 1, -(2**63)])
def test_a_length_out_of_range(cell, length):
    assert_refused(make(cell), "lengths", [[4, length, 0]], f"[1] is {length}", "0 to 4")
    assert_refused(make(cell, batch_first=True), "lengths", [[3, 0, length, 0]], "0 to 3")


def test_lengths_and_resets_of_the_wrong_shape(cell):
    for shape in [(2,), (4,), (3, 1), (0,)]:
        assert_refused(make(cell), "lengths", [np.ones(shape, int)], shape, (3,))
    for shape in [(3, 4), (3,), (4, 1), (4, 3, 1)]:
        assert_refused(make(cell), "resets", [np.ones(shape, bool)], shape, (4, 3))


@pytest.mark.parametrize("shape", [(1, 3, 7), (2, 1, 7), (2, 3, 8), (3, 2, 7), (2, 7)])
def test_a_state_of_the_wrong_shape(cell, shape):
    layer = make(cell)
    state = map_tree(lambda _: np.zeros(shape), layer.initial_state(3))
    assert_refused(layer, "state", [state], shape, (2, 3, 7))


def test_a_state_per_layer_names_the_wrong_part(cell):
    layer = make(cell, hidden_size=[7, 7])
    state = layer.initial_state(3)
    last, name = (state[1], "state[1][1]") if cell in lstm_cells else (state, "state[1]")
    last[1] = np.zeros((1, 3, 6))
    assert_refused(layer, "state", [state], name, (1, 3, 6), (1, 3, 7))
    last.pop()
    assert_refused(layer, "state", [state], "list of 2 arrays", "got 1")


@pytest.mark.parametrize("dropout", [0.0, 0.5])
def test_wrong_training_arguments(cell, dropout):
    wrong = {
        "training": ["no", None, np.ones(2), np.random.default_rng(0)],
        "rng": ["1", -1, 0.5, 2**64, True, np.random.RandomState(0)],
    }
    for vjp in ways_to_call(make(cell, dropout=dropout))[1::2]:
        for name, values in wrong.items():
            for value in values:
                with pytest.raises((TypeError, ValueError), match=f"^{name}"):
                    vjp(X, **{name: value})


def test_wrong_gradients_leave_backward_usable(cell):
    y, state, backward = make(cell).vjp(X)
    expected = backward(y, state).x
    for dy in [*not_numbers(y.shape), None, (y, y)]:
        with pytest.raises((TypeError, ValueError), match=r"^dy"):
            backward(dy)
    with pytest.raises(ValueError, match=re.escape("(3, 3, 7), but must have shape (4, 3, 7)")):
        backward(y[1:])
    for dstate in [*not_numbers((2, 3, 7)), map_tree(lambda part: part[:1], state)]:
        with pytest.raises((TypeError, ValueError), match=r"^dstate"):
            backward(y, dstate)
    np.testing.assert_array_equal(backward(y, state).x, expected)


def test_return_cells_needs_cells_and_a_pair_of_gradients(cell):
    layer = make(cell)
    if cell in lstm_cells:
        (y, cells), _, backward = layer.vjp(X, return_cells=True)
        with pytest.raises(TypeError, match="dy must be the pair"):
            backward(y)
        with pytest.raises(ValueError, match=r"dy\[1\] has shape"):
            backward((y, cells[1:]))
    else:
        for call in ways_to_call(layer):
            with pytest.raises(ValueError, match=f"{cell} has no cell state"):
                call(X, return_cells=True)


def test_a_wrong_batch_size(cell):
    for size in [-1, 2.0, "2", None, 2**64]:
        with pytest.raises((TypeError, ValueError), match=r"^batch_size"):
            make(cell).initial_state(size)
