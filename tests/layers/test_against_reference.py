import pytest
from hypothesis import given
from hypothesis import strategies as st

import rnnfast as rf
from support import (
    TOLERANCE,
    assert_close,
    assert_same_bits,
    cases,
    every_cell,
    make,
    normal,
    run,
    run_reference,
)


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("cell", every_cell)
@given(data=st.data())
def test_any_shape_and_options(target, cell, dtype, data):
    case = data.draw(cases(cell, dtype))
    arguments = case.arguments()
    expected = run_reference(case.layer, **arguments)
    assert_close(run(case.layer, **arguments), expected, TOLERANCE[dtype])


@pytest.mark.parametrize("cell", every_cell)
@given(data=st.data())
def test_inference(cell, data):
    case = data.draw(cases(cell, "float64"))
    arguments = case.arguments()
    del arguments["training"], arguments["rng"]
    assert_close(case.layer(**arguments), rf.reference.forward(case.layer, **arguments), 1e-10)


@pytest.mark.parametrize("width", [1, 15, 17, 33, 650])
@pytest.mark.parametrize("cell", every_cell)
def test_awkward_widths(target, cell, width):
    layer = make(cell, width, width)
    x = normal(3, 5, width)
    assert_close(run(layer, x), run_reference(layer, x), 1e-4)


# Steps, rows, input size, hidden size and threads. On busy cores each barrier takes a time slice,
# so one row is either long or shared between threads.
LARGE_SHAPES = {
    "shards": (75, 19, 6, 24, 3),
    "one long row": (220, 1, 3, 70, 1),
    "one shared row": (6, 1, 3, 400, 3),
    "team": (15, 63, 30, 330, 3),
    "deep input": (2, 3, 2100, 20, 3),
    "deep state": (2, 2, 4, 1100, 3),
}


@pytest.mark.parametrize("cell", every_cell)
@pytest.mark.parametrize("shape", LARGE_SHAPES)
def test_long_and_wide_enough_for_blocks_and_threads(cell, shape):
    steps, rows, input_size, hidden, threads = LARGE_SHAPES[shape]
    # The reference is slow here, so every shape and every cell has layer norm in half of its cases.
    layer_norm = (every_cell.index(cell) + list(LARGE_SHAPES).index(shape)) % 2 == 0
    rf.set_num_threads(threads)
    options = {"bidirectional": hidden < 1000, "dropout": 0.2, "layer_norm": layer_norm}
    layer = make(cell, input_size, hidden, dtype="float64", **options)
    # At full gain, layer norm makes the recurrence chaotic, and rounding grows with every step.
    layer.load_state_dict(
        {name: w * 0.1 if "gain" in name else w for name, w in layer.state_dict().items()}
    )
    x = normal(steps, rows, input_size)
    arguments = {"lengths": [steps - 7 * row % steps for row in range(rows)], "rng": 0}
    assert_close(run(layer, x, **arguments), run_reference(layer, x, **arguments), 1e-10)


# Such weights take more rows for each shard than smaller ones, and 15 rows are too few for two.
@pytest.mark.parametrize("rows", [15, 16, 33])
@pytest.mark.parametrize("cache_kib", [256, 512, 1024, 2048])
def test_weights_that_nearly_fill_an_l2_cache(cache_kib, rows):
    hidden = round((0.9 * cache_kib * 1024 / (3 * 8)) ** 0.5)
    layer, x = make("GRU", 5, hidden, 1, dtype="float64"), normal(6, rows, 5)
    lengths = [row % 7 for row in range(rows)]
    results = []
    for threads in (1, 2, 5):
        rf.set_num_threads(threads)
        results.append((layer(x, lengths=lengths), run(layer, x, lengths=lengths)))
    assert_same_bits(results[1:], [results[0]] * 2)
    assert_close(results[0][1], run_reference(layer, x, lengths=lengths), 1e-10)
