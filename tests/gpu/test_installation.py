"""The real extension module, or its absence, each in a process of its own."""

import json
from pathlib import Path

import pytest

from gpu_backend import IS_REAL
from rnnfast import _core
from support import run_python

needs_build = pytest.mark.skipif(
    not [*Path(_core.__file__).parent.glob("_cuda.*")], reason="built without RNNFAST_CUDA"
)
NOT_BUILT = "import sys; sys.modules['rnnfast._cuda'] = None\n"
ERRORS = """
import numpy as np, rnnfast as rf
X = np.ones((3, 2), "float32")
for call in (
    lambda: rf.GRU(2, 3, device="cuda"),
    lambda: rf.GRU(2, 3).to("cuda:0"),
    lambda: rf.kmeans(X, 1, device="cuda"),
    lambda: rf.rbf_kernel(X, X, device="cuda"),
):
    try:
        call()
    except RuntimeError as error:
        print(error)
"""
INFO = "from rnnfast._cli import main; main(['info', '--json'])"


def test_the_cpu_never_loads_cuda():
    code = """
        import pathlib, numpy as np, rnnfast as rf
        X = np.ones((3, 2), "float32")
        rf.GRU(2, 3).vjp(X), rf.kmeans(X, 1)
        print(pathlib.Path("/proc/self/maps").read_text())
    """
    mapped = {Path(line.split()[-1]).name for line in run_python(code).splitlines()}
    assert any(name.startswith("_core.") for name in mapped)
    assert not [name for name in mapped if name.startswith(("_cuda.", "libcuda", "libcublas"))]


def test_without_the_build():
    assert run_python(NOT_BUILT + ERRORS).count("RNNFAST_CUDA=ON") == 4
    assert json.loads(run_python(NOT_BUILT + INFO))["cuda"] is False


@needs_build
def test_without_a_gpu():
    assert run_python(ERRORS, CUDA_VISIBLE_DEVICES="").count("no usable NVIDIA GPU") == 4


@needs_build
def test_info():
    info = json.loads(run_python(INFO, **{} if IS_REAL else {"CUDA_VISIBLE_DEVICES": ""}))
    assert (info["cuda"], bool(info["gpus"])) == (True, IS_REAL)


@needs_build
@pytest.mark.parametrize("first", ["libcublas", "libcublasLt"])
def test_a_cublas_that_does_not_load(tmp_path, first):
    code = f"""
        import pathlib, sys
        from rnnfast._gpu.extension import extension, load_blas
        major = extension().CUDA_MAJOR
        folder = pathlib.Path({str(tmp_path)!r}, f"nvidia/cu{{major}}/lib")
        folder.mkdir(parents=True)
        for library in ("libcublas", {first!r}):
            (folder / f"{{library}}.so.{{major}}").write_text("cut short")
        sys.path.insert(0, {str(tmp_path)!r})
        try:
            load_blas()
        except RuntimeError as error:
            print(error)
    """
    message = run_python(code)
    assert str(tmp_path) in message and f"/{first}.so" in message
    assert "pip install 'nvidia-cublas" in message
