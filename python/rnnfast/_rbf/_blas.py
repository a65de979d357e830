"""Keeps NumPy's and SciPy's BLAS on one thread, and shares out whole products instead.

BLAS's threads spin between calls, against the kernels' own, and their number changes the rounding.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import scipy.linalg  # noqa: F401 (its BLAS must be loaded to be found)
from threadpoolctl import ThreadpoolController

from rnnfast._base.threads import get_num_threads

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")

_BLAS = ThreadpoolController().select(user_api="blas")
_WORKER = "rnnfast-products"


class _SharedLimit:
    """The limit is the process's, so of calls that overlap, the last to end lifts it."""

    def __init__(self) -> None:
        self._lock, self._users, self._limit = threading.Lock(), 0, contextlib.ExitStack()

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if self._users == 0:
                self._limit.enter_context(_BLAS.limit(limits=1))
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if self._users == 0:
                    self._limit.close()


one_blas_thread = _SharedLimit()


def side_by_side(
    run: Callable[[_Task], _Result], tasks: Sequence[_Task], most: int
) -> list[_Result]:
    """The results in order, from at most `most` threads. A task's own tasks run in turn."""
    threads = min(get_num_threads(), len(tasks), most)
    if threads < 2 or threading.current_thread().name.startswith(_WORKER):
        return list(map(run, tasks))
    with ThreadPoolExecutor(threads, _WORKER) as pool:
        return list(pool.map(run, tasks))
