import numpy as np
import pytest

import rnnfast as rf
from support import (
    ALL_MASKS,
    assert_same_bits,
    every_cell,
    every_maker,
    lstm_cells,
    normal,
    random_like,
    rows_of,
    run,
)

pytestmark = [
    pytest.mark.parametrize("maker", every_maker),
    pytest.mark.parametrize("cell", every_cell),
]


# Threads split the rows of a batch of 8 or more while the weights fit in the L2 cache. Otherwise
# they split columns, given 60,000 multiply-adds a step for each. Spare threads do both.
@pytest.mark.parametrize(
    ("steps", "rows", "hidden"),
    [(20, 67, 56), (7, 5, 301), (8, 32, 130)],
    ids=["rows", "columns", "both"],
)
def test_any_thread_count(cell, maker, steps, rows, hidden):
    masks = ALL_MASKS if maker is every_maker[1] else {}
    layer, rng = maker(cell, 33, hidden, **masks), np.random.default_rng(0)
    x = normal(steps, rows, 33)
    arguments = {}
    if masks:
        lengths = rng.integers(steps // 2, steps + 1, rows)
        arguments = {"lengths": lengths, "resets": rng.random((steps, rows)) < 0.1}

    def results(threads):
        rf.set_num_threads(threads)
        return layer(x, **arguments), run(layer, x, rng=0, **arguments)

    alone = results(1)
    for threads in (2, 3, 8):
        assert_same_bits(results(threads), alone)


def test_the_thread_count_may_change_before_backward(cell, maker):
    layer, x = maker(cell, 33, 56, bidirectional=True), normal(12, 35, 33)
    gradients = []
    for before, after in [(1, 1), (1, 3), (3, 1)]:
        rf.set_num_threads(before)
        y, _, backward = layer.vjp(x)
        rf.set_num_threads(after)
        gradients.append(backward(y))
    assert_same_bits(gradients[1:], [gradients[0]] * 2)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_row_in_any_batch(target, cell, maker, dtype):
    layer, rng = maker(cell, 21, 37, bidirectional=True, dtype=dtype), np.random.default_rng(0)
    x, state = normal(6, 29, 21), random_like(layer.initial_state(29), rng)
    whole = layer(x, state)
    for count in (1, 2, 3, 5, 8, 13, 29):
        rows = rng.permutation(29)[:count]
        assert_same_bits(layer(*rows_of((x, state), rows)), rows_of(whole, rows))


@pytest.mark.parametrize("rows", [1, 11])
@pytest.mark.parametrize("cuts", [[7], range(1, 60), [0, 60]], ids=["7+53", "singly", "empty"])
def test_time_cut_into_calls(target, cell, maker, cuts, rows):
    layer, x = maker(cell, 21, 37, zoneout=0.2), normal(60, rows, 21)
    state, outputs = None, []
    for chunk in np.split(x, cuts):
        y, state = layer(chunk, state)
        outputs.append(y)
    assert_same_bits((np.concatenate(outputs), state), layer(x))


def test_sums_of_over_a_thousand_terms(target, cell, maker):
    layer, x = maker(cell, 2100, 20, 1), normal(3, 9, 2100)
    y, _ = layer(x)
    assert_same_bits(layer(x[:1, 4])[0], y[:1, 4])
    assert_same_bits(layer.vjp(x)[0], y)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_call_and_a_vjp_without_training(target, cell, maker, dtype):
    layer, x = maker(cell, 21, 37, bidirectional=True, dtype=dtype, **ALL_MASKS), normal(9, 19, 21)
    y, state = layer(x)
    assert_same_bits(layer.vjp(x, training=False)[:2], (y, state))
    # Arguments that change the plan, but not the maths.
    assert_same_bits(layer(x, None, [9] * 19, np.zeros((9, 19), bool)), (y, state))
    if cell in lstm_cells:
        assert_same_bits(layer(x, return_cells=True)[0][0], y)
