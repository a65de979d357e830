"""The C library gives the bits of Python, for every kind of layer and every way to run it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rnnfast as rf
from c_library import LAYERS, CError, CModel, CStream, call
from saved_files import SAVED
from support import assert_same_bits, leaves, normal


def loaded(layer, folder):
    rf.save(layer, folder / "model")
    return CModel(folder / "model")


def in_python(layer, x):
    """Return y, and each row's final state, as the C library lays them out."""
    if isinstance(layer, rf.training.Embedding):
        return layer(x[..., 0].astype(int)).astype(np.float32), x[0, :, :0]
    if isinstance(layer, rf.training.Linear):
        return layer(x).astype(np.float32), x[0, :, :0]
    axes = (0, 1) if layer.batch_first else (0, 0)
    given, sizes = x.swapaxes(*axes), layer.input_size
    y, state = layer(
        given if isinstance(sizes, int) else np.split(given, np.cumsum(sizes)[:-1], -1)
    )
    if layer.bidirectional:
        state = layer.initial_state(x.shape[1])
    parts = [np.moveaxis(part, -2, 0).reshape(x.shape[1], -1) for part in leaves(state)]
    return y.swapaxes(*axes).astype(np.float32), np.concatenate(parts, 1).astype(np.float32)


def input_for(layer, model, steps, rows):
    if isinstance(layer, rf.training.Embedding):
        ids = np.arange(steps * rows) * 7 % layer.num_embeddings
        return ids.reshape(steps, rows, 1).astype(np.float32)
    return normal(steps, rows, model.sizes[0])


def assert_runs_alike(layer, model):
    x = input_for(layer, model, 7, 3)
    y, states = in_python(layer, x)
    is_whole = getattr(layer, "bidirectional", False)
    for rows in (3, 1):
        stream = CStream(model, rows, 4)
        blocks = [x[:, :rows]] if is_whole else np.split(x[:, :rows], [1, 2, 6])
        assert_same_bits(np.concatenate([stream.run(block) for block in blocks]), y[:, :rows])
        assert_same_bits(np.stack([stream.state(row) for row in range(rows)]), states[:rows])


@pytest.mark.parametrize("name", LAYERS)
def test_every_kind_of_layer(name, tmp_path):
    assert_runs_alike(layer := LAYERS[name](), loaded(layer, tmp_path))


@pytest.mark.parametrize("precision", [None, "bfloat16", "int8"])
@pytest.mark.parametrize("name", ["Embedding", "Linear", "SavedCell", "SLSTM", "RHN", "Scan"])
def test_every_precision_from_memory(name, precision, tmp_path):
    layer = rf.with_precision(LAYERS[name](), precision)
    rf.save(layer, tmp_path / "model")
    assert_runs_alike(layer, CModel((tmp_path / "model").read_bytes()))


@pytest.mark.parametrize("precision", [None, "int8"])
def test_a_product_that_is_split_by_depth(precision, tmp_path):
    layer = rf.GRU(2100, 150, precision=precision, seed=0)
    assert_runs_alike(layer, loaded(layer, tmp_path))


RELEASED = ("RNN", "GRU", "LSTM", "HighwayLSTM", "ResidualLSTM", "RHN", "Linear", "Embedding")
RELEASED += ("Scan", "SavedCell", "SLSTM", "MinGRU", "SRU", "IndRNN", "LRU", "CfC", "LIF")


@pytest.mark.parametrize(
    "file",
    [file for file in sorted(SAVED.glob("*/*")) if file.stem.partition("-")[0] in RELEASED],
    ids=lambda file: f"{file.parent.name}-{file.stem}",
)
def test_files_of_every_version(file):
    layer, model = rf.load(file), CModel(file)
    x = input_for(layer, model, 4, 2)
    # NumPy may compute a step's arrays with other last bits here than where the file was written.
    np.testing.assert_allclose(CStream(model, 2).run(x), in_python(layer, x)[0], 1e-5, 1e-6)


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    layer = LAYERS["SavedCell"]()
    return layer, loaded(layer, tmp_path_factory.mktemp("cell"))


ROWS = st.lists(st.integers(0, 2), unique=True)


@given(
    st.lists(st.tuples(st.sampled_from(["run", "run", "reset", "copy"]), ROWS, st.integers(0, 3)))
)
def test_any_order_of_calls_follows_pythons_stream(cell, calls):
    layer, model = cell
    ours, pythons = CStream(model, 3, 2), layer.stream(3)
    for seed, (kind, rows, steps) in enumerate(calls):
        if kind == "run":
            x = normal(steps, len(rows), 3, seed=seed)
            assert_same_bits(ours.run(x, rows), pythons.run(x, np.array(rows, int)))
        elif kind == "reset" and rows:
            call("reset", ours.handle, rows[0])
            pythons.reset(rows[:1])
        elif rows:
            call("set_state", ours.handle, rows[0], ours.state(rows[-1]))
            state = pythons.state
            state[:, rows[0]] = state[:, rows[-1]]
            pythons.state = state
    for row in range(3):
        assert_same_bits(ours.state(row), pythons.state[:, row].ravel())


@pytest.mark.parametrize("rows", [1, 16])
def test_threads_change_no_bit(rows, tmp_path):
    layer = rf.LSTM(32, 96, 2, seed=0)
    stream, x = CStream(loaded(layer, tmp_path), rows, 50), normal(50, rows, 32)
    call("set_threads", stream.handle, 3)
    assert_same_bits(stream.run(x), layer(x)[0])


def test_streams_share_a_model_from_many_threads_and_outlive_it(tmp_path):
    layer = rf.LSTM(8, 48, seed=0)
    model, x = loaded(layer, tmp_path), normal(200, 8, 8)
    with ThreadPoolExecutor(4) as pool:
        streams = list(pool.map(CStream, [model] * 8))
        del model
        found = pool.map(lambda row: streams[row].run(x[:, row : row + 1]), range(8))
        assert_same_bits(np.concatenate(list(found), 1), layer(x)[0])


@pytest.mark.parametrize(("width", "rows"), [(4, 1), (4, 3), (96, 1)])
def test_a_block_may_be_processed_in_place(width, rows, tmp_path):
    layer, x = rf.GRU(width, width, seed=0), normal(300, rows, width)
    stream, block = CStream(loaded(layer, tmp_path), rows, 300), x.copy()
    call("run", stream.handle, block, block, 300)
    assert_same_bits(block, layer(x)[0])


def test_a_wrong_id_gives_nan(tmp_path):
    stream = CStream(loaded(LAYERS["Embedding"](), tmp_path))
    y = stream.run(np.reshape([129, 130, -1, 0.5, np.nan], (5, 1, 1)))
    assert np.isnan(y).all((1, 2)).tolist() == [False, True, True, True, True]


X, Y = np.ones((2, 3, 3), np.float32), np.empty((2, 3, 4), np.float32)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("run", (X, Y, -1), "steps is -1"),
        ("run", (X, Y, 2**62), "steps is"),
        ("run", (None, Y, 1), "must not be null"),
        ("run", (Y, Y, 1), "overlap"),
        ("run_rows", (np.array([0, 3]), 2, X, Y, 1), "rows holds 3, but must be from 0 to 2"),
        ("run_rows", (np.array([1, 1]), 2, X, Y, 1), "rows holds 1 twice"),
        ("run_rows", (np.arange(4), 4, X, Y, 1), "count is 4"),
        ("run_rows", (np.arange(1), -1, X, Y, 1), "count is -1"),
        ("run_rows", (None, 1, X, Y, 1), "rows is null"),
        ("get_state", (3, Y), "row is 3"),
        ("set_state", (0, None), "must not be null"),
        ("reset", (-1,), "row is -1"),
        ("set_threads", (0,), "threads is 0"),
    ],
)
def test_a_bad_call_is_a_message_and_changes_nothing(cell, name, arguments, message):
    stream = CStream(cell[1], 3, 2)
    stream.run(X)
    before = [stream.state(row) for row in range(3)]
    with pytest.raises(CError, match=message):
        call(name, stream.handle, *arguments)
    with pytest.raises(CError, match="the stream is null"):
        call(name, None, *arguments)
    assert_same_bits([stream.state(row) for row in range(3)], before)


@pytest.mark.parametrize(
    ("rows", "steps", "message"),
    [(0, 1, "batch_size is 0"), (1, 0, "max_steps is 0"), (2**16, 2**31 - 1, "does not fit")],
)
def test_a_stream_of_a_bad_size(cell, rows, steps, message):
    with pytest.raises(CError, match=message):
        CStream(cell[1], rows, steps)
    with pytest.raises(CError, match="the model is null"):
        call("stream_new", None, rows, steps)
