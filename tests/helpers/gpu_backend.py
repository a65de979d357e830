"""What these tests run on: a real GPU with RNNFAST_GPU=1, and otherwise the emulator."""

import ctypes
import functools
import importlib.machinery
import importlib.util
import os
from pathlib import Path

import pytest

from rnnfast._gpu.extension import extension

IS_REAL = os.environ.get("RNNFAST_GPU") == "1"
# Multiprocessors, shared memory and memory of the emulator's GPUs, as in emulator/machine.h.
SIZES = [(3, 96 << 10, 1 << 30), (5, 16 << 10, 16 << 20), (2, 12 << 10, 4 << 20), (0, 0, 0)]
ROOMY, CRAMPED, TINY, FULL_SIZED, WITHOUT_POOLS, OLD = range(6)
emulated = pytest.mark.skipif(IS_REAL, reason="needs the emulator's controls")


def on(size):
    """A device of this size. A real GPU is capped to it for the rest of the test."""
    if not IS_REAL:
        return f"cuda:{size}"
    extension().cap_limits(*SIZES[size])
    return "cuda:0"


class Controls(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_int64)
        for name in (
            "failing_call",
            "capturing",
            "launches",
            "cooperative_launches",
            "largest_batch",
            "bytes_to_host",
            "bytes_from_host",
            "bytes_in_use",
            "streams_used",
            "streams_waiting",
        )
    ]


def emulator_file():
    default = Path(__file__).parents[2] / "build/release/emulator"
    folder = Path(os.environ.get("RNNFAST_EMULATOR", default))
    return folder / f"_cuda{importlib.machinery.EXTENSION_SUFFIXES[0]}"


@functools.cache
def emulator():
    """The CUDA extension's twin. It is also its own cuBLAS."""
    spec = importlib.util.spec_from_file_location("emulated._cuda", emulator_file())
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.load_blas(module.__file__)
    return module


@functools.cache
def emulator_library():
    library = ctypes.CDLL(emulator().__file__)
    library.emulator_controls.restype = ctypes.POINTER(Controls)
    library.emulator_adopt.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
    return library
