"""All that knows MPI. Only a caller's communicator, or `--mpi`, loads mpi4py.

An entry point turns its `comm` into `Ranks` with `joined`, and hands them to the object that holds
its data. That object answers for the whole data set, so the code that uses it reads as it would in
one process. A lone process is `ALONE`, whose collectives return what they are given.
"""

from rnnfast._distributed._arrays import ShardedArray
from rnnfast._distributed._job import joined
from rnnfast._distributed._launcher import launched_job
from rnnfast._distributed._lines import read_own_lines
from rnnfast._distributed._ranks import ALONE, Ranks
from rnnfast._distributed._replicas import Replicas
from rnnfast._distributed._sequences import ShardedSequences

__all__ = [
    "ALONE",
    "Ranks",
    "Replicas",
    "ShardedArray",
    "ShardedSequences",
    "joined",
    "launched_job",
    "read_own_lines",
]
