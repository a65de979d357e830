import gc
import sys

import pytest

from gpu_backend import IS_REAL, Controls, emulator, emulator_file, emulator_library
from rnnfast._gpu.extension import extension


@pytest.fixture(autouse=True, scope="module")
def cuda():
    with pytest.MonkeyPatch.context() as patch:
        if not IS_REAL:
            if sys.platform != "linux":
                pytest.skip("the emulator is built on Linux")
            assert emulator_file().exists(), "the emulator is missing: run `make emulator`"
            patch.setitem(sys.modules, "rnnfast._cuda", emulator())
        yield


@pytest.fixture(autouse=True)
def uncapped():
    yield
    extension().cap_limits(0, 0, 0)


@pytest.fixture
def controls():
    """The emulator's counters, from zero, and its switches."""
    gc.collect()
    found = emulator_library().emulator_controls().contents
    for name, _ in Controls._fields_:
        setattr(found, name, 0)
    found.failing_call = -1
    yield found
    found.failing_call, found.capturing = -1, 0


@pytest.fixture
def cupy(monkeypatch):
    if IS_REAL:
        return pytest.importorskip("cupy")
    import stand_in_cupy

    monkeypatch.setitem(sys.modules, "cupy", stand_in_cupy)
    return stand_in_cupy


@pytest.fixture
def to_gpu(monkeypatch):
    """Moves a torch tensor or module."""
    torch = pytest.importorskip("torch")
    if IS_REAL:
        monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
        return lambda value: value.to("cuda")
    import stand_in_torch

    monkeypatch.setattr(torch.cuda, "current_stream", stand_in_torch.current_stream)
    return stand_in_torch.to_gpu


@pytest.fixture(params=["cupy", "torch"])
def upload(request):
    """Makes a NumPy array one of each GPU library's."""
    if request.param == "cupy":
        return request.getfixturevalue("cupy").asarray
    torch, to_gpu = pytest.importorskip("torch"), request.getfixturevalue("to_gpu")
    return lambda array: to_gpu(torch.tensor(array))
