"""`--mpi`: a command as one rank of a job, which speaks once and ends when any rank fails."""

from __future__ import annotations

import contextlib
import os
import time
import warnings
from collections.abc import Iterator
from typing import Any

from rnnfast._cli._printing import MISTAKE_STATUS, tell
from rnnfast._extras import MissingExtraError, require
from rnnfast._mpi import joined
from rnnfast._ranks import ALONE, Ranks

_LAUNCHERS_SIZES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE")
_SECONDS_FOR_THE_OTHERS = 3  # to fail as well, as they will after a mistake in the command


@contextlib.contextmanager
def job(is_wanted: bool) -> Iterator[Ranks]:
    if not is_wanted:
        if (launched := _launched()) != "1":
            message = f"without --mpi, each of the {launched} ranks makes a whole run of its own"
            warnings.warn(message, stacklevel=1)
        yield ALONE
        return
    world = _world()
    failures = world.Dup()  # apart from the exchanges that other ranks may be waiting in
    with joined(world) as ranks:
        if not ranks.is_first:
            warnings.simplefilter("ignore")
        try:
            yield ranks
        except BaseException as error:
            _end(failures, error)
            raise


def _launched() -> str:
    """The number of ranks, as their launcher states it."""
    return next(filter(None, map(os.environ.get, _LAUNCHERS_SIZES)), "1")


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


def _end(failures: Any, error: BaseException) -> None:
    """Returns if this rank is to report its error."""
    from mpi4py.run import set_abort_status

    arrival, deadline = failures.Ibarrier(), time.monotonic() + _SECONDS_FOR_THE_OTHERS
    while not arrival.Test():
        if time.monotonic() > deadline:
            set_abort_status(error)
            tell(f"rank {failures.Get_rank()} has stopped, which ends the job")
            return
        time.sleep(0.01)
    messages = failures.allgather(str(error))
    if messages.index(str(error)) != failures.Get_rank():
        raise SystemExit(MISTAKE_STATUS) from None
