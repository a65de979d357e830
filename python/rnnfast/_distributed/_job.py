"""Joins an MPI job for the length of a call."""

from __future__ import annotations

import contextlib
import functools
import os
import reprlib
import sys
from collections.abc import Iterator
from typing import Any

from rnnfast import _core
from rnnfast._base.threads import default_threads_divided
from rnnfast._distributed._ranks import ALONE, Ranks


@contextlib.contextmanager
def joined(comm: Any) -> Iterator[Ranks]:
    """Yield the ranks of `comm`, or `ALONE` for None. Ranks on one host divide its cores."""
    if comm is None:
        yield ALONE
        return
    kind: Any = getattr(sys.modules.get("mpi4py.MPI"), "Intracomm", ())
    if not (isinstance(comm, kind) and comm):
        raise TypeError(
            f"comm must be an mpi4py communicator such as MPI.COMM_WORLD, got {reprlib.repr(comm)}"
        )
    ranks = Ranks(comm)
    if ranks.size > 1:
        _abort_on_uncaught_errors()
    # Each rank updates its own copy of the model, so they must all round alike.
    ranks.require_same({"the CPU target, which RNNFAST_ISA sets,": _core.current_target()})
    with default_threads_divided(_ranks_on_these_cores(ranks)):
        yield ranks


def _ranks_on_these_cores(ranks: Ranks) -> int:
    host = os.uname().nodename
    cores = os.sched_getaffinity(0) if sys.platform == "linux" else {0}
    return sum(name == host and bool(cores & used) for name, used in ranks.gather((host, cores)))


@functools.cache
def _abort_on_uncaught_errors() -> None:
    """Make an uncaught error abort the job.

    Otherwise the rank would wait in MPI_Finalize for the others, which are waiting for it.
    """
    from mpi4py.run import set_abort_status

    report = sys.excepthook

    def report_and_abort(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        set_abort_status(error)
        report(kind, error, traceback)

    sys.excepthook = report_and_abort
