"""Who owns the weights, the arguments and the results."""

import copy
import pickle

import numpy as np
import pytest

from support import (
    ALL_MASKS,
    assert_close,
    assert_same_bits,
    every_cell,
    every_engine,
    every_maker,
    leaves,
    make,
    make_elaborate,
    normal,
    random_like,
    run,
)

X = normal(4, 3, 5)
pytestmark = pytest.mark.parametrize("cell", every_cell)


def spoil(tree):
    for leaf in leaves(tree):
        leaf[...] = np.nan if leaf.dtype.kind == "f" else 1


def test_the_next_call_uses_new_weights(cell):
    layer, other = make(cell), make(cell, seed=1)
    old = layer(X), run(layer, X)
    layer.load_state_dict(other.state_dict())
    assert not np.allclose(layer(X)[0], old[0][0])
    assert_same_bits((layer(X), run(layer, X)), (other(X), run(other, X)))


@every_engine
@pytest.mark.parametrize("masks", [{}, ALL_MASKS], ids=["plain", "masks"])
def test_backward_keeps_the_old_weights_and_outlives_its_layer(cell, masks, vjp):
    layer = make(cell, **masks)
    y, _, backward = vjp(layer, X, rng=0)
    layer.load_state_dict(make(cell, seed=1).state_dict())
    run(layer, X + 1)
    del layer
    assert_same_bits(backward(y), vjp(make(cell, **masks), X, rng=0)[2](y))


def test_weights_are_copied_in_and_out(cell):
    layer, weights = make(cell, seed=1), make(cell).state_dict()
    layer.load_state_dict(weights)
    spoil((weights, layer.state_dict()))
    assert_same_bits(run(layer, X), run(make(cell), X))


@every_engine
@pytest.mark.parametrize("maker", every_maker)
def test_backward_is_untouched_by_changes_to_arguments_and_results(cell, maker, vjp):
    layer, rng = maker(cell, bidirectional=True), np.random.default_rng(0)
    state = random_like(layer.initial_state(3), rng)
    arguments = X.copy(), state, np.array([4, 2, 3]), rng.random((4, 3)) < 0.2
    y, final, backward = vjp(layer, *arguments)
    d_results = random_like((y, final), rng)
    first = backward(*d_results)
    expected = copy.deepcopy(first)
    spoil((arguments, y, final, first))
    assert_same_bits(backward(*d_results), expected)


def test_backward_is_linear_and_accumulates_nothing(cell):
    y, _, backward = make(cell, dtype="float64", **ALL_MASKS).vjp(X, rng=0)
    once = backward(y)
    assert_close(backward(-2 * y), [-2 * leaf for leaf in leaves(once)], 1e-12)


@pytest.mark.parametrize("steps", [0, 300])
def test_results_share_memory_with_nothing(cell, steps):
    layer, x = make(cell), normal(steps, 8, 5)
    state = layer.initial_state(8)
    results = [layer(x, state), run(layer, x, state=state), run(layer, x, state=state)]
    arrays = leaves((x, state, results))
    for index, array in enumerate(arrays):
        assert not any(np.shares_memory(array, other) for other in arrays[:index])


def test_a_state_dict_that_does_not_fit_changes_nothing(cell):
    layer = make(cell, num_layers=1)
    before, other = layer(X), make(cell, num_layers=1, seed=1).state_dict()
    deeper = make(cell, seed=1).state_dict()
    with pytest.raises(ValueError, match="unused") as error:
        layer.load_state_dict(deeper)
    assert all(name in str(error.value) for name in deeper.keys() - other.keys())

    *kept, last = other
    for wrong, message in [
        ({name: other[name] for name in kept}, f"missing: {last}"),
        (other | {last: np.zeros(99)}, rf"{last} has shape \(99,\)"),
        (other | {last: other[last].astype(str)}, f"{last} must be an array of real"),
        (list(other.values()), "must map names to arrays"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            layer.load_state_dict(wrong)
    assert_same_bits(layer(X), before)


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))]
)
@pytest.mark.parametrize("used", [False, True])
def test_a_copy_is_equal_and_independent(cell, clone, used):
    layer = make_elaborate(cell, dtype="float64", seed=np.random.default_rng(0), **ALL_MASKS)
    if used:
        layer.load_state_dict({name: 2 * array for name, array in layer.state_dict().items()})
        run(layer, X)
    twin = clone(layer)
    expected = run(layer, X, rng=0)
    assert repr(twin) == repr(layer)
    assert_same_bits(run(twin, X, rng=0), expected)
    twin.load_state_dict(make_elaborate(cell, seed=2).state_dict())
    assert_same_bits(run(layer, X, rng=0), expected)
