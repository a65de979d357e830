"""Living in someone else's process: its threads, signals, forks and exit."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rnnfast as rf
from support import (
    ALL_MASKS,
    IS_INTERRUPTED,
    assert_same_bits,
    every_cell,
    make,
    normal,
    run,
    run_python,
)


@pytest.mark.parametrize("cell", every_cell)
def test_many_threads_on_one_new_layer(cell):
    rf.set_num_threads(2)
    inputs = [normal(4 + seed, 1 + seed, 32, seed=seed) for seed in range(16)]

    def results(layer, x):
        return layer(x), run(layer, x, rng=0)

    shared, alone = (make(cell, 32, 48, **ALL_MASKS) for _ in range(2))
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(results, [shared] * 16, inputs))
    assert_same_bits(together, [results(alone, x) for x in inputs])


@pytest.mark.parametrize("cell", every_cell)
def test_many_threads_on_one_backward(cell):
    y, _, backward = make(cell, 32, 48).vjp(normal(12, 16, 32))
    dys = [normal(*y.shape, seed=seed) for seed in range(8)]
    with ThreadPoolExecutor(8) as pool:
        assert_same_bits(list(pool.map(backward, dys)), [backward(dy) for dy in dys])


def test_a_call_never_mixes_old_and_new_weights():
    layer, x = make("LSTM", 32, 48), normal(30, 4, 32)
    versions = [make("LSTM", 32, 48, seed=seed) for seed in range(2)]
    expected = [version(x)[0] for version in versions]

    def swap_and_call(turn):
        layer.load_state_dict(versions[turn % 2].state_dict())
        return layer(x)[0]

    with ThreadPoolExecutor(4) as pool:
        for y in pool.map(swap_and_call, range(200)):
            assert any(np.array_equal(y, one) for one in expected)


INTERRUPT = """
    import numpy as np
    import rnnfast as rf

    def backward(x):
        y, _, back = layer.vjp(x)
        return lambda: back(y)

    layer = rf.LSTM(1, {hidden}, seed=0)
    small = np.ones((2, {rows}, 1), "float32")
    expected = backward(small)().x
    for prepare in (lambda x: lambda: layer(x), lambda x: lambda: layer.vjp(x), backward):
        # Ever longer, until a call lasts long enough on this machine.
        inputs = (np.ones(({steps} << power, {rows}, 1), "float32") for power in range(5))
        print(any(is_interrupted(prepare(x)) for x in inputs))
    print(np.array_equal(backward(small)().x, expected), np.float32(1e-38) / 10 > 0)
"""


@pytest.mark.parametrize(
    ("threads", "steps", "rows", "hidden"),
    [(1, 400, 1, 1024), (2, 400, 1, 1024), (2, 400, 64, 128)],
    ids=["alone", "columns", "rows"],
)
def test_ctrl_c_ends_a_long_call_and_leaves_the_layer_usable(threads, steps, rows, hidden):
    code = IS_INTERRUPTED + INTERRUPT.format(steps=steps, rows=rows, hidden=hidden)
    assert run_python(code, OMP_NUM_THREADS=str(threads)).split() == ["True"] * 5


FORK = """
    import os, signal, threading, time
    import numpy as np
    import rnnfast as rf

    rf.set_num_threads(2)
    layer, x = rf.LSTM(32, 256, seed=0), np.ones((4, 8, 32), "float32")
    weights = layer.state_dict()

    def gradient(layer):
        y, _, backward = layer.vjp(x)
        return backward(y).x

    def busy():
        while not done.is_set():
            {activity}

    expected, done = gradient(layer), threading.Event()
    thread = threading.Thread(target=busy)
    thread.start()
    for _ in range(12):
        time.sleep(0.003)
        if os.fork() == 0:
            signal.alarm(10)
            results = gradient(layer), gradient(rf.LSTM(32, 256, seed=0))
            os._exit(not all(np.array_equal(result, expected) for result in results))
        if status := os.wait()[1]:
            break
    done.set()
    thread.join()
    print(status, np.array_equal(gradient(layer), expected))
"""


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "activity",
    [
        "done.wait()",
        "gradient(layer)",
        "layer.load_state_dict(weights); gradient(layer)",
        "rf.LSTM(32, 256).state_dict()",
    ],
    ids=["idle", "in a kernel", "packing weights", "drawing weights"],
)
@pytest.mark.posix
def test_a_child_works_whatever_another_thread_did_at_the_fork(activity):
    assert run_python(FORK.format(activity=activity)) == "0 True"


def test_exit_while_a_daemon_thread_is_in_a_kernel():
    code = """
        import threading
        import numpy as np
        import rnnfast as rf

        layer, started = rf.GRU(8, 64, seed=0), threading.Event()

        def busy():
            while True:
                layer(np.ones((50, 16, 8)))
                started.set()

        threading.Thread(target=busy, daemon=True).start()
        print(started.wait())
    """
    assert run_python(code) == "True"
