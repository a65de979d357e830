import pytest


@pytest.fixture
def comm():
    from mpi4py import MPI

    assert MPI.COMM_WORLD.size > 1, "test_library.py runs this file under mpiexec"
    return MPI.COMM_WORLD
