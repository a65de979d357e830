"""A stack's weights on a GPU. It stands in for the CPU extension's, with the same calls."""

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
    """Applies the function to an array, to a list of them, or to none."""
    if isinstance(value, list):
        return [function(item) for item in value]
    return None if value is None else function(value)


def _join(library: Library, arrays: list[Any]) -> Any:
    return library.module.concatenate([array.reshape(-1) for array in arrays])


class GpuWeights:
    def __init__(self, stack: Any, device: str, arrays: list[Any]) -> None:
        """NumPy's arrays go to a GPU at their first use there. A GPU's own are copied now."""
        self._stack, self._device = stack, device
        self._shapes = [tuple(array.shape) for array in arrays]
        self._joined: dict[int, Any] = {}  # by GPU
        if gpu_library_name(arrays[0]):
            library = library_for("the weights", arrays[0], device)
            self._joined[library.device] = _join(library, arrays)
        else:
            self._arrays = arrays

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
    ) -> tuple[Any, Any, list[Any], Any]:
        load_blas()
        library = library_for("x", x, self._device)
        staged = library.stage(x), _each(library.stage, states)
        *results, tape = self._stack.forward(
            library,
            self._on(library.device),
            *staged,
            lengths,
            resets,
            cells,
            record,
            seed,
            first_step,
        )
        y, all_cells, final = (_each(library.unstage, result) for result in results)
        return y, all_cells, final, tape and _Recording(tape, library, self._shapes)

    def _on(self, device: int) -> Any:
        if device not in self._joined:
            library = Library(device)
            self._joined[device] = library.stage(_join(library, self._arrays), any_stream=True)
        return self._joined[device]


class _Recording:
    def __init__(self, tape: Any, library: Library, shapes: list[tuple[int, ...]]) -> None:
        self._tape, self._library, self._shapes = tape, library, shapes

    def backward(self, dy: Any, dcells: Any, dstates: Any) -> tuple[Any, list[Any], list[Any]]:
        device, first = self._library.device, self._library.stream
        library = library_for("dy", dy, f"cuda:{device}")
        # The tape was written on the first stream, and will be freed in that stream's order.
        if library.stream != first:
            extension().order_streams(device, first, library.stream)
        results = self._tape.backward(
            library, *(_each(library.stage, d) for d in (dy, dcells, dstates))
        )
        if library.stream != first:
            extension().order_streams(device, library.stream, first)

        dx, dinitial, joined = (_each(library.unstage, result) for result in results)
        dparams, start = [], 0
        for shape in self._shapes:
            dparams.append(joined[start : (start := start + math.prod(shape))].reshape(shape))
        return dx, dinitial, dparams


def drop(matrix: Any, rate: float, seed: int, stream: int) -> Any:
    """As the CPU extension's, for a matrix in GPU memory."""
    library = library_for("the weights", matrix, "cuda")
    dense = library.reals("the weights", matrix, np.dtype("float32"))
    return extension().drop(library, dense, rate, seed, stream)
