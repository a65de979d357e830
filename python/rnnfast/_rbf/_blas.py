"""Limits NumPy's and SciPy's BLAS to one thread, and runs whole products in parallel instead.

BLAS's own threads spin between calls, which takes cores from the kernels, and their number changes
how its sums are rounded.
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
_THREAD_PREFIX = "rnnfast-products"


class _SharedLimit:
    """Limits BLAS to one thread. The limit is process-wide, so the last user to leave lifts it."""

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


def parallel_map(
    run: Callable[[_Task], _Result], tasks: Sequence[_Task], max_threads: int
) -> list[_Result]:
    """Return `run` of each task, in order. Nested calls run serially, to bound the thread count."""
    threads = min(get_num_threads(), len(tasks), max_threads)
    if threads < 2 or threading.current_thread().name.startswith(_THREAD_PREFIX):
        return list(map(run, tasks))
    with ThreadPoolExecutor(threads, _THREAD_PREFIX) as pool:
        return list(pool.map(run, tasks))
