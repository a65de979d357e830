"""What any source of threads must do, be it OpenMP or the engine's own pool."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import rnnfast as rf
from rnnfast import _core
from support import assert_same_bits, normal, run_python


def test_callers_on_several_threads_each_get_a_team():
    layers, x = [rf.LSTM(32, 128, seed=seed) for seed in range(4)], normal(30, 4, 32)
    rf.set_num_threads(1)
    expected = [layer(x) for layer in layers]
    rf.set_num_threads(3)
    with ThreadPoolExecutor(4) as callers:
        for _ in range(5):
            assert_same_bits(list(callers.map(lambda layer: layer(x), layers)), expected)
            time.sleep(0.01)  # The workers fall asleep.


@pytest.mark.skipif(_core.has_openmp(), reason="OpenMP's threads follow OMP_WAIT_POLICY")
def test_idle_workers_use_no_processor():
    code = """
        import time, numpy as np, rnnfast as rf
        rf.set_num_threads(4)
        rf.LSTM(64, 256)(np.ones((50, 32, 64), "float32"))
        time.sleep(0.2)
        before = time.process_time()
        time.sleep(0.5)
        print(time.process_time() - before)
    """
    assert float(run_python(code, OMP_WAIT_POLICY="", OPENBLAS_NUM_THREADS="1")) < 0.1


SIXTEEN_CORES = """
        import os, threading, numpy as np, rnnfast as rf
        layer, x = rf.LSTM(64, 256, seed=0), np.ones((20, 64, 64), "float32")
        rf.set_num_threads(1)
        expected = layer(x)[0]
        rf._core.use_machine((16, 16, 16, 16, 2**20, 16))
        rf.set_num_threads(16)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_many_callers_share_their_threads():
    code = """
        def call():
            layer(x)
            called.wait()
            counted.wait()

        called, counted = threading.Barrier(13), threading.Barrier(13)
        before = len(os.listdir("/proc/self/task"))
        for _ in range(12):
            threading.Thread(target=call).start()
        called.wait()
        print(len(os.listdir("/proc/self/task")) - before - 12)
        counted.wait()
    """
    assert 0 < int(run_python(SIXTEEN_CORES + code, OMP_WAIT_POLICY="passive")) <= 2 * 15


@pytest.mark.unsanitized
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_thread_that_cannot_start_is_not_fatal():
    code = """
        import resource
        pages = int(open("/proc/self/statm").read().split()[0])
        # That leaves room for the call's buffers, but not for fifteen stacks.
        limit = pages * os.sysconf("SC_PAGESIZE") + (40 << 20)
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        print(np.array_equal(layer(x)[0], expected))
    """
    assert run_python(SIXTEEN_CORES + code, OMP_WAIT_POLICY="passive") == "True"
