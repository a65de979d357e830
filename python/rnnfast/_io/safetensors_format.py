"""Reads and writes the safetensors container, straight between the file and the arrays.

The file is the size of a JSON table, the table, and the tensors' bytes. The safetensors package
maps or copies the whole file, and aborts the process when memory is short, so it is not used here.

Saving and loading thus need only a few megabytes beyond the weights, and an int8 model's integers.
A vocabulary also passes through its text, and a sequence estimator copies its weights as it loads.
"""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from rnnfast._base.types import Array

_MAX_TABLE_BYTES = 100_000_000  # as the format prescribes
_PIECE_BYTES = 2**22
_METADATA = "__metadata__"
_DTYPES = {
    "BOOL": np.dtype("?"),
    "C64": np.dtype("<c8"),
    **{f"F{8 * size}": np.dtype(f"<f{size}") for size in (2, 4, 8)},
    **{f"{k.upper()}{8 * size}": np.dtype(f"<{k}{size}") for k in "iu" for size in (1, 2, 4, 8)},
}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}


class NotSafetensorsError(ValueError):
    """The file's table cannot be read, or does not match the file's size."""


class Entry(NamedTuple):
    """Where a tensor lies in its file."""

    code: str
    shape: tuple[int, ...]
    start: int
    end: int


def code_of(dtype: np.dtype[Any]) -> str:
    """Return the format's name for a dtype, such as F32."""
    if (code := _CODES.get(dtype.newbyteorder("<"))) is None:
        raise TypeError(f"a file cannot hold an array of {dtype}")
    return code


def pieces_of(array: Array) -> Iterator[Array]:
    """Yield the bytes that a file holds for the array, copying at most a few megabytes at once."""
    dtype = _DTYPES[code_of(array.dtype)]
    flat = array.reshape(-1) if array.flags.c_contiguous else array.flat
    step = _PIECE_BYTES // dtype.itemsize
    for start in range(0, array.size, step):
        yield np.ascontiguousarray(flat[start : start + step], dtype).view(np.uint8)


def write(file: BinaryIO, metadata: Mapping[str, str], tensors: Mapping[str, Array]) -> None:
    # With the widest dtypes first, every tensor is aligned for a reader that maps the file.
    names = sorted(tensors, key=lambda name: (-tensors[name].itemsize, name))
    table: dict[str, object] = {_METADATA: dict(metadata)}
    start = 0
    for name in names:
        array = tensors[name]
        offsets = [start, start := start + array.nbytes]
        table[name] = {"dtype": code_of(array.dtype), "shape": array.shape, "data_offsets": offsets}
    text = json.dumps(table, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    file.write(len(text).to_bytes(8, "little") + text)
    for name in names:
        for piece in pieces_of(tensors[name]):
            file.write(piece.data)


def read_table(file: BinaryIO) -> tuple[dict[str, str], dict[str, Entry]]:
    """Return the metadata and the tensors' entries, which must fill the file exactly."""
    size, length = os.fstat(file.fileno()).st_size, int.from_bytes(file.read(8), "little")
    if length > min(size - 8, _MAX_TABLE_BYTES):
        raise NotSafetensorsError("its first bytes are not the size of a table")
    try:
        table = json.loads(file.read(length).decode())
        metadata = dict(table.pop(_METADATA, None) or {})
        entries = {name: _entry(fields, 8 + length) for name, fields in table.items()}
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise NotSafetensorsError(f"its table is invalid: {error}") from error
    spans = sorted((entry.start, entry.end) for entry in entries.values())
    if [8 + length, *(end for _, end in spans)] != [*(start for start, _ in spans), size]:
        raise NotSafetensorsError("its size is not that of its tensors")
    return metadata, entries


def _entry(fields: dict[str, Any], origin: int) -> Entry:
    code, shape, (start, end) = fields["dtype"], tuple(fields["shape"]), fields["data_offsets"]
    numbers = (*shape, start, end)
    if len(shape) > 32 or not all(type(n) is int and 0 <= n < 2**63 for n in numbers):
        raise ValueError("a shape or offset is not a count")
    # Other programs' files have more dtypes, and are refused later, for their lack of a header.
    if code in _DTYPES and math.prod(shape) * _DTYPES[code].itemsize != end - start:
        raise ValueError("a tensor's shape does not match its size")
    return Entry(code, shape, origin + start, origin + end)


def read_array(file: BinaryIO, entry: Entry) -> Array:
    if entry.code not in _DTYPES:
        raise NotSafetensorsError(f"NumPy has no dtype {entry.code}")
    array = np.empty(entry.shape, _DTYPES[entry.code])
    file.seek(entry.start)
    if file.readinto(array.reshape(-1).view(np.uint8).data) != array.nbytes:  # type: ignore[attr-defined]
        raise NotSafetensorsError("it became shorter while it was read")
    return array
