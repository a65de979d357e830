import copy
import dataclasses
import multiprocessing
import pickle
import platform
import shutil
import signal
import subprocess
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rnnfast as rf
from support import ROOT, TOLERANCE, assert_same_bits, cases, every_cell, make, normal, run_python


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("cell", every_cell)
@given(data=st.data())
def test_any_mix_of_steps_chunks_subsets_and_resets_equals_one_call(target, cell, dtype, data):
    case = data.draw(cases(cell, dtype))
    layer = case.layer = dataclasses.replace(case.layer, bidirectional=False)
    case.resets = True
    arguments = case.arguments()
    expected, final = layer(arguments["x"], arguments["state"], resets=arguments["resets"])

    def swap(array):
        return array.swapaxes(0, 1) if layer.batch_first else array

    x, resets = swap(arguments["x"]), swap(arguments["resets"])
    rng = np.random.default_rng(case.seed)
    stream = layer.stream(case.rows)
    stream.state = arguments["state"]
    y, done = np.full_like(swap(expected), np.nan), np.zeros(case.rows, int)
    while (waiting := np.flatnonzero(done < case.steps)).size:
        rows = rng.permutation(waiting)[: rng.integers(1, waiting.size + 1)]
        now = done[rows]
        stream.reset(rows[resets[now, rows]])
        both = now + np.arange(2)[:, None]
        if both.max() < case.steps and not resets[now + 1, rows].any():
            y[both, rows] = swap(stream.run(swap(x[both, rows]), rows))
            done[rows] += 2
        else:
            y[now, rows] = stream.step(x[now, rows], rows)
            done[rows] += 1
    assert_same_bits((swap(y), stream.state), (expected, final))


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("rows", "hidden"), [(1, 600), (200, 64)])
def test_steps_large_enough_for_threads(threads, rows, hidden):
    layer, x = make("LSTM", 30, hidden), normal(3, rows, 30)
    expected = layer(x)[0]
    rf.set_num_threads(threads)
    stream = layer.stream(rows)
    assert_same_bits(np.stack([stream.step(step) for step in x]), expected)


def test_rows_as_a_mask_one_index_or_none_at_all():
    layer, x = make("GRU"), normal(1, 2, 5)
    stream = layer.stream(3)
    assert stream.step(np.zeros((0, 5)), []).shape == (0, 7)
    assert stream.run(np.zeros((0, 3, 5))).shape == (0, 3, 7)
    assert_same_bits(stream.step(x[0], [True, False, True]), layer(x)[0][0])
    stream.reset(2)
    assert stream.state.any(axis=(0, 2)).tolist() == [True, False, False]
    stream.reset()
    assert not stream.state.any()


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda s: pickle.loads(pickle.dumps(s))]
)
def test_a_saved_state_or_a_copy_goes_on_alike(clone):
    stream, x = make("LSTM").stream(2), normal(4, 2, 5)
    stream.run(x)
    saved, twin = stream.state, clone(stream)
    expected = stream.run(x)
    stream.state = saved
    assert_same_bits((stream.run(x), twin.run(x)), (expected, expected))


def test_new_weights_apply_at_the_next_step():
    layer, other, x = make("RHN"), make("RHN", seed=1), normal(2, 1, 5)
    stream = layer.stream()
    stream.step(x[0])
    expected = other(x[1:], stream.state)[0][0]
    layer.load_state_dict(other.state_dict())
    assert_same_bits(stream.step(x[1]), expected)


def test_out_may_be_a_step_of_a_batch_first_array():
    layer, x = make("LSTM"), normal(4, 3, 5)
    stream, y = layer.stream(3), np.zeros((3, 4, 7), "float32")
    for t in range(4):
        out = y[:, t]
        assert stream.step(x[t], out=out) is out
    assert_same_bits(y.swapaxes(0, 1), layer(x)[0])


def test_a_step_into_out_makes_no_array():
    stream = make("LSTM", 64, 100).stream(16)
    x, out = normal(16, 64), np.empty((16, 100), "float32")

    def peak(**arguments):
        tracemalloc.start()
        stream.step(x, **arguments)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak() >= out.nbytes
    assert peak(out=out) < 512


@pytest.mark.unsanitized
@pytest.mark.skipif(
    platform.libc_ver()[0] != "glibc" or not shutil.which("cc"), reason="needs glibc and cc"
)
def test_a_step_into_out_never_calls_malloc(tmp_path):
    counter, source = tmp_path / "counter.so", ROOT / "tests/helpers/count_calls.c"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", counter], check=True)
    code = """
        import ctypes, numpy as np, rnnfast as rf
        allocations = ctypes.CDLL(None).allocations
        rf.set_num_threads(2)
        for layer, count, rows in [
            (rf.LSTM(40, 64, 2, layer_norm=True, skip="highway", zoneout=0.1), 2, np.array([9, 1])),
            (rf.LSTM(40, 1024), 1, np.array([0])),  # threads share the columns
            (rf.GRU(40, 96), 128, None),  # or the rows
        ]:
            stream, x = layer.stream(128), np.ones((count, 40), "float32")
            out = stream.step(x, rows)
            before = allocations()
            for _ in range(20):
                stream.step(x, rows, out)
            assert allocations() == before > 0, layer
    """
    run_python(code, LD_PRELOAD=str(counter), PYTHONMALLOC="pymalloc")


X = normal(2, 7)
READ_ONLY = np.zeros((2, 7), "float32")
READ_ONLY.flags.writeable = False


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.step(X[:1]), r"x has shape \(1, 7\), but must have shape \(2, 7\)"),
        (lambda s: s.step(X, rows=[0, 2]), "rows holds 2, but must be from 0 to 1"),
        (lambda s: s.step(X, rows=[-1, 0]), "rows holds -1"),
        (lambda s: s.step(X, rows=[1, 1]), "rows holds 1 twice"),
        (lambda s: s.step(X, rows=[0.0, 1.0]), "rows must be an array of integers"),
        (lambda s: s.step(X, rows=[True]), r"rows has shape \(1,\)"),
        (lambda s: s.step(X, rows=[[0, 1]]), r"rows has shape \(1, 2\)"),
        (lambda s: s.step(X, out=X), "out overlaps x"),
        (lambda s: s.step(X, out=X.tolist()), "out must be a NumPy array of float32"),
        (lambda s: s.step(X, out=X.astype("float64")), "out must be a NumPy array of float32"),
        (lambda s: s.step(X, out=X[:1].copy()), r"out has shape \(1, 7\)"),
        (lambda s: s.step(X, out=READ_ONLY), "out must be writable"),
        (lambda s: s.step(X, out=X.copy()[::-1]), "contiguous rows"),
        (lambda s: s.step(X, out=X.copy("F")), "contiguous rows"),
        (lambda s: s.run(X), r"chunk has shape \(2, 7\), but must be \(T, 2, 7\)"),
        (lambda s: s.run(normal(3, 1, 7)), r"chunk has shape \(3, 1, 7\)"),
        (lambda s: s.reset([0, 5]), "rows holds 5"),
        (lambda s: s.reset(np.ones(2, "uint8")), "rows holds 1 twice; a mask must be boolean"),
        (lambda s: s.reset([[0], [0, 1]]), "rows must be a flat list"),
        (lambda s: s.reset(slice(2)), r"rows must be an array of integers, got slice\("),
        (lambda s: setattr(s, "state", (normal(2, 2, 7), X)), r"state\[1\] has shape"),
        (lambda _: make("GRU", bidirectional=True).stream(), "bidirectional"),
        (lambda _: make("GRU").stream(0), "batch_size must be at least 1"),
    ],
)
def test_a_bad_call_changes_nothing(call, message):
    stream = make("LSTM", 7).stream(2)
    stream.step(X)
    before = stream.state
    with pytest.raises((ValueError, TypeError), match=message):
        call(stream)
    assert_same_bits(stream.state, before)


def test_threads_that_share_a_stream_take_turns():
    layer, x = make("LSTM", 5, 64), normal(200, 4, 5)
    stream = layer.stream(4)

    def feed(row):
        return np.concatenate([stream.step(step[[row]], [row]) for step in x])

    with ThreadPoolExecutor(4) as pool:
        y = np.stack(list(pool.map(feed, range(4))), axis=1)
    assert_same_bits((y, stream.state), layer(x))


@pytest.mark.posix
def test_a_call_that_is_interrupted_or_entered_again_leaves_the_state():
    stream = make("LSTM", 1, [1000, 1]).stream()
    x = np.ones((100_000, 1, 1), "float32")
    stream.step(x[0])
    before = stream.state
    previous = signal.signal(signal.SIGALRM, lambda *_: stream.step(x[0]))
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        with pytest.raises(RuntimeError, match="in the middle of a call"):
            stream.run(x)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert_same_bits(stream.state, before)


@pytest.mark.unsanitized
@pytest.mark.posix
def test_a_forked_child_can_use_a_stream_that_another_thread_held():
    stream, held, release = make("GRU").stream(), threading.Event(), threading.Event()

    def hold():
        with stream._lock:
            held.set()
            release.wait()

    threading.Thread(target=hold).start()
    held.wait()
    child = multiprocessing.get_context("fork").Process(target=stream.step, args=(normal(1, 5),))
    child.start()
    release.set()
    child.join(30)
    child.kill()
    assert child.exitcode == 0
