"""The number of threads that the kernels use."""

import contextlib
import os
from collections.abc import Iterator

from rnnfast import _core
from rnnfast._base.checks import integer


def set_num_threads(count: int | None) -> None:
    """Limit the threads that each later call in this process may use.

    Results have the same bits on any number of threads. Small calls use one, whatever the limit.

    Parameters
    ----------
    count : int or None
        The limit, from 1 to 1,024. It overrides `OMP_NUM_THREADS` and threadpoolctl, and is not
        lowered when the machine is busy. None restores the default: see `get_num_threads`.

    Examples
    --------
    >>> import rnnfast as rf
    >>> rf.set_num_threads(1)
    >>> rf.get_num_threads()
    1
    >>> rf.set_num_threads(None)
    """
    _core.set_thread_count(0 if count is None else integer("threads", count, 1, _core.MAX_THREADS))


def get_num_threads() -> int:
    """Return the maximum number of threads that a call will use.

    Returns
    -------
    int
        The limit given to `set_num_threads`. By default it is `OMP_NUM_THREADS` if that is set, and
        otherwise the number of cores that the affinity mask and any cgroup quota allow. On macOS
        and Windows, that leaves out efficiency cores. A call uses fewer threads if more would not
        shorten it, if there are fewer processors, or if the system refuses to start one.

    Examples
    --------
    >>> import rnnfast as rf
    >>> rf.get_num_threads() >= 1
    True
    """
    return _core.thread_count()


@contextlib.contextmanager
def default_threads_divided(processes: int) -> Iterator[None]:
    """Share the default threads between the processes on a machine, unless the user set a count."""
    if processes == 1 or _core.is_thread_count_set() or os.environ.get("OMP_NUM_THREADS"):
        yield
        return
    set_num_threads(max(get_num_threads() // processes, 1))
    try:
        yield
    finally:
        set_num_threads(None)
