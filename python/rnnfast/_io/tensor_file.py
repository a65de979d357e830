"""Reads and writes rnnfast's files: a JSON header and named tensors, each with a checksum.

A file is in the safetensors format, with two keys in its metadata. models.py lists the contents.

`rnnfast` holds the header, a JSON object with at least `version` and `kind`. A header of over 4 KB,
as with a vocabulary, is stored as UTF-8 in the uint8 tensor `rnnfast.header`, and only those two
keys stay in the metadata.

`crc32` holds a JSON object. Its `header` is the CRC-32 of the `rnnfast` text. Its `tensors` has,
for each tensor, the CRC-32 of its dtype and shape, as in `F32[3, 4]`, followed by its bytes. A file
without this key is not checked. A file that is cut short or disagrees with its header is refused
before any weights are allocated, and a tensor's checksum is checked as it is read.

Version 1 had no checksums, and always kept its header in the metadata. Every release must open all
earlier versions, so tests/files/saved keeps a file of each kind and version, with its outputs.
"""

from __future__ import annotations

import contextlib
import json
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from rnnfast._base.types import Array, PathLike
from rnnfast._io import safetensors_format
from rnnfast._io.atomic import replacing
from rnnfast._io.safetensors_format import NotSafetensorsError, code_of, pieces_of

FORMAT_VERSION = 2
_HEADER_KEY = "rnnfast"
_CHECKSUMS_KEY = "crc32"
# safetensors limits its table to 100 MB, so a header with a vocabulary goes in a tensor.
_HEADER_TENSOR = "rnnfast.header"
_MAX_INLINE_HEADER_BYTES = 2**12


class FileFormatError(ValueError):
    """A file is damaged or of the wrong kind. The message includes its path."""


def _checksum(array: Array) -> int:
    """Return the CRC-32 of the array's dtype, shape and bytes."""
    checksum = zlib.crc32(f"{code_of(array.dtype)}{list(array.shape)}".encode())
    for piece in pieces_of(array):
        checksum = zlib.crc32(piece.data, checksum)
    return checksum


def write_tensors(path: PathLike, header: dict[str, Any], tensors: Mapping[str, Array]) -> None:
    """Write the file atomically, with the format's version added to its header."""
    header = {"version": FORMAT_VERSION, **header}
    encoded = json.dumps(header, ensure_ascii=False).encode("utf-8", "surrogatepass")
    if len(encoded) > _MAX_INLINE_HEADER_BYTES:
        tensors = {**tensors, _HEADER_TENSOR: np.frombuffer(encoded, np.uint8)}
        header = {"version": FORMAT_VERSION, "kind": header["kind"]}
    text = json.dumps(header)
    checksums = {
        "header": zlib.crc32(text.encode()),
        "tensors": {name: _checksum(tensors[name]) for name in sorted(tensors)},
    }
    metadata = {_HEADER_KEY: text, _CHECKSUMS_KEY: json.dumps(checksums)}
    with replacing(path) as partial, partial.open("wb") as file:
        safetensors_format.write(file, metadata, tensors)


class TensorFile:
    """An open file. `entries` has each tensor's dtype and shape, and `read` checks its bytes."""

    def __init__(self, path: PathLike, file: BinaryIO) -> None:
        self._file = file
        metadata, self.entries = safetensors_format.read_table(file)
        if _HEADER_KEY not in metadata:
            raise FileFormatError(
                f"{path} was not saved by rnnfast: read bare weights with the safetensors package"
            )
        self.header: dict[str, Any] = json.loads(metadata[_HEADER_KEY])
        if self.header["version"] > FORMAT_VERSION:
            raise FileFormatError(
                f"{path} has format version {self.header['version']}, but this rnnfast reads up "
                f"to {FORMAT_VERSION}: upgrade rnnfast"
            )
        # Version 1 has no checksums, and nor has a file that another program has edited.
        self._checksums: dict[str, int] | None = None
        if _CHECKSUMS_KEY in metadata:
            checksums = json.loads(metadata[_CHECKSUMS_KEY])
            self._checksums = dict(checksums["tensors"])
            if checksums["header"] != zlib.crc32(metadata[_HEADER_KEY].encode()):
                raise ValueError("its header does not match its checksum")
            if self._checksums.keys() != self.entries.keys():
                raise ValueError("its tensors are not those that have checksums")
        if _HEADER_TENSOR in self.entries:
            text = str(self.read(_HEADER_TENSOR).data, "utf-8", "surrogatepass")
            self.header = json.loads(text)
            del self.entries[_HEADER_TENSOR]

    def read(self, name: str) -> Array:
        array = safetensors_format.read_array(self._file, self.entries[name])
        if self._checksums is not None and _checksum(array) != self._checksums[name]:
            raise ValueError(f"{name} does not match its checksum")
        return array


@contextlib.contextmanager
def open_tensors(path: PathLike) -> Iterator[tuple[dict[str, Any], TensorFile]]:
    """Yield the header and the open file. Any fault found in them is reported with the path."""
    with Path(path).open("rb") as stream:
        try:
            file = TensorFile(path, stream)
            yield file.header, file
        except NotSafetensorsError as error:
            raise FileFormatError(
                f"{path} is cut short, damaged or not a safetensors file ({error})"
            ) from error
        except FileFormatError:
            raise
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
            fault = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise FileFormatError(f"{path} is damaged: {fault}") from error
