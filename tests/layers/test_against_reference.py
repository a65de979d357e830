import pytest
from hypothesis import given
from hypothesis import strategies as st

import rnnfast as rf
from support import TOLERANCE, assert_close, cases, every_cell, make, normal, run, run_reference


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


@pytest.mark.parametrize("cell", every_cell)
@pytest.mark.parametrize(
    ("steps", "rows", "input_size", "hidden"),
    [(150, 19, 6, 24), (400, 1, 3, 200), (45, 21, 30, 330), (2, 3, 2100, 20), (2, 2, 4, 1100)],
    ids=["shards", "one row", "team", "deep input", "deep state"],
)
def test_long_and_wide_enough_for_blocks_and_threads(cell, steps, rows, input_size, hidden):
    rf.set_num_threads(3)
    layer = make(
        cell, input_size, hidden, dtype="float64", bidirectional=hidden < 1000, dropout=0.2
    )
    x = normal(steps, rows, input_size)
    arguments = {"lengths": [steps - 7 * row % steps for row in range(rows)], "rng": 0}
    assert_close(run(layer, x, **arguments), run_reference(layer, x, **arguments), 1e-10)
