"""RNNFAST_ISA and the thread count, which a process reads once."""

import pytest

import rnnfast as rf
from rnnfast import _core
from support import make, normal, run_python

SHOW_TARGET = """
    import numpy as np
    import rnnfast as rf

    try:
        x = np.random.default_rng(0).standard_normal((4, 3, 5))
        y, _ = rf.LSTM(5, 7, 2, seed=0)(x)
        print(rf._core.current_target(), y.tobytes().hex())
    except ValueError as error:
        print(error)
"""


def test_a_forced_target_does_the_work(target):
    y, _ = make("LSTM")(normal(4, 3, 5))
    assert run_python(SHOW_TARGET, RNNFAST_ISA=target.upper()) == f"{target} {y.tobytes().hex()}"


def test_an_empty_name_takes_the_best_target():
    assert run_python(SHOW_TARGET, RNNFAST_ISA="").split()[0] == _core.available_targets()[0]


def test_an_unknown_target_is_an_error_that_lists_the_known():
    message = run_python(SHOW_TARGET, RNNFAST_ISA="sse9")
    assert all(word in message for word in ["RNNFAST_ISA", "'sse9'", *_core.available_targets()])


def test_the_thread_count_starts_at_omp_num_threads_and_returns_to_it():
    code = """
        import rnnfast as rf

        print(rf.get_num_threads())
        for count in (5, None):
            rf.set_num_threads(count)
            print(rf.get_num_threads())
    """
    assert run_python(code, OMP_NUM_THREADS="3").split() == ["3", "5", "3"]


@pytest.mark.parametrize("count", [0, -1, 1025, 2**64, 2.0, "2", True])
def test_a_wrong_thread_count_changes_nothing(count):
    before = rf.get_num_threads()
    with pytest.raises((TypeError, ValueError), match="threads"):
        rf.set_num_threads(count)
    assert rf.get_num_threads() == before
