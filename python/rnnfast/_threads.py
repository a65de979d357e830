"""The number of threads that the kernels use."""

from rnnfast import _core
from rnnfast._checks import integer


def set_num_threads(count: int | None) -> None:
    """Use at most `count` threads. None restores the default. Results do not depend on it."""
    _core.set_thread_count(0 if count is None else integer("threads", count, 1, _core.MAX_THREADS))


def get_num_threads() -> int:
    """The most threads that a call will use: by default the usable cores, or OMP_NUM_THREADS."""
    return _core.thread_count()
