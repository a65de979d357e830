"""Each regulariser, seen through weights that put its mask straight into the output."""

import numpy as np
import pytest

import rnnfast as rf
from support import (
    ALL_MASKS,
    assert_close,
    assert_same_bits,
    every_cell,
    leaves,
    lstm_cells,
    make,
    normal,
    random_like,
    run,
    set_weights,
)

STEPS, ROWS, WIDTH, RATE = 6, 48, 67, 0.3
ONES = np.ones((STEPS, ROWS, WIDTH))
EYE = np.eye(WIDTH)


def linear(num_layers=1, **options):
    """A relu RNN, which is linear on positive values."""
    return rf.RNN(WIDTH, WIDTH, num_layers, "relu", dtype="float64", **options)


def assert_independent(mask, chance=1 - RATE):
    """True with this chance, unrelated to its neighbours on any axis, within five deviations."""
    standard = (mask - chance) / np.sqrt(chance * (1 - chance))
    neighbours = [standard * np.roll(standard, 1, axis) for axis in range(mask.ndim)]
    for values in [standard, *neighbours]:
        assert abs(values.mean()) < 5 / np.sqrt(values.size / 2)


def assert_dropout(factors):
    np.testing.assert_allclose(factors, (factors != 0) / (1 - RATE), atol=1e-9)
    assert_independent(factors != 0)


def test_dropout_is_fresh_at_each_step_and_spares_the_top_layer(target):
    layer = set_weights(linear(2, dropout=RATE), weight_ih_l0=EYE, weight_ih_l1=EYE)
    y, state, _ = layer.vjp(ONES, rng=0)
    assert_dropout(y)
    assert_same_bits(state, np.stack([ONES[0], y[-1]]))


def test_dropout_spares_the_skip():
    layer = linear(2, dropout=RATE, skip="residual")
    set_weights(layer, weight_ih_l0=EYE, weight_ih_l1=EYE)
    assert_dropout(layer.vjp(ONES, rng=0)[0] - 1)


def test_input_dropout_has_one_mask_for_each_row_and_direction(target):
    layer = linear(input_dropout=RATE, bidirectional=True)
    y, _, _ = set_weights(layer, weight_ih_l0=EYE, weight_ih_l0_reverse=EYE).vjp(ONES, rng=0)
    assert (y == y[0]).all()
    assert_dropout(y[0].reshape(ROWS, 2, WIDTH))


def test_recurrent_dropout_has_one_mask_for_each_row(target):
    layer = set_weights(linear(recurrent_dropout=RATE), weight_hh_l0=EYE)
    y, _, _ = layer.vjp(ONES, ONES[:1], rng=0)
    assert_dropout(y[0])
    np.testing.assert_allclose(y, y[0] ** np.arange(1, STEPS + 1)[:, None, None])


def test_weight_dropout_has_one_mask_for_the_call(target):
    layer = set_weights(linear(weight_dropout=RATE), weight_hh_l0=1, weight_ih_l0=1)
    # Row j starts from unit j, so its first output is column j of the dropped matrix.
    y, _, backward = layer.vjp(np.zeros((2, WIDTH, WIDTH)), EYE[None], rng=0)
    assert_dropout(y[0])
    np.testing.assert_allclose(y[1], y[0] @ y[0])
    np.testing.assert_array_equal(backward(y).params["weight_hh_l0"] != 0, y[0].T != 0)
    assert (layer.vjp(ONES[:1], rng=0)[0] == WIDTH).all()
    assert (layer.state_dict()["weight_hh_l0"] == 1).all()


def test_zoneout_keeps_old_values_in_training_and_mixes_them_in_inference(target):
    layer = set_weights(linear(zoneout=RATE), weight_ih_l0=EYE)
    x = np.cumsum(ONES, axis=0)
    y, state, _ = layer.vjp(x, rng=0)
    np.testing.assert_array_equal(y, np.maximum.accumulate(np.where(y == x, x, 0)))
    assert_independent(y == x)
    assert_same_bits(state[0], y[-1])
    y, _ = layer(x)
    np.testing.assert_allclose(y[1:], RATE * y[:-1] + (1 - RATE) * x[1:])


@pytest.mark.parametrize("cell", lstm_cells)
def test_h_and_c_zone_out_apart(cell):
    layer = make(cell, WIDTH, WIDTH, zoneout=(0.2, 0.6))
    state = random_like(layer.initial_state(ROWS), np.random.default_rng(0))
    _, final, _ = layer.vjp(normal(1, ROWS, WIDTH), state, rng=0)
    h_kept, c_kept = (new == old for new, old in zip(final, state, strict=True))
    assert_independent(h_kept, 0.2)
    assert_independent(c_kept, 0.6)
    assert_independent(h_kept & c_kept, 0.2 * 0.6)


def test_highway_dropout_is_one_fresh_mask_for_both_gate_and_carry(target):
    layer = rf.HighwayLSTM(WIDTH, WIDTH, 2, highway_dropout=RATE, dtype="float64")
    # The lower c stays at one, and the upper forgets its own: so it is σ(mask) * mask.
    forget = np.repeat([0, 100, 0, 0], WIDTH)
    set_weights(layer, bias_ih_l0=forget, bias_ih_l1=-forget, weight_ld_l1=1)
    (_, cells), _, _ = layer.vjp(ONES, (0 * ONES[:2], ONES[:2]), rng=0, return_cells=True)
    assert_dropout(cells.round(12) * (1 + np.exp(-1 / (1 - RATE))))


@pytest.mark.parametrize(
    ("option", "prefixes"),
    [("input_dropout", ("weight_ih", "weight_xd")), ("recurrent_dropout", "weight_hh")],
)
@pytest.mark.parametrize("rate", [0.5, 1])
@pytest.mark.parametrize("cell", every_cell)
def test_a_rows_mask_scales_columns_of_every_gate_and_no_carry_path(cell, option, prefixes, rate):
    layer, plain = make(cell, dtype="float64", **{option: rate}), make(cell, dtype="float64")
    x = normal(5, 1, 5)
    y, state, gradients = run(layer, x, rng=0)
    weights = plain.state_dict()
    for name in weights:
        if name.startswith(prefixes):
            # The layer's first product shows the mask: dropped columns get no gradient.
            first = name.replace("_xd", "_ih").replace("_d1", "_d0")
            weights[name] *= 2 * gradients.params[first].any(axis=0)
    plain.load_state_dict(weights)
    assert_close((y, state), plain(x), 1e-10)


@pytest.mark.parametrize("cell", every_cell)
def test_full_zoneout_freezes_the_state(cell):
    layer = make(cell, zoneout=1)
    state = random_like(layer.initial_state(3), np.random.default_rng(0))
    assert_same_bits(layer.vjp(normal(4, 3, 5), state)[1], state)
    assert_same_bits(layer(normal(4, 3, 5), state)[1], state)


@pytest.mark.parametrize("cell", every_cell)
def test_inference_drops_nothing(cell):
    rates = ALL_MASKS | {"zoneout": 0} | ({"highway_dropout": 0.5} if cell == "HighwayLSTM" else {})
    x = normal(4, 3, 5)
    assert_same_bits(run(make(cell, **rates), x, training=False), run(make(cell), x))


@pytest.mark.parametrize("option", ALL_MASKS)
@pytest.mark.parametrize("cell", every_cell)
def test_a_restored_generator_repeats_the_masks(cell, option):
    layer, x, rng = make(cell, **{option: 0.5}), normal(4, 9, 5), np.random.default_rng(0)
    saved = rng.bit_generator.state
    first = run(layer, x, rng=rng)
    assert not np.array_equal(layer.vjp(x, rng=rng)[0], first[0])
    assert not np.array_equal(layer.vjp(x)[0], layer.vjp(x)[0])
    rng.bit_generator.state = saved
    assert_same_bits(run(layer, x, rng=rng), first)


@pytest.mark.parametrize("cell", every_cell)
def test_gradients_under_masks_match_finite_differences(cell):
    rates = ALL_MASKS | ({"highway_dropout": 0.25} if cell == "HighwayLSTM" else {})
    layer, rng = make(cell, dtype="float64", bidirectional=True, **rates), np.random.default_rng(0)
    x, weights = normal(4, 3, 5, dtype="float64"), layer.state_dict()
    state = random_like(layer.initial_state(3), rng)
    y, _, backward = layer.vjp(x, state, rng=0)
    gradients = backward(y)

    def loss():
        layer.load_state_dict(weights)
        return (layer.vjp(x, state, rng=0)[0] ** 2).sum() / 2

    for array, gradient in zip(leaves((x, state, weights)), leaves(gradients), strict=True):
        step = 1e-6 * random_like(array, rng)
        array += step
        ahead = loss()
        array -= 2 * step
        behind = loss()
        array += step
        assert (gradient * step).sum() == pytest.approx((ahead - behind) / 2, rel=1e-5, abs=1e-13)
