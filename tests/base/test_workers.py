"""Items that are worked on at once come back in order, and leave no worker behind."""

import os
import signal
import subprocess
import sys
import textwrap

import pytest

import rnnfast as rf
from rnnfast._base.workers import in_parallel
from support import run_python

forks = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks workers")
FORKING = """
        import os, time, warnings, rnnfast as rf
        from rnnfast._base.workers import allowing_forks, in_parallel
        rf._core.use_machine((3, 3, 3, 3, 2**20, 3))
        rf.set_num_threads(3)
        (allowed := allowing_forks()).__enter__()
"""


@pytest.mark.parametrize("count", [0, 1, 7, 500])
def test_threads_keep_the_order(count):
    rf.set_num_threads(3)
    assert list(in_parallel(str, range(count))) == list(map(str, range(count)))


def test_only_a_few_items_are_computed_ahead():
    rf.set_num_threads(2)
    seen = []
    results = in_parallel(seen.append, range(10_000))
    next(results)
    results.close()
    assert len(seen) <= 9


@forks
def test_processes_return_results_warnings_and_errors():
    code = """
        def work(item):
            if item == 30:
                warnings.warn("odd")
            return 1 // (99 - item), os.getpid()

        with warnings.catch_warnings(record=True) as caught:
            values, workers = zip(*in_parallel(work, range(99)))
        print(values == (0,) * 98 + (1,), os.getpid() in workers)
        print(*(found.message for found in caught if found.category is UserWarning))
        for function in (work, os._exit):
            try:
                list(in_parallel(function, range(100)))
            except (ZeroDivisionError, OSError) as error:
                print(type(error).__name__)
    """
    assert run_python(FORKING + code).split() == [
        "True",
        "False",
        "odd",
        "ZeroDivisionError",
        "OSError",
    ]


@forks
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_busy_workers_end_with_their_parent(name):
    code = """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        list(in_parallel(lambda _: (print(flush=True), time.sleep(600)), range(3)))
    """
    command = [sys.executable, "-c", textwrap.dedent(FORKING + code)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        for _ in range(3):
            process.stdout.readline()
        process.send_signal(signal.Signals[name])
        process.communicate(timeout=60)  # The pipe stays open while any worker lives.
    assert process.returncode == -signal.Signals[name]


@forks
def test_processes_count_terms_as_one_does():
    pytest.importorskip("rjieba")
    code = """
        from rnnfast.text import _features
        _features._CHARACTERS_PER_PROCESS = 10
        texts = [" ".join(str(n * k % 41) for k in range(n % 7)) for n in range(60)]
        results = []
        for threads in (1, 3):
            rf.set_num_threads(threads)
            counts, terms = _features.count_all(texts, str.split, lambda terms: terms[1:])
            known = _features.count_known(texts, str.split, {"7": 0, "40": 1})
            arrays = [array for m in (counts, known) for array in (m.data, m.indices, m.indptr)]
            results.append((terms, [array.tolist() for array in arrays]))
        print(results[0] == results[1], len(terms))
    """
    assert run_python(FORKING + code) == "True 40"


@forks
def test_workers_that_are_part_way_through_sending_are_stopped():
    code = """
        results = in_parallel(bytes, [10**6] * 20)
        print(len(next(results)))
        time.sleep(0.2)
        results.close()
    """
    assert run_python(FORKING + code) == "1000000"


@forks
def test_without_workers_the_work_is_still_done():
    code = """
        def refuse():
            raise BlockingIOError
        os.fork = refuse
        print(*in_parallel(abs, [-1, -2, 3]))
    """
    assert run_python(FORKING + code) == "1 2 3"


@forks
def test_workers_leave_the_core_that_openmp_binds_their_parent_to():
    code = "        print(*{*in_parallel(lambda _: len(os.sched_getaffinity(0)), range(3))})"
    assert run_python(FORKING + code, OMP_PROC_BIND="true") == str(len(os.sched_getaffinity(0)))
