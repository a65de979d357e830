"""The ways in which large calls are cut between threads, which small ones never take."""

import pytest

import rnnfast as rf
from support import (
    ALL_MASKS,
    assert_close,
    assert_same_bits,
    every_cell,
    make,
    normal,
    run,
    run_reference,
)


def is_pipeline(layer, x):
    rf.set_num_threads(2)
    return layer._stack.division(*x.shape[:2], True)[2] > 1


def check_on_any_threads(layer, x, counts, **arguments):
    rf.set_num_threads(1)
    expected, inferred = run(layer, x, rng=0, **arguments), layer(x, **arguments)
    assert_close(expected, run_reference(layer, x, rng=0, **arguments), 1e-4)
    for count in counts:
        rf.set_num_threads(count)
        assert_same_bits(run(layer, x, rng=0, **arguments), expected)
        assert_same_bits(layer(x, **arguments), inferred)


@pytest.mark.parametrize("skip", [None, "highway"])
@pytest.mark.parametrize("cell", every_cell)
def test_layers_in_a_pipeline(cell, skip):
    layer = make(cell, 20, 72, 5, skip=skip, **ALL_MASKS)
    assert is_pipeline(layer, normal(60, 3, 20))
    resets = normal(60, 3, seed=2) > 1.5
    check_on_any_threads(layer, normal(60, 3, 20), (2, 5), lengths=[41, 60, 0], resets=resets)


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_a_pipeline_in_a_lower_precision(precision):
    layer, x = make("GRU", 20, 72, 3, precision=precision), normal(60, 2, 20)
    rf.set_num_threads(1)
    expected = layer(x)
    rf.set_num_threads(3)
    assert_same_bits(layer(x), expected)


def test_a_pipeline_of_teams():
    check_on_any_threads(make("LSTM", 20, 128), normal(40, 2, 20), (4, 5), return_cells=True)


@pytest.mark.parametrize(("rows", "width"), [(5, 530), (33, 300), (33, 400)])
def test_weights_that_outgrow_the_cache(target, rows, width):
    check_on_any_threads(make("LSTM", 9, width, 1), normal(3, rows, 9), (2,))
