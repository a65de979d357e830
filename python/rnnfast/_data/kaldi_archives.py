"""Reads Kaldi's matrices and frame alignments, from plain files only."""

from __future__ import annotations

import array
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

import numpy as np

from rnnfast._base.extras import require
from rnnfast._base.types import Array, PathLike
from rnnfast._io.tensor_file import FileFormatError

_LOCATION = re.compile(r"(.*?)(?::([0-9]+))?(?:\[([0-9:,]*)\])?", re.DOTALL)
_SPECIFIER = re.compile(r"(\w{1,3},)*(ark|scp)(,\w{1,3})*:")
# Each binary format's token gives its header's layout, and the bytes per value and per column.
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
    """Split "feats.ark:123[10:19]" into the file, the byte offset and the range, if any."""
    match = _LOCATION.fullmatch(os.fspath(location))
    assert match is not None
    return match[1], int(match[2] or 0), match[3]


def require_plain(location: PathLike) -> None:
    """Refuse a location that Kaldi would run as a command or block on. It need not exist."""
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
def _errors_prefixed(location: PathLike) -> Iterator[None]:
    """Prefix any error in reading with the location."""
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
    """Read a text, binary or compressed matrix as float32. Any damage raises a ValueError."""
    kaldi_native_io = require("kaldi_native_io", "speech")
    require_plain(stored.location)
    name, offset, ranges = _split(stored.location)
    with _errors_prefixed(stored.location):
        with Path(name).open("rb") as file:
            available = _seek(file, offset)
            _check_header(file.read(64), available)
        native_name = _native_name(Path(name).absolute())
        try:
            # The offset at the end stops kaldi_native_io from taking the name for a pipe or stdin.
            matrix = kaldi_native_io.FloatMatrix.read(b"%b:%d" % (native_name, offset)).numpy()
        except (RuntimeError, UnicodeError) as error:
            raise ValueError("the matrix is damaged or cut short") from error
        return np.array(matrix if ranges is None else _submatrix(matrix, ranges), order="C")


def _native_name(path: Path) -> bytes:
    """Spell a path as C's `fopen` reads it, which on Windows is in the system's code page."""
    try:
        return os.fsencode(path) if os.name == "posix" else str(path).encode("mbcs")
    except UnicodeEncodeError:
        raise ValueError(
            f"Kaldi's reader cannot open {path}, as the system's code page lacks some of its "
            "characters: move the archive, or turn on UTF-8 in Windows's regional settings"
        ) from None


def _check_header(head: bytes, available: int) -> None:
    """Refuse sizes that the file cannot hold, which kaldi_native_io would try to allocate."""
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


def _submatrix(matrix: Array, ranges: str) -> Array:
    """Apply a Kaldi range, which includes its ends. Rows may overrun by 3, as times are rounded."""
    if not re.fullmatch(r"(\d+:\d+|:)(,(\d+:\d+|:))?", ranges):
        raise ValueError("the range must be [first:last] or [first:last,first:last]")
    slices = []
    for text, size, slack in zip(ranges.split(","), matrix.shape, (3, 0), strict=False):
        first, last = (0, size - 1) if text == ":" else map(int, text.split(":"))
        if first >= size or not first <= last < size + slack:
            raise ValueError(f"the range does not fit a matrix of shape {matrix.shape}")
        slices.append(slice(first, last + 1))
    return matrix[tuple(slices)]


def read_alignments(path: PathLike) -> dict[str, Array]:
    """Read each utterance's int32 labels from a text, binary or gzipped archive, or an .scp.

    kaldi_native_io is not used, because it unzips only through a shell, runs the pipes that an .scp
    lists, and allocates whatever length a vector claims.
    """
    require_plain(path)
    alignments: dict[str, Array] = {}
    with _errors_prefixed(path), Path(path).open("rb") as file:
        if Path(path).suffix == ".scp":
            entries = _scp_entries(file, Path(path).parent)
        else:
            entries = _archive_entries(file)
        for key, labels in entries:
            if key in alignments:
                raise ValueError(f"utterance {key} appears twice")
            alignments[key] = labels
        if not alignments:
            raise ValueError("there are no alignments in it")
    return alignments


def _scp_entries(scp: BufferedReader, folder: Path) -> Iterator[tuple[str, Array]]:
    for number, line in enumerate(scp.read().decode("utf-8-sig").splitlines(), 1):
        if not (fields := line.strip().split(maxsplit=1)):
            continue
        with _errors_prefixed(f"line {number}"):
            if len(fields) < 2:
                raise ValueError("an utterance and a location are needed")
            key, location = fields
            require_plain(location)
            # Kaldi's paths are relative to the working directory, but a folder is often moved.
            if not Path(_split(location)[0]).exists() and (folder / _split(location)[0]).is_file():
                location = os.fspath(folder / location)
            name, offset, ranges = _split(location)
            with _errors_prefixed(location), Path(name).open("rb") as file:
                if ranges is not None:
                    raise ValueError("only a matrix can have a range")
                _seek(file, offset)
                labels = _read_labels(file)
        yield key, labels


def _archive_entries(raw: BufferedReader) -> Iterator[tuple[str, Array]]:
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
        with _errors_prefixed(f"utterance {key[:80]!r}"):
            if not byte:
                raise ValueError("the file is cut short")
            labels = np.empty(0, np.int32) if byte == b"\n" else _read_labels(file)
        yield key, labels


def _read_labels(file: BufferedReader | gzip.GzipFile) -> Array:
    if file.peek(1)[:1] != _BINARY[:1]:
        line = file.readline().strip(b"[] \t\r\n")
        if b"\r" in line:
            raise ValueError("lines end in CR alone: save the file with LF line ends")
        try:
            # NumPy 1.26 would wrap a label that is too large, but `array` refuses it.
            return np.array(array.array("i", map(int, line.split())), "i4")
        except (ValueError, OverflowError) as error:
            raise ValueError("the labels are not all 32-bit integers") from error
    if file.read(2) != _BINARY or (count := int(_read_integers(file, 1)[0])) < 0:
        raise ValueError("the labels are damaged")
    # Reading in blocks makes a damaged count reach the end of the file before it fills memory.
    blocks = [_read_integers(file, min(2**16, count - done)) for done in range(0, count, 2**16)]
    return np.concatenate([np.empty(0, np.int32), *blocks])


def _read_integers(file: BufferedReader | gzip.GzipFile, count: int) -> Array:
    data = file.read(count * _INTEGER.itemsize)
    if len(data) < count * _INTEGER.itemsize:
        raise ValueError("the file is cut short")
    records = np.frombuffer(data, _INTEGER)
    if (records["size"] != 4).any():
        raise ValueError("the labels are not all 32-bit integers")
    return records["value"]
