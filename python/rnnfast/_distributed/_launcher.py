"""Runs a command as one rank of the job that mpiexec started, which ends when any rank fails."""

from __future__ import annotations

import contextlib
import os
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from rnnfast._base.extras import MissingExtraError, require
from rnnfast._distributed._job import joined
from rnnfast._distributed._ranks import ALONE, Ranks

_WORLD_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE")
# After a mistake in the command every rank fails, so a rank waits this long for the others.
_GRACE_SECONDS = 3


@contextlib.contextmanager
def launched_job(is_wanted: bool, tell: Callable[[str], None], status: int) -> Iterator[Ranks]:
    """Yield the ranks that the launcher started if `is_wanted`, and otherwise `ALONE`.

    An error that several ranks have is raised on the first of them, and the others exit with
    `status`. A rank that fails alone says so through `tell`, and aborts the job.
    """
    if not is_wanted:
        if (launched := _launched()) != "1":
            message = f"without --mpi, each of the {launched} ranks makes a whole run of its own"
            warnings.warn(message, stacklevel=1)
        yield ALONE
        return
    world = _world()
    # Failures get their own communicator, as other ranks may be waiting in one of the world's.
    failures = world.Dup()
    with joined(world) as ranks:
        if not ranks.is_first:
            warnings.simplefilter("ignore")
        try:
            yield ranks
        except BaseException as error:
            _end_job(failures, error, tell, status)
            raise


def _launched() -> str:
    """The number of ranks, as their launcher states it."""
    return next(filter(None, map(os.environ.get, _WORLD_SIZE_VARIABLES)), "1")


def _world() -> Any:
    try:
        world = require("mpi4py.MPI", "mpi").COMM_WORLD
    except RuntimeError as error:
        raise MissingExtraError(
            "mpi4py finds no MPI library: load your cluster's, or pip install mpich"
        ) from error
    if world.Get_size() == 1 and (launched := _launched()) != "1":
        raise ValueError(
            f"{launched} ranks were started, but each finds itself alone: "
            "use the mpiexec of the MPI library that mpi4py loads"
        )
    return world


def _end_job(failures: Any, error: BaseException, tell: Callable[[str], None], status: int) -> None:
    """Return if this rank is to report its error, and exit if an earlier one has the same."""
    from mpi4py.run import set_abort_status

    arrival, deadline = failures.Ibarrier(), time.monotonic() + _GRACE_SECONDS
    while not arrival.Test():
        if time.monotonic() > deadline:
            set_abort_status(error)
            tell(f"rank {failures.Get_rank()} has stopped, which ends the job")
            return
        time.sleep(0.01)
    messages = failures.allgather(str(error))
    if messages.index(str(error)) != failures.Get_rank():
        raise SystemExit(status) from None
