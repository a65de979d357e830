"""Finds the GPU that a `device` names, loading the CUDA extension and cuBLAS on first use."""

from __future__ import annotations

import ctypes
import functools
import importlib
import re
import reprlib
import sys
from pathlib import Path
from typing import Any


class NotBuiltError(RuntimeError):
    """A GPU was asked for, but this installation has no CUDA extension."""


def checked_device(device: object) -> str:
    """Return "cpu", "cuda" or "cuda:N", after checking that the GPU exists. None means the CPU."""
    name = "cpu" if device is None else device
    if type(device).__module__ == "torch" and hasattr(device, "index"):  # It is a torch.device.
        name = str(device)
    if not isinstance(name, str) or not re.fullmatch(r"cpu|cuda(:(0|[1-9][0-9]{0,3}))?", name):
        raise ValueError(
            f"device must be 'cpu', 'cuda' or one such as 'cuda:1', got {reprlib.repr(device)}"
        )
    if name != "cpu" and (gpu_number(name) or 0) >= (count := extension().device_count()):
        raise ValueError(f"device is {name!r}, but there are only {count} GPUs, from 'cuda:0'")
    return name


def gpu_number(device: str) -> int | None:
    """Return the N of "cuda:N", or None for plain "cuda"."""
    return int(device.removeprefix("cuda:")) if ":" in device else None


def extension() -> Any:
    """Import the CUDA extension module, or raise an error that says how to build it."""
    try:
        return importlib.import_module("rnnfast._cuda")
    except ModuleNotFoundError as error:
        raise NotBuiltError(
            "this rnnfast was built without CUDA: install it from its source with "
            "pip install '.[cuda]' -C cmake.define.RNNFAST_CUDA=ON"
        ) from error


@functools.cache
def load_blas() -> None:
    """Load cuBLAS, preferring NVIDIA's wheel because torch and CuPy load that copy too."""
    cuda = extension()
    name = f"libcublas.so.{cuda.CUDA_MAJOR}"
    folders = [Path(root, f"nvidia/cu{cuda.CUDA_MAJOR}/lib") for root in sys.path if root]
    paths = (folder / name for folder in [*folders, Path(cuda.TOOLKIT_LIBRARIES)])
    found = next((path for path in paths if path.is_file()), None)
    try:
        # cuBLAS needs the cuBLASLt of its own version, and LD_LIBRARY_PATH may lead to another.
        if found and (sibling := found.with_name(f"libcublasLt.so.{cuda.CUDA_MAJOR}")).is_file():
            ctypes.CDLL(str(sibling))
        cuda.load_blas(str(found or name))
    except (RuntimeError, OSError) as error:
        raise RuntimeError(
            f"cuBLAS did not load ({error}): pip install 'nvidia-cublas=={cuda.CUDA_MAJOR}.*'"
        ) from error
