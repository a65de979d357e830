"""Keeps a native layer's weights equal to a module's parameters."""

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
from rnnfast.torch._tensors import as_lasting_array, device_of, numpy_dtype, require_tensor


class _Snapshot(NamedTuple):
    layer: Recurrent
    memory: bytearray  # the layer's weights, end to end

    def equals(self, arrays: list[Array]) -> bool:
        # `startswith` is a memcmp. It is several times as fast as torch.equal, and finds NaN equal.
        start = 0
        for array in arrays:
            if not self.memory.startswith(array.data, start):
                return False
            start += array.nbytes
        return start == len(self.memory)


class Mirror:
    """Caches the native layer that runs a module, and rebuilds it when the parameters change.

    torch does not record a write through `.data` or a NumPy view, so each call compares the
    parameters' bytes with a snapshot. That is quicker than packing them for the kernels again.
    """

    def __init__(self, cell: str, options: dict[str, Any]) -> None:
        self.template = CELLS[cell](**options)  # holds the options; its weights are never drawn
        self._gpu_templates: dict[str, Recurrent] = {}
        self.invalidate()

    def __reduce__(self) -> tuple[Any, ...]:
        return Mirror, (self.template._cell, self.template._config())

    def invalidate(self) -> None:
        """Drop the snapshot, so that the next call takes a new one even if frozen."""
        self._snapshot: _Snapshot | None = None
        self._free_memory: deque[bytearray] = deque(maxlen=1)

    def layer(self, tensors: Sequence[torch.Tensor], frozen: bool = False) -> Recurrent:
        """Return a layer with the tensors' values. If `frozen`, any cached layer will do."""
        snapshot = self._snapshot  # read once: another thread may replace it
        if frozen and snapshot is not None:
            return snapshot.layer
        arrays = self._checked_arrays(tensors)
        if tensors[0].is_cuda:
            # Frozen weights are cloned. The kernels have a copy anyway, but `to_native` reads these
            # arrays, and would see later writes.
            arrays = [array.clone() for array in arrays] if frozen else arrays
            snapshot = self._snapshot = _Snapshot(self._on_gpu(tensors[0], arrays), bytearray())
        elif snapshot is None or not snapshot.equals(arrays):
            snapshot = self._snapshot = None  # frees its memory for the new snapshot to reuse
            snapshot = self._snapshot = self._copy(arrays)
        return snapshot.layer

    def _checked_arrays(self, tensors: Sequence[torch.Tensor]) -> list[Any]:
        arrays: list[Any] = []
        on_gpu = getattr(tensors[0], "is_cuda", False)
        for (name, shape), tensor in zip(self.template._shapes().items(), tensors, strict=True):
            dtype = numpy_dtype(name, require_tensor(name, tensor).dtype)
            if dtype != self.template.dtype:
                if arrays:
                    first = tensors[0].dtype
                    raise ValueError(f"{name} has dtype {tensor.dtype}, but others have {first}")
                self.template = dataclasses.replace(self.template, dtype=dtype)
            array = require_shape(name, as_lasting_array(tensor), shape)
            arrays.append(np.ascontiguousarray(array) if isinstance(array, np.ndarray) else array)
            if (tensor.is_cuda or on_gpu) and device_of(tensor) != device_of(tensors[0]):
                raise ValueError(
                    f"{name} is on {device_of(tensor)}, but others are on {device_of(tensors[0])}"
                )
        return arrays

    def _on_gpu(self, first: torch.Tensor, arrays: list[Array]) -> Recurrent:
        """Build a new layer on every call: on a GPU, that costs less than awaiting a comparison."""
        device = device_of(first)
        template = self._gpu_templates.get(device)
        if template is None or template.dtype != self.template.dtype:
            template = self._gpu_templates[device] = dataclasses.replace(
                self.template, device=device
            )
        return template._twin(dict(zip(template._shapes(), arrays, strict=True)))

    def _copy(self, arrays: list[Array]) -> _Snapshot:
        size = sum([array.nbytes for array in arrays])
        try:
            memory = self._free_memory.pop()
        except IndexError:
            memory = bytearray()
        if len(memory) != size:
            memory = bytearray(size)
        flat = np.frombuffer(memory, self.template.dtype)
        # Faulting in fresh pages costs more than the copy, so the memory is reused once no layer or
        # `backward` refers to it.
        weakref.finalize(flat, self._free_memory.append, memory)
        copies, start = {}, 0
        for name, array in zip(self.template._shapes(), arrays, strict=True):
            copies[name] = flat[start : start + array.size].reshape(array.shape)
            copies[name][...] = array
            start += array.size
        return _Snapshot(self.template._twin(copies), memory)
