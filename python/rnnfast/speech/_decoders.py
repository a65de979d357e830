"""Decodes an audio file whole, or raises an error that names it.

libsndfile reads uncompressed audio, FLAC and Ogg, and seeks in them exactly. FFmpeg, through PyAV,
reads MP3, whose length libsndfile only estimates, and the formats that libsndfile lacks.
"""

from __future__ import annotations

import contextlib
import functools
import io
import itertools
import math
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import av
import numpy as np
import soundfile

from rnnfast._base.types import Array
from rnnfast.speech._containers import Extent, extent_of, joined_files, xing_counts

BLOCK_SAMPLES = 2**16
_UNKNOWN_LENGTH = 2**63 - 1  # libsndfile's length of a file whose header gives none
# Playlists are left out, because they would make FFmpeg open other files and addresses.
_FFMPEG_FORMATS = "mp3,mov,aac,matroska,ogg,amr,wav"
# Before version 19, which has no such option, PyAV refuses a tag that is not UTF-8.
_LENIENT_TAGS: dict[str, Any] = (
    {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
)
_MAX_MP3_PACKET_BYTES = 1700  # the longest frame, and an ID3v1 tag
_WARM_UP_SECONDS = 0.5  # A lossy decoder needs the frames before the first that is wanted.
_TOLERANCE_SECONDS = 0.25


class AudioError(ValueError):
    """A source that gives no features. The message is one line, with its name and the cause."""


class Decoder(NamedTuple):
    """An open file. `blocks_from(first)` may be called once, and yields (n, channels) floats."""

    sample_rate: int
    length: int | None  # in samples, if the header gives it exactly
    blocks_from: Callable[[int], Iterator[Array]]


class _Window(io.RawIOBase):
    """Some bytes of a file, as a file of their own."""

    def __init__(self, file: BinaryIO, span: range) -> None:
        self._file, self._span, self._position = file, span, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max((0, self._position, len(self._span))[whence] + offset, 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        wanted = self._span[self._position : self._position + len(buffer)]
        self._file.seek(wanted.start)
        data = self._file.read(len(wanted))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


@contextlib.contextmanager
def open_file(name: str, path: Path) -> Iterator[Decoder]:
    with _open_plain(name, path) as file:
        status = os.fstat(file.fileno())
        parts = _parts_of(path.absolute(), status.st_size, status.st_mtime_ns, status.st_ino)
        whole_file = path if parts == [range(status.st_size)] else None
        with _open_part(name, file, parts[0], whole_file) as first:
            if len(parts) == 1:
                yield first
            else:
                blocks = _in_turn(name, file, first, parts[1:])
                yield Decoder(first.sample_rate, None, lambda count: _skipping(count, blocks))


def _open_plain(name: str, path: Path) -> BinaryIO:
    try:
        status = path.stat()
        if stat.S_ISREG(status.st_mode) and status.st_size > 0:
            return path.open("rb")
    except (OSError, ValueError) as error:
        if os.fspath(path).rstrip().endswith("|"):
            raise AudioError(
                f"{name}: a shell pipe is never run: save its output to a file"
            ) from None
        cause = "no such file" if isinstance(error, FileNotFoundError) else None
        raise AudioError(f"{name}: {cause or getattr(error, 'strerror', error)}") from error
    if not stat.S_ISREG(status.st_mode):
        raise AudioError(f"{name}: {'a folder, ' if path.is_dir() else ''}not a plain file")
    raise AudioError(f"{name}: the file is empty")


# A long recording is opened once for each of its segments, but need be searched only once.
@functools.lru_cache(256)
def _parts_of(path: Path, size: int, *_version: int) -> list[range]:
    with path.open("rb") as file:
        return joined_files(file, size)


def _in_turn(name: str, file: BinaryIO, first: Decoder, rest: list[range]) -> Iterator[Array]:
    yield from first.blocks_from(0)
    for span in rest:
        with _open_part(name, file, span, None) as part:
            _require_rate(name, first.sample_rate, part.sample_rate)
            yield from part.blocks_from(0)


def _require_rate(name: str, first: int, later: int) -> None:
    if later != first:
        raise AudioError(
            f"{name}: the sample rate changes part-way, between {min(first, later)} and "
            f"{max(first, later)} Hz: convert the file to one rate"
        )


def _skipping(count: int, blocks: Iterable[Array]) -> Iterator[Array]:
    for block in blocks:
        if len(block) > count:
            yield block[max(count, 0) :]
        count -= len(block)


@contextlib.contextmanager
def _open_part(name: str, file: BinaryIO, span: range, path: Path | None) -> Iterator[Decoder]:
    """Open one of the files that `file` holds. `path` is given if that is the whole of it."""
    window: Any = _Window(file, span)
    extent = extent_of(window, len(span))
    if extent is Extent.FEWER:
        raise AudioError(f"{name}: the file is cut short, or its header overstates its size")
    window.seek(0)
    magic = window.read(4)
    if extent is Extent.MORE and magic != b"RIFF":
        raise AudioError(f"{name}: the file holds more audio than its header states")
    sound = None
    if extent is Extent.AS_STATED and not magic.startswith(b"\xff"):
        window.seek(0)
        # The path is made absolute, because libsndfile takes "-" for the standard input.
        # Only bytes hold every POSIX name, and only text every Windows one.
        spelt = os.fsencode if os.name == "posix" else str
        source = window if path is None else spelt(path.absolute())
        with contextlib.suppress(soundfile.SoundFileError, TypeError):  # A .raw file has no rate.
            sound = _ForwardFile(source)
    with sound if sound is not None else contextlib.nullcontext():
        if sound is not None and sound.format != "MP3":
            yield _libsndfile_decoder(name, sound)
            return
    window.seek(0)
    with _ffmpeg_decoder(name, window, ignores_size=extent is Extent.MORE) as decoder:
        yield decoder


class _ForwardFile(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        # Otherwise soundfile seeks after every read, which restarts a lossy decoder.
        return False


def _libsndfile_decoder(name: str, file: _ForwardFile) -> Decoder:
    log = file.extra_info
    if "lacks an end-of-stream bit" in log and "Junk after the last page" in log:
        raise AudioError(f"{name}: the file is cut short")
    length = None if file.frames == _UNKNOWN_LENGTH else file.frames

    def blocks_from(first: int) -> Iterator[Array]:
        size = BLOCK_SAMPLES // file.channels
        try:
            # Some codecs, such as GSM, cannot seek.
            position = file.seek(first) if first and soundfile.SoundFile.seekable(file) else 0
            # A read past the stated end would meet any tag that follows a FLAC file.
            while len(block := file.read(min(size, file.frames - position), "float32", True)):
                yield from _skipping(first - position, [block])
                position += len(block)
        except soundfile.SoundFileError as error:
            raise AudioError(f"{name}: the file is damaged or cut short part-way") from error
        if length is not None and position < length:
            lost = (length - position) / file.samplerate
            raise AudioError(f"{name}: the file is damaged part-way: {lost:g} s cannot be decoded")

    return Decoder(file.samplerate, length, blocks_from)


@contextlib.contextmanager
def _ffmpeg_decoder(name: str, file: BinaryIO, ignores_size: bool) -> Iterator[Decoder]:
    unreadable = (
        f"{name}: not audio, damaged, or in a format that cannot be read "
        "(WAV, FLAC, Ogg, MP3 and M4A work)"
    )
    options = {"format_whitelist": _FFMPEG_FORMATS}
    if ignores_size:
        options["ignore_length"] = "1"  # PyAV warns of it for any format but WAV.
    xing_frames = xing_counts(file.read(64))[0]
    file.seek(0)
    try:
        container = av.open(file, "r", container_options=options, **_LENIENT_TAGS)
    except av.FFmpegError as error:
        raise AudioError(unreadable) from error
    with container:
        stream = next(iter(container.streams.audio), None)
        if stream is None or stream.codec_context is None or not stream.codec_context.sample_rate:
            raise AudioError(unreadable)
        rate = stream.codec_context.sample_rate
        stated = _stated_seconds(stream, rate, xing_frames)
        yield Decoder(rate, None, functools.partial(_ffmpeg_blocks, name, stream, rate, stated))


def _ffmpeg_blocks(name: str, stream: Any, rate: int, stated: float, first: int) -> Iterator[Array]:
    origin = float((stream.start_time or 0) * stream.time_base)
    seeks = first / rate > 2 * _WARM_UP_SECONDS
    try:
        if seeks:
            seconds = origin + first / rate - _WARM_UP_SECONDS
            stream.container.seek(int(seconds / stream.time_base), stream=stream)
        frames = _sound_frames(name, stream, rate, origin + stated)
        if (frame := next(frames, None)) is None:
            return
        position = round((frame.time - origin) * rate) if seeks else 0
        arrays = map(_samples_of, itertools.chain([frame], frames))
        yield from _skipping(first - position, _in_blocks(arrays))
    except av.FFmpegError as error:
        raise AudioError(f"{name}: the file is damaged or cut short part-way") from error


def _sound_frames(name: str, stream: Any, rate: int, stated_end: float) -> Iterator[Any]:
    """Yield the frames. Bytes that are not audio may come before or after them, but not between."""
    is_mp3, last = stream.container.format.name == "mp3", None
    since_fault = None  # the samples since the first fault that followed a frame
    for packet in stream.container.demux(stream):
        try:
            frames = packet.decode()
            is_faulty = is_mp3 and packet.size > _MAX_MP3_PACKET_BYTES
        except av.InvalidDataError:
            frames, is_faulty = [], True
        if is_faulty and last is not None and since_fault is None:
            since_fault = 0
        for frame in frames:
            if since_fault is not None:
                since_fault += frame.samples
                if since_fault > _TOLERANCE_SECONDS * rate:
                    raise AudioError(f"{name}: the file is damaged part-way")
                if frame.sample_rate != rate:
                    continue
            _require_rate(name, rate, frame.sample_rate)
            if last is not None and (gap := (frame.time or 0) - _end_of(last)) > _TOLERANCE_SECONDS:
                raise AudioError(f"{name}: the file is damaged part-way: {gap:g} s are missing")
            yield (last := frame)
    if last is not None and _end_of(last) < stated_end - _TOLERANCE_SECONDS:
        raise AudioError(f"{name}: the file is cut short or damaged")


def _end_of(frame: Any) -> float:
    return math.inf if frame.time is None else float(frame.time + frame.samples / frame.sample_rate)


def _stated_seconds(stream: Any, rate: int, xing_frames: int) -> float:
    """Return the duration in the header, or 0. FFmpeg's own figure may be only an estimate."""
    if xing_frames:
        # The count includes the encoder's delay and padding, which are up to three frames.
        return float((xing_frames - 3) * (1152 if rate >= 32000 else 576) / rate)
    container = stream.container
    if container.format.name.startswith("mov"):
        return float((stream.duration or 0) * stream.time_base)
    if container.format.name.startswith("matroska") and len(container.streams) == 1:
        return float((container.duration or 0) - (container.start_time or 0)) / int(av.time_base)
    return 0


def _samples_of(frame: Any) -> Array:
    values: Array = frame.to_ndarray()
    values = values.T if frame.format.is_planar else values.reshape(frame.samples, -1)
    if values.dtype.kind != "f":
        half = 2.0 ** (8 * values.itemsize - 1)
        values = values / half - (values.dtype.kind == "u")
    return values


def _in_blocks(arrays: Iterator[Array]) -> Iterator[Array]:
    """Join short frames, so that each later stage is called less often."""
    for _, alike in itertools.groupby(arrays, lambda array: array.shape[1]):
        while batch := list(itertools.islice(alike, 32)):
            yield np.concatenate(batch)
