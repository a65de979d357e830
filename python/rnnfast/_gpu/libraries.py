"""Whose arrays a call takes and returns: NumPy's, or CuPy's or torch's in GPU memory.

Results and working memory come from the caller's library, and all work goes to its current stream,
so its allocator's rules for reusing memory hold for ours too.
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
    """A NumPy array's twin in GPU memory."""

    memory: Any
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class Library:
    """NumPy. On a GPU, its arrays are copied in and out on the default stream."""

    module: Any = np
    stream = 0

    def __init__(self, device: int = 0) -> None:
        self.device = device

    reals: Any = staticmethod(checks.reals)

    def scope(self) -> Any:
        """A context for the library's own operations on this call's arrays."""
        return contextlib.nullcontext()

    def blank(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        """An uninitialised array of the caller's kind."""
        return np.empty(shape, dtype)

    def copy(self, array: Any) -> Any:
        """A contiguous one."""
        copied = self.blank(tuple(array.shape), dtype_of(array))
        with self.scope():
            copied[...] = array
        return copied

    def from_host(self, array: Array) -> Any:
        return array

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any], any_stream: bool = False) -> Any:
        """An uninitialised array that the extension can write."""
        size = math.prod(shape) * dtype.itemsize
        return Staged(extension().allocate(self.device, size, any_stream), shape, dtype)

    def span(self, array: Any) -> tuple[int, int]:
        """The address and bytes of an array that the extension is given."""
        return array.memory.address(), math.prod(array.shape) * array.dtype.itemsize

    def stage(self, array: Any, any_stream: bool = False) -> Any:
        """The caller's array as one that the extension can read."""
        staged = self.empty(array.shape, array.dtype, any_stream)
        extension().transfer(self, staged, array, False)
        return staged

    def unstage(self, staged: Any) -> Any:
        array = np.empty(staged.shape, staged.dtype)
        extension().transfer(self, staged, array, True)
        return array


class _InPlace(Library):
    """A library with arrays of its own in GPU memory."""

    def reals(self, name: str, value: Any, dtype: np.dtype[Any]) -> Any:
        """The value as the kernels read it, copied only if need be."""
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
        return self.blank(shape, dtype)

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
        """None unless it is contiguous."""
        raise NotImplementedError


class _CuPy(_InPlace):
    def __init__(self, like: Any) -> None:
        super().__init__(_device_of(like))
        self.module = sys.modules["cupy"]
        # CuPy destroys a stream that nothing refers to.
        self._stream = self.module.cuda.get_current_stream(self.device)
        self.stream = self._stream.ptr

    def scope(self) -> Any:
        # CuPy works on its current GPU, wherever its arguments are.
        return self.module.cuda.Device(self.device)

    def blank(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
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


class _Torch(_InPlace):
    def __init__(self, like: Any) -> None:
        super().__init__(_device_of(like))
        self.module = sys.modules["torch"]
        self._like = _dense("x", like).new_empty(0)
        self.stream = self.module.cuda.current_stream(self.device).cuda_stream

    def blank(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
        return self._like.new_empty(shape, dtype=getattr(self.module, dtype.name))

    def from_host(self, array: Array) -> Any:
        return self.blank(array.shape, array.dtype).copy_(self.module.tensor(array, device="cpu"))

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
    """For a call on the GPU `device`. Plain "cuda" is the array's GPU, or the first."""
    number, kind = gpu_number(device), gpu_library_name(array)
    if kind is None:
        return Library(number or 0)
    library = _CuPy(array) if kind == "cupy" else _Torch(array)
    if number not in (None, library.device):
        raise ValueError(f"{name} is on cuda:{library.device}, but device is {device!r}")
    return library
