"""Runs Python work on many items at once: in forked processes where that is safe, or in threads."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from rnnfast import _core
from rnnfast._base.threads import get_num_threads, set_num_threads

if TYPE_CHECKING:
    from concurrent.futures import Future
    from multiprocessing.connection import Connection

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_AHEAD = 4  # the results for each worker that may wait for an earlier one

_may_fork = False


@contextlib.contextmanager
def allowing_forks() -> Iterator[None]:
    """Let a command fork workers. A library must not: its host may use MPI or a GPU."""
    global _may_fork
    _may_fork = sys.platform == "linux"  # On macOS, system libraries crash in a forked child.
    try:
        yield
    finally:
        _may_fork = False


def worker_count(*, holds_gil: bool) -> int:
    """Return the most workers that `in_parallel` uses."""
    return min(get_num_threads(), _core.machine()[0]) if _may_fork or not holds_gil else 1


def in_parallel(
    function: Callable[[_Item], _Result], items: Sequence[_Item], *, holds_gil: bool = False
) -> Generator[_Result]:
    """Yield the function's result for each item in order, and compute only a few ahead."""
    count = min(worker_count(holds_gil=holds_gil), len(items))
    if count <= 1:
        yield from map(function, items)
    elif not _may_fork:
        yield from _in_threads(function, items, count)
    else:
        with _forked(lambda index: function(items[index]), count) as workers:
            yield from _deal(workers, len(items)) if workers else map(function, items)


def _in_threads(function: Callable[[Any], Any], items: Sequence[Any], count: int) -> Iterator[Any]:
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(count)
    started: deque[Future[Any]] = deque()
    try:
        for item in items:
            started.append(pool.submit(function, item))
            if len(started) > _AHEAD * count:
                yield started.popleft().result()
        yield from (job.result() for job in started)
    finally:
        pool.shutdown(cancel_futures=True)


# The standard library's pools hang if a worker dies while it sends, as they share one pipe.
@contextlib.contextmanager
def _forked(compute: Callable[[int], Any], count: int) -> Iterator[list[Connection]]:
    """Yield a connection to each worker. There are fewer if the system will start no more."""
    from multiprocessing import Pipe

    workers: dict[int, Connection] = {}
    try:
        with contextlib.suppress(OSError):
            while len(workers) < count:
                ours, theirs = Pipe()
                if (pid := os.fork()) == 0:
                    _serve(compute, theirs, [ours, *workers.values()], get_num_threads() // count)
                workers[pid] = ours
                theirs.close()
        yield list(workers.values())
    finally:
        for pid, connection in workers.items():
            os.kill(pid, signal.SIGKILL)
            connection.close()
        for pid in workers:
            os.waitpid(pid, 0)


def _serve(
    compute: Callable[[int], Any], parent: Connection, inherited: list[Connection], threads: int
) -> NoReturn:
    def end_with_parent() -> None:
        hang_up = select.poll()
        hang_up.register(parent, select.POLLHUP)
        hang_up.poll()
        os._exit(1)

    global _may_fork
    try:
        _may_fork = False
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        for connection in inherited:
            connection.close()
        set_num_threads(threads)
        _core.unbind_thread()
        with contextlib.suppress(RuntimeError):  # Without the thread, it ends after its item.
            threading.Thread(target=end_with_parent).start()
        while True:
            index, result, failure = parent.recv(), None, None
            with warnings.catch_warnings(record=True) as caught:
                try:
                    result = compute(index)
                except Exception as error:
                    failure = error
            parent.send((index, result, failure, [warning.message for warning in caught]))
    finally:
        os._exit(1)


def _deal(workers: list[Connection], total: int) -> Iterator[Any]:
    """Give the next index to whichever worker is free, and yield the results in order."""
    from multiprocessing.connection import wait

    idle, dealt = list(workers), 0
    answers: dict[int, list[Any]] = {}
    for wanted in range(total):
        try:
            while True:
                while idle and dealt < min(total, wanted + _AHEAD * len(workers)):
                    idle.pop().send(dealt)
                    dealt += 1
                if wanted in answers:
                    break
                ready: list[Any] = wait(workers)
                answers |= {index: rest for index, *rest in (worker.recv() for worker in ready)}
                idle += ready
        except (EOFError, OSError) as error:
            raise OSError("a worker process was killed, perhaps for lack of memory") from error
        result, failure, caught = answers.pop(wanted)
        for warning in caught:
            warnings.warn(warning, stacklevel=1)
        if failure is not None:
            raise failure
        yield result
