"""Runs a layer's weights on a GPU, behind the interface of the CPU extension's bound weights."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rnnfast._base.host import gpu_library_name
from rnnfast._base.types import Array
from rnnfast._gpu.extension import extension, load_blas
from rnnfast._gpu.libraries import Library, library_for


def _each(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply the function to an array or to each array of a list. None stays None."""
    if isinstance(value, list):
        return [function(item) for item in value]
    return None if value is None else function(value)


def _concatenate(library: Library, arrays: list[Any]) -> Any:
    return library.module.concatenate([array.reshape(-1) for array in arrays])


class GpuWeights:
    """One set of weights, concatenated into one buffer on each GPU that uses them.

    NumPy arrays are uploaded to a GPU at their first use there. GPU arrays are copied at once.
    """

    def __init__(self, stack: Any, device: str, arrays: list[Any]) -> None:
        self._stack, self._device = stack, device
        self._shapes = [tuple(array.shape) for array in arrays]
        self._buffers: dict[int, Any] = {}  # The key is the GPU's number.
        if arrays and gpu_library_name(arrays[0]):
            library = library_for("the weights", arrays[0], device)
            self._buffers[library.device] = _concatenate(library, arrays)
        else:
            self._arrays = arrays or [np.zeros(0, np.float32)]  # A step may have no weights.

    def forward(
        self,
        x: Any,
        states: list[Any] | None,
        lengths: Array | None,
        resets: Array | None,
        cells: bool,
        record: bool,
        seed: int | None,
        first_step: int = 0,
        wanted: list[bool] | None = None,
    ) -> tuple[Any, Any, list[Any], Any]:
        load_blas()
        library = library_for("x", x, self._device)
        staged = library.stage(x), _each(library.stage, states)
        *results, tape = self._stack.forward(
            library,
            self._buffer_on(library.device),
            *staged,
            lengths,
            resets,
            cells,
            record,
            seed,
            first_step,
            wanted,
        )
        y, all_cells, final = (_each(library.unstage, result) for result in results)
        recording = None if tape is None else _Recording(tape, library, self._shapes)
        return y, all_cells, final, recording

    def _buffer_on(self, device: int) -> Any:
        if device not in self._buffers:
            library = Library(device)
            self._buffers[device] = library.stage(
                _concatenate(library, self._arrays), any_stream=True
            )
        return self._buffers[device]


class _Recording:
    """The activations that a forward pass kept, and the backward pass that reads them."""

    def __init__(self, tape: Any, library: Library, shapes: list[tuple[int, ...]]) -> None:
        self._tape, self._library, self._shapes = tape, library, shapes

    def backward(self, dy: Any, dcells: Any, dstates: Any) -> tuple[Any, list[Any], list[Any]]:
        device, forward_stream = self._library.device, self._library.stream
        library = library_for("dy", dy, f"cuda:{device}")
        # The forward pass's stream wrote the tape and will free it. So another stream must wait for
        # that one before reading the tape, and be waited for afterwards.
        if library.stream != forward_stream:
            extension().order_streams(device, forward_stream, library.stream)
        results = self._tape.backward(
            library, *(_each(library.stage, d) for d in (dy, dcells, dstates))
        )
        if library.stream != forward_stream:
            extension().order_streams(device, library.stream, forward_stream)

        dx, dinitial, joined = (_each(library.unstage, result) for result in results)
        dparams, start = [], 0
        for shape in self._shapes:
            end = start + math.prod(shape)
            dparams.append(joined[start:end].reshape(shape))
            start = end
        return dx, dinitial, dparams


def drop(matrix: Any, rate: float, seed: int, stream: int) -> Any:
    """Apply the dropout mask of `_core.drop` to a matrix in GPU memory."""
    library = library_for("the weights", matrix, "cuda")
    dense = library.reals("the weights", matrix, np.dtype("float32"))
    return extension().drop(library, dense, rate, seed, stream)
