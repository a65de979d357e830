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
    lstm_cells,
    make,
    map_tree,
    normal,
    random_like,
    rows_of,
)


@every_engine
@pytest.mark.parametrize("maker", every_maker)
@pytest.mark.parametrize("cell", every_cell)
def test_an_empty_row_is_passed_over(cell, maker, vjp):
    layer, rng = maker(cell, bidirectional=True, dtype="float64"), np.random.default_rng(0)
    x, state = normal(3, 3, 5), random_like(layer.initial_state(3), rng)
    y, final, backward = vjp(layer, x, state, [3, 0, 2])
    dy, dstate = random_like((y, final), rng)
    gradients = backward(dy, dstate)

    assert not y[:, 1].any()
    assert not gradients.x[:, 1].any()
    assert_same_bits(rows_of((final, gradients.state), 1), rows_of((state, dstate), 1))
    *_, backward_without = vjp(layer, *rows_of((x, state), [0, 2]), [3, 2])
    assert_close(gradients.params, backward_without(*rows_of((dy, dstate), [0, 2])).params, 1e-10)


@pytest.mark.parametrize("maker", every_maker)
@pytest.mark.parametrize("cell", every_cell)
def test_a_padded_batch_equals_its_rows_alone(cell, maker):
    layer, rng = maker(cell, bidirectional=True, dtype="float64"), np.random.default_rng(0)
    lengths = [2, 6, 1, 4]
    x, state = normal(7, 4, 5), random_like(layer.initial_state(4), rng)
    y, final, backward = layer.vjp(x, state, lengths)
    dy, dstate = random_like((y, final), rng)
    gradients = backward(dy, dstate)

    parts = []
    for row, length in enumerate(lengths):
        y_alone, final_alone, backward = layer.vjp(x[:length, row], rows_of(state, row))
        alone = backward(dy[:length, row], rows_of(dstate, row))
        assert_same_bits((y[:length, row], rows_of(final, row)), (y_alone, final_alone))
        assert_close((gradients.x[:length, row], rows_of(gradients.state, row)), alone[:2], 1e-10)
        assert not y[length:, row].any()
        assert not gradients.x[length:, row].any()
        parts.append(alone.params)
    summed = {name: sum(part[name] for part in parts) for name in parts[0]}
    assert_close(gradients.params, summed, 1e-10)


@every_engine
@pytest.mark.parametrize("filler", [np.nan, np.inf])
@pytest.mark.parametrize("maker", every_maker)
@pytest.mark.parametrize("cell", every_cell)
def test_padding_is_never_read(cell, maker, filler, vjp):
    layer = maker(cell, bidirectional=True, **ALL_MASKS)
    lengths = np.array([3, 0, 5, 1])
    padding = np.arange(6)[:, None] >= lengths

    def results(value):
        def padded(array):
            return np.where(padding[..., None], value, array)

        x, cells = padded(normal(6, 4, 5)), cell in lstm_cells
        resets = padding & (value != 0)
        y, final, backward = vjp(layer, x, None, lengths, resets, rng=0, return_cells=cells)
        return y, final, backward(map_tree(padded, random_like(y, np.random.default_rng(1))))

    clean = results(0.0)
    assert all(np.isfinite(leaf).all() for leaf in leaves(clean))
    assert_same_bits(results(filler), clean)


@every_engine
@pytest.mark.parametrize(
    ("steps", "rows", "lengths"), [(0, 3, None), (4, 0, None), (0, 0, []), (4, 2, [0, 0])]
)
@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("maker", every_maker)
@pytest.mark.parametrize("cell", every_cell)
def test_no_steps_or_no_rows(cell, maker, batch_first, steps, rows, lengths, vjp):
    layer = maker(cell, bidirectional=True, batch_first=batch_first, **ALL_MASKS)
    axes, rng = (rows, steps) if batch_first else (steps, rows), np.random.default_rng(0)
    x, state = normal(*axes, 5), random_like(layer.initial_state(rows), rng)
    y, final, backward = vjp(layer, x, state, lengths, np.ones(axes, bool), rng=0)
    dstate = random_like(final, rng)
    gradients = backward(np.ones_like(y), dstate)

    expected = np.zeros((*axes, layer.output_size), "float32"), state
    assert_same_bits((y, final), expected)
    assert_same_bits(layer(x, state, lengths), expected)
    zeros = {name: np.zeros_like(array) for name, array in layer.state_dict().items()}
    assert_same_bits(gradients, (np.zeros_like(x), dstate, zeros))


@pytest.mark.parametrize("cell", lstm_cells)
def test_returned_cells_are_the_top_layers_state_after_each_step(cell):
    layer, x = make(cell, zoneout=0.2), normal(5, 2, 5)
    (y, cells), _ = layer(x, lengths=[5, 3], return_cells=True)
    expected = np.stack([layer(x[: step + 1])[1][1][-1] for step in range(5)])
    expected[3:, 1] = 0
    assert_same_bits((y, cells), (layer(x, lengths=[5, 3])[0], expected))
