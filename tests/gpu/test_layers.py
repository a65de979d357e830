"""The layers on NumPy arrays, against the reference."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rnnfast as rf
from gpu_backend import CRAMPED, FULL_SIZED, ROOMY, TINY, on
from support import (
    ALL_MASKS,
    assert_close,
    assert_same_bits,
    cases,
    every_cell,
    lstm_cells,
    make,
    make_elaborate,
    normal,
    rows_of,
    run,
    run_reference,
    tamed,
)


def assert_matches_reference(layer, x, **arguments):
    assert_close(run(layer, x, **arguments), run_reference(layer, x, **arguments), 1e-4)


@pytest.mark.parametrize("cell", every_cell)
@given(data=st.data())
def test_any_shape_and_options(cell, data):
    case = data.draw(cases(cell, "float32"))
    layer = case.layer.to(on(data.draw(st.sampled_from([ROOMY, CRAMPED, TINY]))))
    assert_matches_reference(layer, **case.arguments())


@pytest.mark.parametrize("size", [ROOMY, CRAMPED, TINY])
@pytest.mark.parametrize("cell", every_cell)
def test_every_option_at_once(cell, size):
    options = ALL_MASKS | ({"highway_dropout": 0.25} if cell == "HighwayLSTM" else {})
    layer = tamed(make_elaborate(cell, 9, 34, bidirectional=True, device=on(size), **options))
    x = normal(4, 6, 9)
    arguments = {
        "lengths": [3, 0, 4, 1, 4, 2],
        "resets": normal(4, 6) > 0.7,
        "return_cells": cell in lstm_cells,
    }
    assert_matches_reference(layer, x, rng=0, **arguments)
    assert_close(layer(x, **arguments), rf.reference.forward(layer, x, **arguments), 1e-4)


@pytest.mark.parametrize("width", [1, 15, 17, 33])
@pytest.mark.parametrize("cell", every_cell)
def test_awkward_widths(cell, width):
    layer = make(cell, width, width, bidirectional=True, device=on(CRAMPED))
    assert_matches_reference(layer, normal(3, 5, width))


@pytest.mark.parametrize("ragged", [False, True])
@pytest.mark.parametrize(
    ("cell", "size", "steps", "rows", "input_size", "hidden", "options"),
    [
        ("LSTM", ROOMY, 3, 3, 5, 40, {}),
        ("GRU", CRAMPED, 3, 2, 5, 36, {"reset_after": False}),
        ("LSTM", CRAMPED, 3, 9, 5, 50, {"layer_norm": True}),
        ("ResidualLSTM", TINY, 3, 5, 5, 70, {"proj_size": 30}),
        ("RNN", TINY, 4, 12, 5, 70, {"bidirectional": True}),
        ("GRU", TINY, 2, 75, 5, 12, {"layer_norm": True}),
        ("LSTM", TINY, 30, 5, 5, 20, {"bidirectional": True, "dropout": 0.2}),
        ("RHN", TINY, 3, 3, 5, 6, {"depth": 12}),
        ("RNN", ROOMY, 2, 3, 1100, 20, {}),
        ("RNN", ROOMY, 2, 1, 4, 1030, {}),
        ("RNN", CRAMPED, 3, 2, 4, 10, {"order": 11}),
        pytest.param("LSTM", FULL_SIZED, 2, 7, 8, 256, {}, marks=pytest.mark.unsanitized),
    ],
    ids=[
        "a block for each row",
        "teams",
        "one team",
        "weights off chip",
        "many elements for each block",
        "chunks of rows",
        "blocks of steps",
        "code off chip",
        "deep input",
        "deep state",
        "many factors",
        "a whole GPU",
    ],
)
def test_each_way_to_split_the_work(cell, size, steps, rows, input_size, hidden, options, ragged):
    layer = tamed(make(cell, input_size, hidden, 1, device=on(size), **options))
    x = normal(steps, rows, input_size)
    lengths = [steps - 7 * row % steps for row in range(rows)]
    arguments = {"lengths": lengths, "resets": normal(steps, rows) > 1} if ragged else {}
    assert_matches_reference(layer, x, rng=0, **arguments)
    assert_close(layer(x, **arguments), rf.reference.forward(layer, x, **arguments), 1e-4)


@pytest.mark.parametrize(("steps", "rows", "lengths"), [(0, 2, None), (3, 0, None), (3, 2, [0, 0])])
def test_nothing_to_do(steps, rows, lengths):
    layer = make("LSTM", device="cuda")
    state = normal(2, rows, 7), normal(2, rows, 7, seed=1)
    x = normal(steps, rows, 5)
    expected = run_reference(layer, x, state=state, lengths=lengths)
    assert_same_bits(run(layer, x, state=state, lengths=lengths), expected)


def test_nan_in_the_padding_changes_nothing():
    layer, lengths = make_elaborate("LSTM", bidirectional=True, device="cuda"), np.array([3, 0, 2])
    padding = np.arange(3)[:, None] >= lengths
    results = []
    for fill in (0, np.nan):
        x, dy = normal(3, 3, 5), normal(3, 3, 16)
        x[padding] = dy[padding] = fill
        y, state, backward = layer.vjp(x, lengths=lengths)
        results.append((y, state, backward(dy)))
    assert_same_bits(*results)


@pytest.mark.parametrize("options", [{}, {"nonlinearity": "relu"}, {"nonlinearity": "sigmoid"}])
def test_nan_stays_in_its_row_until_a_reset(options):
    layer, x = make("RNN", device=on(TINY), **options), normal(4, 9, 5)
    x[1, 2, 0] = np.nan
    resets = np.zeros((4, 9), bool)
    resets[3, 2] = True
    spoiled = np.isnan(layer(x, resets=resets)[0]).any(2)
    assert np.argwhere(spoiled).tolist() == [[1, 2], [2, 2]]


@pytest.mark.parametrize("layer_norm", [False, True])
@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_extreme_values(scale, layer_norm):
    layer = make("LSTM", hidden_size=9, num_layers=1, layer_norm=layer_norm, device="cuda")
    x = normal(3, 2, 5) * np.float32(scale)
    y, _, gradients = run(layer, x)
    assert_close(y, layer.to("cpu")(x)[0], 1e-4)
    assert np.isfinite(gradients.x).all()


def test_one_sequence_and_unclean_arrays():
    layer = make("GRU", batch_first=True, device="cuda")
    x = normal(5, 8, dtype="float64").T[::-2]
    assert_matches_reference(layer, x, state=normal(7, 2).T)


def test_backward_keeps_its_weights_and_can_be_repeated():
    layer, x = make("GRU", device="cuda"), normal(3, 2, 5)
    y, _, backward = layer.vjp(x)
    first = backward(y)
    layer.load_state_dict(make("GRU", seed=1).state_dict())
    assert_close(layer(x), rf.reference.forward(layer, x), 1e-4)
    assert_same_bits(backward(y), first)


@pytest.mark.parametrize("bidirectional", [False, True])
def test_checkpoints(bidirectional):
    layer = make("LSTM", bidirectional=bidirectional, device="cuda", **ALL_MASKS)
    arguments = {"lengths": [5, 3], "resets": normal(5, 2) > 0.3, "rng": 0}
    assert_matches_reference(layer, normal(5, 2, 5), checkpoint_every=2, **arguments)


def test_threads_share_a_layer_and_every_run_has_the_same_bits():
    layer, x = make("LSTM", hidden_size=40, device=on(CRAMPED)), normal(3, 3, 5)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: run(layer, x), range(3)))
    assert_same_bits(results, [run(layer, x)] * 3)
    assert_close(layer(x[:, :1]), rows_of(results[0][:2], [0]), 1e-5)


def test_a_file_opens_on_the_cpu_and_a_pickle_keeps_its_device(tmp_path):
    layer = make("RHN", device="cuda")
    rf.save(layer, tmp_path / "m.safetensors")
    loaded, copied = rf.load(tmp_path / "m.safetensors"), pickle.loads(pickle.dumps(layer))
    assert (loaded.device, copied.device, loaded.to("cuda").device) == ("cpu", "cuda", "cuda")
    assert_same_bits([loaded.state_dict(), copied.state_dict()], [layer.state_dict()] * 2)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: make("GRU", device="cuda", dtype="float64"), "only float32"),
        (lambda: make("GRU", dtype="float64").to("cuda"), "only float32"),
        (lambda: make("GRU", device="cuda:99"), "'cuda:99', but there are only"),
        (lambda: make("GRU", device="cuda:-1"), "device must be"),
        (lambda: make("GRU", device="cuda").stream(), "streams run on the CPU"),
        (lambda: make("GRU", device="cuda")(normal(3, 2, 5), lengths=[4, 1]), r"lengths\[0\] is 4"),
        (lambda: make("GRU", device="cuda")(normal(3, 2, 5), return_cells=True), "no cell state"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
