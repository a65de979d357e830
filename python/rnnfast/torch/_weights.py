"""Keeps a native layer in step with a module's tensors, and draws their first values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from rnnfast._checks import Array, require_shape
from rnnfast.layers._cells import CELLS
from rnnfast.layers._recurrent import Recurrent
from rnnfast.torch._tensors import as_array, numpy_dtype, require_tensor


class _Snapshot(NamedTuple):
    layer: Recurrent
    buffers: list[bytearray]  # the memory of its weights


class Mirror:
    """A layer's options, and a snapshot of the weights that it last ran with.

    Nothing tells of a write through `.data` or a NumPy view, so the bytes are compared. That is
    quicker than packing them again, and calls between two updates share one packed copy.
    """

    def __init__(self, cell: str, options: dict[str, Any]) -> None:
        self.blank = CELLS[cell](**options)  # its own weights are never drawn
        self._snapshot: _Snapshot | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Mirror, (self.blank._cell, self.blank._config())

    def forget(self) -> None:
        self._snapshot = None

    def layer(self, tensors: Sequence[torch.Tensor], frozen: bool = False) -> Recurrent:
        """A layer with the tensors' values; if `frozen`, with any that it has already."""
        snapshot = self._snapshot  # read once: another thread may replace it
        if frozen and snapshot is not None:
            return snapshot.layer
        blank = self.blank_for(tensors[0])
        shapes = blank._shapes()
        views = [
            _bytes_of(name, tensor, shape, tensors[0].dtype)
            for (name, shape), tensor in zip(shapes.items(), tensors, strict=True)
        ]
        # A bytearray compares with memcmp: several times as fast as torch.equal, and NaN is equal.
        if snapshot is None or snapshot.buffers != views:
            buffers = [bytearray(view) for view in views]
            arrays = {
                name: np.frombuffer(buffer, blank.dtype).reshape(shape)
                for (name, shape), buffer in zip(shapes.items(), buffers, strict=True)
            }
            snapshot = self._snapshot = _Snapshot(blank._twin(arrays), buffers)
        return snapshot.layer

    def blank_for(self, first: torch.Tensor) -> Recurrent:
        """The options, with the dtype of the module's first weight."""
        blank = self.blank
        name = next(iter(blank._shapes()))
        dtype = numpy_dtype(name, require_tensor(name, first).dtype)
        if dtype != blank.dtype:
            blank = self.blank = type(blank)(**blank._config() | {"dtype": dtype})
        return blank


def _bytes_of(name: str, value: Any, shape: tuple[int, ...], dtype: torch.dtype) -> memoryview:
    tensor = require_tensor(name, value)
    if tensor.dtype is not dtype:
        raise ValueError(f"{name} has dtype {tensor.dtype}, but the first weight has {dtype}")
    return np.ascontiguousarray(require_shape(name, as_array(tensor), shape)).data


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
