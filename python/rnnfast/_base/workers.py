"""Runs Python work on many items at once: in forked processes where that is safe, or in threads."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from rnnfast._base.threads import get_num_threads, set_num_threads

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_MAX_RUN = 16  # Items are dealt in runs, as each message costs about a tenth of a millisecond.

_may_fork = False
_inherited: Callable[[range], list[Any]]  # what a forked worker runs


@contextlib.contextmanager
def allowing_forks() -> Iterator[None]:
    """Let a command fork workers. A library must not: its host may use MPI or a GPU."""
    global _may_fork
    _may_fork = sys.platform == "linux"  # On macOS, system libraries crash in a forked child.
    try:
        yield
    finally:
        _may_fork = False


def process_count() -> int:
    """Return the number of workers that `in_parallel` has for work that holds the GIL."""
    return get_num_threads() if _may_fork else 1


def in_parallel(
    function: Callable[[_Item], _Result], items: Sequence[_Item], *, holds_gil: bool = False
) -> Generator[_Result]:
    """Yield the function's result for each item in order, and compute only a few ahead."""
    workers = min(process_count() if holds_gil else get_num_threads(), len(items))
    if workers <= 1:
        yield from map(function, items)
        return
    size = min(len(items) // (8 * workers) + 1, _MAX_RUN)
    runs = (range(len(items))[first : first + size] for first in range(0, len(items), size))

    def compute(run: range) -> list[_Result]:
        return [function(items[index]) for index in run]

    with (_processes if _may_fork else _threads)(workers, compute) as submit:
        started: deque[Future[Any]] = deque()
        for run in runs:
            started.append(submit(run))
            if len(started) > 2 * workers:
                yield from _results(started.popleft())
        for job in started:
            yield from _results(job)


def _results(job: Future[Any]) -> Any:
    results, caught = job.result()
    for warning in caught:
        warnings.warn(warning, stacklevel=1)
    return results


@contextlib.contextmanager
def _threads(
    count: int, compute: Callable[[range], list[Any]]
) -> Iterator[Callable[[range], Future[Any]]]:
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(count)
    try:
        yield lambda run: pool.submit(lambda: (compute(run), []))
    finally:
        pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def _processes(
    count: int, compute: Callable[[range], list[Any]]
) -> Iterator[Callable[[range], Future[Any]]]:
    import multiprocessing
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    # The workers end when this pipe closes, even in mid-item, and even if this process is killed.
    reader, writer = os.pipe()
    arguments = compute, reader, writer, get_num_threads() // count
    pool: Executor = ProcessPoolExecutor(
        count, multiprocessing.get_context("fork"), _start_worker, arguments
    )
    try:
        yield lambda run: pool.submit(_run_inherited, run)
        pool.shutdown()
    except BrokenProcessPool as error:
        raise OSError("a worker process was killed, perhaps for lack of memory") from error
    finally:
        os.close(writer)
        os.close(reader)
        pool.shutdown(wait=False)


def _start_worker(
    compute: Callable[[range], list[Any]], reader: int, writer: int, threads: int
) -> None:
    def end_with_parent() -> None:
        os.read(reader, 1)
        os._exit(1)

    global _inherited, _may_fork
    _inherited, _may_fork = compute, False
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    set_num_threads(threads)
    os.close(writer)
    threading.Thread(target=end_with_parent, daemon=True).start()


def _run_inherited(run: range) -> tuple[list[Any], list[Warning | str]]:
    with warnings.catch_warnings(record=True) as caught:
        return _inherited(run), [warning.message for warning in caught]
