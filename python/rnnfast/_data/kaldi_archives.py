"""Reads Kaldi's matrices and frame alignments, from plain files only."""

from __future__ import annotations

import contextlib
import gzip
import os
import re
import struct
import zlib
from collections.abc import Iterator
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple

import kaldi_native_io
import numpy as np

from rnnfast._base.types import Array, PathLike
from rnnfast._io.tensor_file import FileFormatError

_LOCATION = re.compile(r"(.*?)(?::([0-9]+))?(?:\[([0-9:,]*)\])?", re.DOTALL)
_SPECIFIER = re.compile(r"(\w{1,3},)*(ark|scp)(,\w{1,3})*:")
# Token: the header's layout, then the bytes for each value and for each column.
_MATRIX_FORMATS = {
    b"FM": ("<xixi", 4, 0),
    b"DM": ("<xixi", 8, 0),
    b"CM": ("<8xii", 1, 8),
    b"CM2": ("<8xii", 2, 0),
    b"CM3": ("<8xii", 1, 0),
}
_BINARY = b"\0B"
_INTEGER = np.dtype([("size", "u1"), ("value", "<i4")])
_MAX_KEY_BYTES = 4096


class StoredMatrix(NamedTuple):
    """An entry of an .scp file: "feats.ark:123", or "feats.ark:123[10:19]" for rows 10 to 19."""

    location: str

    @property
    def path(self) -> Path:
        return Path(_split(self.location)[0])


def _split(location: PathLike) -> tuple[str, int, str | None]:
    """The file, the offset in it and the range."""
    match = _LOCATION.fullmatch(os.fspath(location))
    assert match is not None
    return match[1], int(match[2] or 0), match[3]


def require_plain(location: PathLike) -> None:
    """Refuse what Kaldi would run, or wait on. A missing file is left for its reader to report."""
    text = os.fspath(location)
    name = _split(text)[0]
    if "|" in text:
        raise ValueError(f"{text!r} is a shell pipe, which is never run: save its output to a file")
    if name.strip() in ("", "-") or "\0" in name or "\n" in name or _SPECIFIER.match(name):
        raise ValueError(f"{text!r} is not the name of a plain file")
    with contextlib.suppress(OSError):
        if Path(name).exists() and not Path(name).is_file():
            raise ValueError(
                f"{text} is {'a folder' if Path(name).is_dir() else 'not a plain file'}"
            )


@contextlib.contextmanager
def _naming(location: PathLike) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, EOFError, zlib.error) as error:
        raise FileFormatError(f"{location}: {getattr(error, 'strerror', 0) or error}") from error


def _seek(file: BufferedReader, offset: int) -> int:
    """Go to an offset, and return the number of bytes from there on."""
    size = os.fstat(file.fileno()).st_size
    if offset >= size:
        raise ValueError(
            f"the file is cut short, at {size:,} bytes" if size else "the file is empty"
        )
    return size - file.seek(offset)


def read_matrix(stored: StoredMatrix) -> Array:
    """A text, binary or compressed matrix, as float32. Any fault is a ValueError that names it."""
    require_plain(stored.location)
    name, offset, ranges = _split(stored.location)
    with _naming(stored.location):
        with Path(name).open("rb") as file:
            available = _seek(file, offset)
            _check_header(file.read(64), available)
        try:
            # With an offset at its end, the library can take a name for nothing but a file.
            matrix = kaldi_native_io.FloatMatrix.read(
                b"%b:%d" % (os.fsencode(Path(name).absolute()), offset)
            ).numpy()
        except (RuntimeError, UnicodeError) as error:
            raise ValueError("the matrix is damaged or cut short") from error
        return np.array(matrix if ranges is None else _part(matrix, ranges), order="C")


def _check_header(head: bytes, available: int) -> None:
    """The library allocates whatever a header claims, before it finds that the file is shorter."""
    if head.lstrip().startswith(b"["):
        return
    token, _, sizes = head[2:].partition(b" ")
    if not head.startswith(_BINARY) or token not in _MATRIX_FORMATS:
        raise ValueError("no Kaldi matrix starts here")
    layout, per_value, per_column = _MATRIX_FORMATS[token]
    if len(sizes) < struct.calcsize(layout):
        raise ValueError("the matrix is cut short")
    rows, columns = struct.unpack_from(layout, sizes)
    if rows == columns == 0:
        return
    if min(rows, columns) < 1 or (rows * per_value + per_column) * columns > available:
        raise ValueError(
            f"the matrix is damaged or cut short: it claims {rows:,} by {columns:,} values "
            f"in {available:,} bytes"
        )


def _part(matrix: Array, ranges: str) -> Array:
    """Kaldi's ranges include their ends. Rows may overrun by three, as times are rounded."""
    fault = f"the range does not fit a matrix of shape {matrix.shape}"
    if not re.fullmatch(r"(\d+:\d+|:)(,(\d+:\d+|:))?", ranges):
        raise ValueError("the range must be [first:last] or [first:last,first:last]")
    slices = []
    for text, size, slack in zip(ranges.split(","), matrix.shape, (3, 0), strict=False):
        first, last = (0, size - 1) if text == ":" else map(int, text.split(":"))
        if first >= size or not first <= last < size + slack:
            raise ValueError(fault)
        slices.append(slice(first, last + 1))
    return matrix[tuple(slices)]


def read_alignments(path: PathLike) -> dict[str, Array]:
    """Each utterance's int32 labels, from a text or binary archive, a gzipped one or an .scp.

    The library is no help here: it unzips only through a shell, runs the pipes that an .scp
    lists, and allocates whatever length a vector claims.
    """
    require_plain(path)
    alignments: dict[str, Array] = {}
    with _naming(path), Path(path).open("rb") as file:
        entries = (
            _listed(file, Path(path).parent) if Path(path).suffix == ".scp" else _archived(file)
        )
        for key, labels in entries:
            if key in alignments:
                raise ValueError(f"utterance {key} appears twice")
            alignments[key] = labels
        if not alignments:
            raise ValueError("there are no alignments in it")
    return alignments


def _listed(script: BufferedReader, folder: Path) -> Iterator[tuple[str, Array]]:
    for number, line in enumerate(script.read().decode("utf-8-sig").splitlines(), 1):
        if not (fields := line.strip().split(maxsplit=1)):
            continue
        with _naming(f"line {number}"):
            if len(fields) < 2:
                raise ValueError("an utterance and a location are needed")
            key, location = fields
            require_plain(location)
            # Kaldi starts from the working directory, but a folder is often moved whole.
            if not Path(_split(location)[0]).exists() and (folder / _split(location)[0]).is_file():
                location = os.fspath(folder / location)
            name, offset, ranges = _split(location)
            with _naming(location), Path(name).open("rb") as file:
                if ranges is not None:
                    raise ValueError("only a matrix can have a range")
                _seek(file, offset)
                labels = _labels(file)
        yield key, labels


def _archived(raw: BufferedReader) -> Iterator[tuple[str, Array]]:
    file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
    while True:
        word = b""
        while (byte := file.read(1)) and not (word and byte.isspace()):
            word += byte.strip()
            if byte == b"\0" or len(word) > _MAX_KEY_BYTES:
                raise ValueError("it is damaged, or not an archive of alignments")
        if not word:
            return
        key = word.decode("utf-8-sig", errors="replace")
        with _naming(f"utterance {key[:80]!r}"):
            if not byte:
                raise ValueError("the file is cut short")
            labels = np.empty(0, np.int32) if byte == b"\n" else _labels(file)
        yield key, labels


def _labels(file: BufferedReader | gzip.GzipFile) -> Array:
    if file.peek(1)[:1] != _BINARY[:1]:
        line = file.readline().strip(b"[] \t\r\n")
        if b"\r" in line:
            raise ValueError("lines end in CR alone: save the file with LF line ends")
        try:
            return np.array([int(word) for word in line.split()], "i4")
        except (ValueError, OverflowError) as error:
            raise ValueError("the labels are not all 32-bit integers") from error
    if file.read(2) != _BINARY or (count := int(_integers(file, 1)[0])) < 0:
        raise ValueError("the labels are damaged")
    # In pieces, so that a false count meets the end of the file before it fills memory.
    pieces = [_integers(file, min(2**16, count - done)) for done in range(0, count, 2**16)]
    return np.concatenate([np.empty(0, np.int32), *pieces])


def _integers(file: BufferedReader | gzip.GzipFile, count: int) -> Array:
    data = file.read(count * _INTEGER.itemsize)
    if len(data) < count * _INTEGER.itemsize:
        raise ValueError("the file is cut short")
    records = np.frombuffer(data, _INTEGER)
    if (records["size"] != 4).any():
        raise ValueError("the labels are not all 32-bit integers")
    return records["value"]
