"""What any source of threads must do, be it OpenMP or the engine's own pool."""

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
