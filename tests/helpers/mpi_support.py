"""Starts MPI jobs on this machine, and cuts data unevenly between their ranks."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

MPIEXEC = [str(Path(sys.executable).with_name("mpiexec")), "-n", "2"]
# MPICH then ends a job that hangs.
ENVIRONMENT = {"MPIEXEC_TIMEOUT": "300"}


def on_two_ranks(*python_arguments, **options):
    return subprocess.run(
        [*MPIEXEC, sys.executable, *map(str, python_arguments)],
        env=os.environ | ENVIRONMENT,
        capture_output=True,
        text=True,
        **{"input": ""} | options,
    )


def uneven(count, comm):
    """This rank's slice of `count` items. With two ranks, the first has a quarter."""
    cuts = (count * np.linspace(0, 1, comm.size + 1) ** 2).astype(int)
    return slice(*cuts[comm.rank : comm.rank + 2].tolist())
