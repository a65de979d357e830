import numpy as np
import pytest

from support import (
    assert_close,
    assert_same_bits,
    every_cell,
    every_maker,
    leaves,
    map_tree,
    normal,
    random_like,
    rows_of,
    run,
)

pytestmark = [
    pytest.mark.parametrize("maker", every_maker),
    pytest.mark.parametrize("cell", every_cell),
]


def reset_at(step, row, shape=(8, 3)):
    resets = np.zeros(shape, bool)
    resets[step, row] = True
    return resets


def only_direction(direction, state):
    """The state, with the other direction's slots zero."""
    return map_tree(lambda part: part * (np.arange(len(part)) % 2 == direction)[:, None], state)


def added(first, second):
    return [a + b for a, b in zip(leaves(first), leaves(second), strict=True)]


def test_a_reset_equals_two_separate_runs(cell, maker):
    layer, rng = maker(cell, bidirectional=True, dtype="float64"), np.random.default_rng(0)
    x, state = normal(8, 3, 5), random_like(layer.initial_state(3), rng)
    y, final, backward = layer.vjp(x, state, resets=reset_at(4, 1))
    assert_same_bits(rows_of((y, final), [0, 2]), rows_of(layer(x, state), [0, 2]))

    only_row = np.array([0, 1, 0])[:, None]
    dy, dstate = map_tree(lambda leaf: leaf * only_row, random_like((y, final), rng))
    gradients = backward(dy, dstate)
    # The forward direction starts in the first half and ends in the second; the reverse, opposite.
    halves = []
    for half, steps in enumerate([slice(4), slice(4, 8)]):
        y_half, end, back = layer.vjp(x[steps, 1], only_direction(half, rows_of(state, 1)))
        own = back(dy[steps, 1], only_direction(1 - half, rows_of(dstate, 1)))
        assert_same_bits(y[steps, 1], y_half)
        assert_close(gradients.x[steps, 1], own.x, 1e-10)
        halves.append((only_direction(1 - half, end), only_direction(half, own.state), own.params))
    whole = rows_of(final, 1), rows_of(gradients.state, 1), gradients.params
    assert_close(whole, added(*halves), 1e-10)


@pytest.mark.parametrize("side", [slice(4), slice(4, 8)], ids=["before", "after"])
def test_no_gradient_crosses_a_reset(cell, maker, side):
    layer = maker(cell, bidirectional=True, zoneout=0.2)
    y, _, backward = layer.vjp(normal(8, 3, 5), resets=reset_at(4, 1), training=False)
    dy = np.zeros_like(y)
    dy[side] = normal(*dy[side].shape)
    reached = backward(dy).x.any(axis=2)
    np.testing.assert_array_equal(reached[:, 1], dy[:, 1].any(axis=1))
    assert reached[:, [0, 2]].all()


def test_a_reset_at_the_first_step_drops_the_given_state(cell, maker):
    layer, x = maker(cell), normal(8, 3, 5)
    poisoned = map_tree(lambda part: part + np.nan, layer.initial_state(3))
    y, final, gradients = run(layer, x, state=poisoned, resets=reset_at(0, slice(None)))
    clean_y, clean_final, clean = run(layer, x)
    assert_same_bits((y, final), (clean_y, clean_final))
    assert_close((gradients.x, gradients.params), (clean.x, clean.params), 1e-4)
    assert_same_bits(gradients.state, layer.initial_state(3))


def test_batch_first_transposes_resets_too(cell, maker):
    x, resets, lengths = normal(8, 3, 5), reset_at([2, 5], [0, 1]), [8, 7, 3]
    y, final = maker(cell, bidirectional=True)(x, None, lengths, resets)
    layer = maker(cell, bidirectional=True, batch_first=True)
    assert_same_bits(layer(x.swapaxes(0, 1), None, lengths, resets.T), (y.swapaxes(0, 1), final))


@pytest.mark.parametrize("reset", [False, True])
def test_nan_stays_in_its_row_until_a_reset(target, cell, maker, reset):
    layer, x = maker(cell, zoneout=0.2), normal(8, 3, 5)
    arguments = {"resets": reset_at(5, 1) & reset, "training": False}
    clean_y, clean_final, clean = run(layer, x, **arguments)
    x[2, 1, 3] = np.nan
    y, final, gradients = run(layer, x, **arguments)

    end = 5 if reset else 8
    clean_y[2:end, 1] = clean.x[:end, 1] = np.nan
    for part in [] if reset else leaves(clean_final):
        part[:, 1] = np.nan
    assert_same_bits((y, final, gradients.x), (clean_y, clean_final, clean.x))
