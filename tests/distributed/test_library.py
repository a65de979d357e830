"""Runs the `on_ranks_*` files, in which every rank compares its result with one process's."""

from pathlib import Path

import pytest

from mpi_support import on_two_ranks
from support import ROOT, examples_of

FILES = sorted(Path(__file__).parent.glob("on_ranks_*.py"))


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_on_two_ranks(file):
    done = on_two_ranks("-m", "mpi4py", "-m", "pytest", "-qx", "-p", "no:cacheprovider", file)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_docs_examples(tmp_path):
    done = on_two_ranks("-c", "\n".join(examples_of(ROOT / "docs/mpi.md")), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert len(list(tmp_path.iterdir())) == 1


def test_an_uncaught_error_on_one_rank_ends_the_job():
    program = """
from mpi4py import MPI
import rnnfast as rf
def fail(epoch):
    if MPI.COMM_WORLD.rank == 1:
        raise KeyError("only here")
rf.lm.train("abc" * 999, hidden_size=4, progress=False, callbacks=[fail], comm=MPI.COMM_WORLD)
"""
    done = on_two_ranks("-c", program, timeout=60)
    assert done.returncode != 0
    assert "KeyError: 'only here'" in done.stderr
