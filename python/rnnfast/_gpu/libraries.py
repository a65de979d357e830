"""One interface to the array library that a call's arguments come from: NumPy, CuPy or torch.

Results and working memory come from the caller's library, and all work goes to its current stream,
so its allocator's rules for reusing memory hold for ours too. A contiguous float32 array in GPU
memory is read in place, and any other is converted there. NumPy has neither an allocator nor a
stream on a GPU, so its calls use rnnfast's own pool and the default stream, and wait for it.
"""

from __future__ import annotations

import contextlib
import math
import sys
from typing import Any, NamedTuple

import numpy as np

from rnnfast._base import checks
from rnnfast._base.host import gpu_library_name
from rnnfast._base.types import Array
from rnnfast._gpu.extension import extension, gpu_number


class Staged(NamedTuple):
    """A buffer in GPU memory that a NumPy array is copied to or from."""

    memory: Any
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class Library:
    """The interface, as implemented for NumPy, whose arrays are copied to and from a GPU.

    The CUDA extension reads `device` and `stream`, and calls `empty` and `span`.
    """

    module: Any = np
    stream = 0

    def __init__(self, device: int = 0) -> None:
        self.device = device

    reals: Any = staticmethod(checks.reals)

    def scope(self) -> Any:
        """Return a context in which the library's own operations run on this call's GPU."""
        return contextlib.nullcontext()

    def new_array(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        """Return an uninitialised array of the caller's library."""
        return np.empty(shape, dtype)

    def copy(self, array: Any) -> Any:
        """Return a contiguous copy."""
        copied = self.new_array(tuple(array.shape), dtype_of(array))
        with self.scope():
            copied[...] = array
        return copied

    def from_host(self, array: Array) -> Any:
        """Return a NumPy array as an array of the caller's library."""
        return array

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any], any_stream: bool = False) -> Any:
        """Return uninitialised GPU memory for the extension to write."""
        size = math.prod(shape) * dtype.itemsize
        return Staged(extension().allocate(self.device, size, any_stream), shape, dtype)

    def span(self, array: Any) -> tuple[int, int]:
        """Return the address and the size in bytes of an array in GPU memory."""
        return array.memory.address(), math.prod(array.shape) * array.dtype.itemsize

    def stage(self, array: Any, any_stream: bool = False) -> Any:
        """Return the caller's array in GPU memory, where the extension can read it."""
        staged = self.empty(array.shape, array.dtype, any_stream)
        extension().transfer(self, staged, array, False)
        return staged

    def unstage(self, staged: Any) -> Any:
        """Return a result in GPU memory as an array of the caller's library."""
        array = np.empty(staged.shape, staged.dtype)
        extension().transfer(self, staged, array, True)
        return array


class _GpuLibrary(Library):
    """A library whose arrays are already in GPU memory, so that staging copies nothing."""

    def reals(self, name: str, value: Any, dtype: np.dtype[Any]) -> Any:
        """Return a contiguous array of `dtype` on this GPU, copying only if need be."""
        library = gpu_library_name(value)
        if library is None:
            return self.from_host(checks.reals(name, value, dtype))
        if library != self.module.__name__:
            raise TypeError(f"{name} is an array of {library}, but x is {self.module.__name__}'s")
        if (device := _device_of(value)) != self.device:
            raise ValueError(f"{name} is on cuda:{device}, but x is on cuda:{self.device}")
        if "complex" in str(value.dtype):
            raise TypeError(f"{name} must be an array of real numbers, got dtype {value.dtype}")
        return self._converted(name, value, dtype)

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any], any_stream: bool = False) -> Any:
        return self.new_array(shape, dtype)

    def span(self, array: Any) -> tuple[int, int]:
        if isinstance(array, Staged):
            return super().span(array)
        address = self._address(array)
        if address is None:
            raise ValueError("an array in GPU memory must be contiguous")
        return address, array.nbytes

    def stage(self, array: Any, any_stream: bool = False) -> Any:
        return array

    def unstage(self, staged: Any) -> Any:
        return staged

    def _converted(self, name: str, array: Any, dtype: np.dtype[Any]) -> Any:
        raise NotImplementedError

    def _address(self, array: Any) -> int | None:
        """Return the array's address, or None if it is not contiguous."""
        raise NotImplementedError


class _CuPy(_GpuLibrary):
    def __init__(self, like: Any) -> None:
        super().__init__(_device_of(like))
        self.module = sys.modules["cupy"]
        # This reference keeps the stream alive, as CuPy destroys one that nothing refers to.
        self._stream = self.module.cuda.get_current_stream(self.device)
        self.stream = self._stream.ptr

    def scope(self) -> Any:
        # CuPy works on its current GPU, wherever its arguments are.
        return self.module.cuda.Device(self.device)

    def new_array(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        with self.scope():
            return self.module.empty(shape, dtype)

    def from_host(self, array: Array) -> Any:
        with self.scope():
            return self.module.asarray(array)

    def _converted(self, name: str, array: Any, dtype: np.dtype[Any]) -> Any:
        with self.scope():
            return array.astype(dtype, order="C", copy=False)

    def _address(self, array: Any) -> int | None:
        return array.data.ptr if array.flags.c_contiguous else None


class _Torch(_GpuLibrary):
    def __init__(self, like: Any) -> None:
        super().__init__(_device_of(like))
        self.module = sys.modules["torch"]
        self._like = _dense("x", like).new_empty(0)
        self.stream = self.module.cuda.current_stream(self.device).cuda_stream

    def new_array(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        return self._like.new_empty(shape, dtype=getattr(self.module, dtype.name))

    def from_host(self, array: Array) -> Any:
        return self.new_array(array.shape, array.dtype).copy_(
            self.module.tensor(array, device="cpu")
        )

    def _converted(self, name: str, array: Any, dtype: np.dtype[Any]) -> Any:
        plain = _dense(name, array).detach().resolve_neg()
        return plain.to(getattr(self.module, dtype.name)).contiguous()

    def _address(self, array: Any) -> int | None:
        return array.data_ptr() if array.is_contiguous() else None


NUMPY = Library()


def _dense(name: str, tensor: Any) -> Any:
    if str(tensor.layout) != "torch.strided":
        raise TypeError(f"{name} must be a dense tensor, got layout {tensor.layout}")
    return tensor


def _device_of(array: Any) -> int:
    number: int = array.device.id if gpu_library_name(array) == "cupy" else array.get_device()
    return number


def dtype_of(array: Any) -> np.dtype[Any]:
    return np.dtype(str(array.dtype).removeprefix("torch."))


def library_for(name: str, array: Any, device: str) -> Library:
    """Return the array's library on `device`. Plain "cuda" is the array's GPU, or else GPU 0."""
    number, kind = gpu_number(device), gpu_library_name(array)
    if kind is None:
        return Library(number or 0)
    library = _CuPy(array) if kind == "cupy" else _Torch(array)
    if number not in (None, library.device):
        raise ValueError(f"{name} is on cuda:{library.device}, but device is {device!r}")
    return library
