"""Names of devices, and loading the CUDA extension and cuBLAS when one is first used."""

from __future__ import annotations

import functools
import importlib
import re
import reprlib
import sys
from pathlib import Path
from typing import Any


class NotBuiltError(RuntimeError):
    pass


def checked_device(device: object) -> str:
    """One of "cpu", "cuda" and "cuda:N". A GPU must exist. None means the CPU."""
    is_torchs = type(device).__module__ == "torch" and hasattr(device, "index")
    name = "cpu" if device is None else str(device) if is_torchs else device
    if not isinstance(name, str) or not re.fullmatch(r"cpu|cuda(:(0|[1-9][0-9]{0,3}))?", name):
        raise ValueError(
            f"device must be 'cpu', 'cuda' or one such as 'cuda:1', got {reprlib.repr(device)}"
        )
    if name != "cpu" and (gpu_number(name) or 0) >= (count := extension().device_count()):
        raise ValueError(f"device is {name!r}, but there are only {count} GPUs, from 'cuda:0'")
    return name


def gpu_number(device: str) -> int | None:
    return int(device.removeprefix("cuda:")) if ":" in device else None


def extension() -> Any:
    try:
        return importlib.import_module("rnnfast._cuda")
    except ModuleNotFoundError as error:
        raise NotBuiltError(
            "this rnnfast was built without CUDA: install it from its source with "
            "pip install '.[cuda]' -C cmake.define.RNNFAST_CUDA=ON"
        ) from error


@functools.cache
def load_blas() -> None:
    """A wheel's copy comes first: it is the one that torch and CuPy load."""
    cuda = extension()
    name = f"libcublas.so.{cuda.CUDA_MAJOR}"
    folders = [Path(root, f"nvidia/cu{cuda.CUDA_MAJOR}/lib") for root in sys.path if root]
    paths = (folder / name for folder in [*folders, Path(cuda.TOOLKIT_LIBRARIES)])
    try:
        cuda.load_blas(str(next((path for path in paths if path.is_file()), name)))
    except RuntimeError as error:
        raise RuntimeError(
            f"cuBLAS did not load ({error}): pip install 'nvidia-cublas=={cuda.CUDA_MAJOR}.*'"
        ) from error
