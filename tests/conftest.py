import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from threadpoolctl import threadpool_limits

import rnnfast as rf
from rnnfast import _core

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("RNNFAST_EXAMPLES", 25)),
    suppress_health_check=list(HealthCheck),
)
# Time on a GPU is short, and shrinking a failure could take all of it.
settings.register_profile("brief", settings.get_profile("seeded"), phases=[Phase.generate])
settings.load_profile("brief" if os.environ.get("RNNFAST_GPU") == "1" else "seeded")
# Its quota keeps the default at this machine's own number of threads.
ROOMY_MACHINE = (64, 64, 64, 64, _core.machine()[4], rf.get_num_threads())


def pytest_runtest_setup(item):
    if os.name != "posix" and item.get_closest_marker("posix"):
        pytest.skip("needs POSIX")


def pytest_collection_finish():
    # Otherwise every full collection visits the million objects that importing PyTorch leaves.
    gc.freeze()


@pytest.fixture(params=_core.available_targets())
def target(request):
    before = _core.current_target()
    _core.use_target(request.param)
    yield request.param
    _core.use_target(before)


@pytest.fixture(autouse=True, scope="session")
def one_blas_thread():
    # On busy cores, the reference's spinning BLAS threads make it a hundred times slower.
    with threadpool_limits(1, "blas"):
        yield


@pytest.fixture(autouse=True)
def default_threads():
    # A call uses no more threads than there are processors, and many tests ask for more.
    _core.use_machine(ROOMY_MACHINE)
    yield
    rf.set_num_threads(None)
    _core.force_division(None)


@pytest.fixture
def data():
    if "RNNFAST_DATA" not in os.environ:
        pytest.skip("RNNFAST_DATA does not name a folder of the real data sets")
    return Path(os.environ["RNNFAST_DATA"])
