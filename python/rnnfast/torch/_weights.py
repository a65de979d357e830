"""Keeps a native layer in step with a module's tensors, and draws their first values."""

from __future__ import annotations

import dataclasses
import weakref
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import torch
from rnnfast._base.checks import require_shape
from rnnfast._base.types import Array
from rnnfast.layers import CELLS, Recurrent
from rnnfast.torch._tensors import as_kept_array, device_of, numpy_dtype, require_tensor


class _Snapshot(NamedTuple):
    layer: Recurrent
    memory: bytearray  # its weights, end to end

    def holds(self, arrays: list[Array]) -> bool:
        # `startswith` is memcmp: several times as fast as torch.equal, and NaN equals itself.
        start = 0
        for array in arrays:
            if not self.memory.startswith(array.data, start):
                return False
            start += array.nbytes
        return start == len(self.memory)


class Mirror:
    """A layer's options, and a snapshot of the weights that it last ran with.

    Nothing tells of a write through `.data` or a NumPy view, so the bytes are compared. That is
    quicker than packing them again, and calls between two updates share one packed copy.
    """

    def __init__(self, cell: str, options: dict[str, Any]) -> None:
        self.blank = CELLS[cell](**options)  # its own weights are never drawn
        self._gpu_blanks: dict[str, Recurrent] = {}
        self.forget()

    def __reduce__(self) -> tuple[Any, ...]:
        return Mirror, (self.blank._cell, self.blank._config())

    def forget(self) -> None:
        self._snapshot: _Snapshot | None = None
        self._spare: deque[bytearray] = deque(maxlen=1)

    def layer(self, tensors: Sequence[torch.Tensor], frozen: bool = False) -> Recurrent:
        """A layer with the tensors' values; if `frozen`, with any that it has already."""
        snapshot = self._snapshot  # read once: another thread may replace it
        if frozen and snapshot is not None:
            return snapshot.layer
        arrays = self._checked_arrays(tensors)
        if tensors[0].is_cuda:
            # The layer copies them for its kernels, but `to_native` would see later writes.
            arrays = [array.clone() for array in arrays] if frozen else arrays
            snapshot = self._snapshot = _Snapshot(self._on_gpu(tensors[0], arrays), bytearray())
        elif snapshot is None or not snapshot.holds(arrays):
            snapshot = self._snapshot = None  # first, so that the new one can have its memory
            snapshot = self._snapshot = self._copy(arrays)
        return snapshot.layer

    def _checked_arrays(self, tensors: Sequence[torch.Tensor]) -> list[Any]:
        arrays: list[Any] = []
        on_gpu = getattr(tensors[0], "is_cuda", False)
        for (name, shape), tensor in zip(self.blank._shapes().items(), tensors, strict=True):
            dtype = numpy_dtype(name, require_tensor(name, tensor).dtype)
            if dtype != self.blank.dtype:
                if arrays:
                    first = tensors[0].dtype
                    raise ValueError(f"{name} has dtype {tensor.dtype}, but others have {first}")
                self.blank = dataclasses.replace(self.blank, dtype=dtype)
            array = require_shape(name, as_kept_array(tensor), shape)
            arrays.append(np.ascontiguousarray(array) if isinstance(array, np.ndarray) else array)
            if (tensor.is_cuda or on_gpu) and device_of(tensor) != device_of(tensors[0]):
                raise ValueError(
                    f"{name} is on {device_of(tensor)}, but others are on {device_of(tensors[0])}"
                )
        return arrays

    def _on_gpu(self, first: torch.Tensor, arrays: list[Array]) -> Recurrent:
        """There, copying the weights at every call costs less than waiting for a comparison."""
        device = device_of(first)
        blank = self._gpu_blanks.get(device)
        if blank is None or blank.dtype != self.blank.dtype:
            blank = self._gpu_blanks[device] = dataclasses.replace(self.blank, device=device)
        return blank._twin(dict(zip(blank._shapes(), arrays, strict=True)))

    def _copy(self, arrays: list[Array]) -> _Snapshot:
        size = sum([array.nbytes for array in arrays])
        try:
            memory = self._spare.pop()
        except IndexError:
            memory = bytearray()
        if len(memory) != size:
            memory = bytearray(size)
        flat = np.frombuffer(memory, self.blank.dtype)
        # Fresh pages cost more than the copy. These are free once no layer or `backward` has them.
        weakref.finalize(flat, self._spare.append, memory)
        copies, start = {}, 0
        for name, array in zip(self.blank._shapes(), arrays, strict=True):
            copies[name] = flat[start : start + array.size].reshape(array.shape)
            copies[name][...] = array
            start += array.size
        return _Snapshot(self.blank._twin(copies), memory)


class TorchGenerator:
    """The draws that a layer's first weights need, from torch's default generator.

    They are the calls that torch.nn makes, so one `torch.manual_seed` gives both the same weights.
    """

    def __init__(self, dtype: torch.dtype) -> None:
        self._dtype = dtype

    def uniform(self, low: float, high: float, shape: tuple[int, ...]) -> Array:
        drawn: Array = (
            torch.empty(shape, dtype=self._dtype, device="cpu").uniform_(low, high).numpy()
        )
        return drawn

    def standard_normal(self, shape: tuple[int, ...]) -> Array:
        drawn: Array = torch.randn(shape, dtype=torch.float64, device="cpu").numpy()
        return drawn
