"""Compares an audio file's bytes with what its header states.

Decoders trust the header. They stop at the stated size or at the end of the first of several joined
files, and take a file that is cut short for a whole one, all without an error.
"""

from __future__ import annotations

import enum
import re
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

_SCAN_BYTES = 2**17
_MAX_MARKER_BYTES = 64
# Each of these begins a file, so a later match begins another that was joined to it.
_STARTS = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        rb"OggS\x00\x02.{20}\x01.(?:\x01vorbis|OpusHead|\x7fFLAC)",
        rb"fLaC[\x00\x80]\x00\x00\x22",
        rb"RIFF.{4}WAVE(?:fmt |JUNK|bext|LIST)",
        rb"\x00\x00\x00[\x10-\x40]ftyp[ -~]{4}",
        rb"\x1a\x45\xdf\xa3.{1,8}\x42\x86\x81\x01",
    )
]
_ID3_TAG = re.compile(rb"ID3[\x02-\x04]\x00.[\x00-\x7f]{4}[A-Z0-9\x00]{3}", re.DOTALL)
_APE_TAG = re.compile(rb"APETAGEX(?:\xd0\x07|\xe8\x03)\x00\x00")
_MPEG_START = re.compile(rb"ID3|\xff[\xe0-\xff]")
_APPENDED_TAGS = (b"TAG", b"ID3", b"APETAGEX", b"LIST")
_ID3V1_BYTES = 128
_MAX_TRAILER_BYTES = 1024
_MAX_CHUNKS = 1000
_MAX_OVERSTATEMENT = 4096  # Some recorders count the header among the samples' bytes.


class Extent(enum.Enum):
    """How the samples in a file compare with the size in its header."""

    AS_STATED = enum.auto()
    FEWER = enum.auto()
    MORE = enum.auto()


class _Chunks(NamedTuple):
    """The layout of a container whose chunks are each an id, a size and a body."""

    first: int
    head: str  # the id and the size, for `struct`
    samples_id: bytes
    alignment: int = 2
    size_counts_head: bool = False


_LAYOUTS = {
    b"RIFF": _Chunks(12, "<4sI", b"data"),
    b"RIFX": _Chunks(12, ">4sI", b"data"),
    b"RF64": _Chunks(12, "<4sI", b"data"),
    b"FORM": _Chunks(12, ">4sI", b"SSND"),
    b"riff": _Chunks(40, "<4s12xQ", b"data", alignment=8, size_counts_head=True),
    b"caff": _Chunks(8, ">4sQ", b"data", alignment=1),
}


def _read(file: BinaryIO, offset: int, count: int) -> bytes:
    file.seek(offset)
    return file.read(count)


def _offsets_of(marker: re.Pattern[bytes], file: BinaryIO, size: int) -> list[int]:
    return [
        start + match.start()
        for start in range(0, size, _SCAN_BYTES)
        for match in marker.finditer(_read(file, start, _SCAN_BYTES + _MAX_MARKER_BYTES))
        if match.start() < _SCAN_BYTES
    ]


def joined_files(file: BinaryIO, size: int) -> list[range]:
    """Return the bytes of each of the files that were joined end to end. Usually there is one."""
    head = _read(file, 0, _MAX_MARKER_BYTES)
    if _MPEG_START.match(head):
        return _between_tags(file, size) or [range(size)]
    marker = next((marker for marker in _STARTS if marker.match(head)), None)
    starts = _offsets_of(marker, file, size) if marker else [0]
    return list(map(range, starts, [*starts[1:], size]))


def _tags_in(file: BinaryIO, size: int) -> Iterator[tuple[int, int]]:
    """Yield the start and the end of each ID3v2 and APE tag."""
    for start in _offsets_of(_ID3_TAG, file, size):
        digits = reversed(_read(file, start + 6, 4))  # seven bits in each
        yield start, start + 10 + sum(digit << 7 * place for place, digit in enumerate(digits))
    for start in _offsets_of(_APE_TAG, file, size):
        # The same 32 bytes may begin a tag and end it, and its length counts only the second.
        length, flags = struct.unpack("<12xI4xI", _read(file, start, 24).ljust(24))
        is_header = flags >> 29 & 1
        yield (start, start + 32 + length) if is_header else (start + 32 - length, start + 32)


def _between_tags(file: BinaryIO, size: int) -> list[range]:
    """Cut an MP3 at its tags, whose pictures a decoder would mistake for frames."""
    parts, start = [], 0
    for tag_start, tag_end in [*sorted(_tags_in(file, size)), (size, size)]:
        start += _ID3V1_BYTES if _read(file, start, 3) == b"TAG" else 0
        parts.append(range(start, tag_start))
        start = max(start, tag_end)
    # Every frame begins with this byte, and the padding between two tags has none.
    return [part for part in parts if b"\xff" in _read(file, part.start, min(len(part), 2**16))]


def extent_of(file: BinaryIO, size: int) -> Extent:
    """Compare one file of `size` bytes with its header, if that states a size."""
    head = _read(file, 0, 1024).ljust(64, b"\0")
    if _MPEG_START.match(head):
        return Extent.FEWER if size < 0.99 * xing_counts(head)[1] else Extent.AS_STATED
    layout = _LAYOUTS.get(head[:4])
    samples = _samples_chunk(file, head, layout) if layout else _samples_after_header(head)
    if samples is None:
        return Extent.AS_STATED
    start, stated = samples
    riff_size = struct.unpack_from("<I", head, 4)[0] if head[:4] == b"RIFF" else None
    if (missing := start + stated - size) >= 0:
        # A program that wrote to a pipe leaves about the largest size that the field can hold.
        is_unknown = (head[:4] != b"RF64" and 0x7F000000 <= stated < 2**32) or stated >= 2**62
        is_overstated = missing <= min(start, _MAX_OVERSTATEMENT) or riff_size in (size, size - 8)
        return Extent.AS_STATED if is_unknown or is_overstated else Extent.FEWER
    # A short remainder is a program's signature, unless a WAV's own size counts it in.
    is_counted = riff_size is not None and riff_size + 8 >= size
    is_trailer = stated > 0 and -missing <= _MAX_TRAILER_BYTES and not is_counted
    pieces = (
        _read(file, offset, _SCAN_BYTES) for offset in range(size + missing, size, _SCAN_BYTES)
    )
    if is_trailer or (stated > 0 and not any(piece.strip(b"\0") for piece in pieces)):
        return Extent.AS_STATED
    # Not every writer pads a chunk to the alignment.
    ends = {start + stated, start + stated + -stated % (layout.alignment if layout else 1)}
    is_whole = any(_is_metadata(_read(file, end, 24), size - end, layout) for end in ends)
    return Extent.AS_STATED if is_whole else Extent.MORE


def xing_counts(head: bytes) -> tuple[int, int]:
    """Return the frames and the bytes that an MP3's length frame states, or zeros."""
    found = re.search(rb"(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f](.{4})(.{4})", head[:64], re.DOTALL)
    return (int.from_bytes(found[1]), int.from_bytes(found[2])) if found else (0, 0)


def _samples_chunk(file: BinaryIO, head: bytes, layout: _Chunks) -> tuple[int, int] | None:
    """Return the offset and the stated size of the samples."""
    offset, head_size = layout.first, struct.calcsize(layout.head)
    for _ in range(_MAX_CHUNKS):
        if not 0 <= offset < 2**62 or len(chunk := _read(file, offset, head_size)) < head_size:
            break
        name, size = struct.unpack(layout.head, chunk)
        size -= head_size if layout.size_counts_head else 0
        offset += head_size
        if name == layout.samples_id:
            # RF64 keeps the true size in its first chunk.
            return offset, struct.unpack_from("<Q", head, 28)[0] if head[12:16] == b"ds64" else size
        offset += size + -size % layout.alignment
    return None


def _samples_after_header(head: bytes) -> tuple[int, int] | None:
    """Do the same for AU and uncompressed NIST files, which have no chunks."""
    if head[:4] in (b".snd", b"dns."):
        start, size = struct.unpack_from(">II" if head[:4] == b".snd" else "<II", head, 4)
        return start, size
    header = re.match(rb"NIST_1A\n *(\d{1,9})\n", head)
    fields = dict(re.findall(rb"^(\w+) -(?:i|s1) (\d{1,18})$", head, re.MULTILINE))
    if header and b"embedded-" not in head and {b"sample_count", b"sample_n_bytes"} <= {*fields}:
        frame_bytes = int(fields[b"sample_n_bytes"]) * int(fields.get(b"channel_count", 1))
        return int(header[1]), int(fields[b"sample_count"]) * frame_bytes
    return None


def _is_metadata(following: bytes, remaining: int, layout: _Chunks | None) -> bool:
    """Whether the `remaining` bytes after the stated samples are padding, a tag or a chunk."""
    if remaining < 24 or following.startswith(_APPENDED_TAGS):
        return True
    if layout is None:
        return False
    name, size = struct.unpack_from(layout.head, following)
    return bool(re.fullmatch(rb"[ -~]{4}", name)) and size <= remaining
