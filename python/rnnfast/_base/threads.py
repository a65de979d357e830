"""The number of threads that the kernels use."""

import contextlib
import os
from collections.abc import Iterator

from rnnfast import _core
from rnnfast._base.checks import integer


def set_num_threads(count: int | None) -> None:
    """Use at most `count` threads. None restores the default. Results do not depend on it."""
    _core.set_thread_count(0 if count is None else integer("threads", count, 1, _core.MAX_THREADS))


def get_num_threads() -> int:
    """The most threads that a call will use: by default the usable cores, or OMP_NUM_THREADS."""
    return _core.thread_count()


@contextlib.contextmanager
def default_threads_divided(processes: int) -> Iterator[None]:
    """A count that the user has named stays."""
    if processes == 1 or _core.is_thread_count_set() or os.environ.get("OMP_NUM_THREADS"):
        yield
        return
    set_num_threads(max(get_num_threads() // processes, 1))
    try:
        yield
    finally:
        set_num_threads(None)
