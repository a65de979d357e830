"""Opens a recording, in a file or in memory, and reads its samples as mono blocks."""

from __future__ import annotations

import contextlib
import math
import numbers
import os
import re
import reprlib
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
import soundfile

from rnnfast._base.types import Array, PathLike
from rnnfast._data.clip import Clip as Clip
from rnnfast._data.kaldi_archives import StoredMatrix, read_matrix

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

FRAME_SECONDS = 0.01
MIN_RATE, MAX_RATE = 1000, 768_000
_MAX_CHANNELS = 256
_MAX_SAMPLE = 1e6  # far over full scale, and far below where a float32 spectrum overflows
_BLOCK_SAMPLES = 2**16
_OVERSHOOT_SECONDS = 0.5  # a clip may end this far past its file, as Kaldi allows
_UNKNOWN_LENGTH = 2**63 - 1  # libsndfile's length of a file whose header gives none


class AudioError(ValueError):
    """A source that gives no features. The message is one line, with its name and the cause."""


class Samples(NamedTuple):
    """Audio in memory, (n,) or (n, channels): floats in [-1, 1], or full-scale int16 or int32."""

    values: Array
    sample_rate: int


Source: TypeAlias = PathLike | Clip | Samples | tuple[Array, int] | StoredMatrix | Array


def typed_source(source: Source) -> Clip | Samples | StoredMatrix | Array:
    """Wrap a path as a `Clip` and a pair as `Samples`, without reading anything."""
    if isinstance(source, Clip | Samples | StoredMatrix | np.ndarray):
        return source
    if isinstance(source, str | os.PathLike):
        return Clip(source)
    if isinstance(source, tuple) and len(source) == 2:
        return Samples(*source)
    raise TypeError(
        "audio must be a path, (values, sample_rate) or an array of features, "
        f"got {reprlib.repr(source)}"
    )


def name_of(source: Source) -> str:
    """Return the source's name, for messages."""
    source = typed_source(source)
    if isinstance(source, Clip):
        name = os.fspath(source.path)
        name = name if name.isprintable() and name else repr(name)
        if source.start == 0 and source.end is None:
            return name
        end = "its end" if source.end is None else f"{source.end} s"
        return f"{name} from {source.start} s to {end}"
    if isinstance(source, StoredMatrix):
        return source.location
    return "audio in memory" if isinstance(source, Samples) else "features in memory"


def sample_rate_of(source: Source) -> int | None:
    """Return the source's sample rate, or None for ready features."""
    source = typed_source(source)
    if not isinstance(source, Clip | Samples):
        return None
    with open_audio(source) as audio:
        return audio.sample_rate


def seconds_of(source: Source) -> float:
    """Return the duration, from the header if it has one. A ready frame counts as 10 ms."""
    source = typed_source(source)
    if not isinstance(source, Clip | Samples):
        return len(ready_features(source)) * FRAME_SECONDS
    with open_audio(source) as audio:
        length = sum(map(len, audio.blocks)) if audio.length is None else audio.length
        return length / audio.sample_rate


def ready_features(source: StoredMatrix | Array) -> Array:
    """Return the (frames, width) floats that the source holds."""
    if isinstance(source, StoredMatrix):
        try:
            return read_matrix(source)
        except ValueError as error:
            raise AudioError(str(error)) from error
    if source.ndim != 2 or source.dtype.kind != "f":
        raise AudioError(
            f"an array of features must be 2-D floats, got {source.dtype} of shape {source.shape}: "
            "pass audio as (values, sample_rate)"
        )
    return source


def checked_rate(name: str, rate: object) -> int:
    if not (
        isinstance(rate, numbers.Real) and MIN_RATE <= float(rate) <= MAX_RATE and rate % 1 == 0
    ):
        raise AudioError(
            f"{name}: the sample rate must be a whole number from {MIN_RATE:,} to {MAX_RATE:,} Hz, "
            f"got {reprlib.repr(rate)}"
        )
    return int(float(rate))


def _checked_values(name: str, values: ArrayLike) -> Array:
    array = np.asarray(values)
    if not (array.ndim == 1 or (array.ndim == 2 and 1 <= array.shape[1] <= _MAX_CHANNELS)):
        raise AudioError(
            f"{name}: samples must have shape (n,) or (n, channels), got {array.shape}"
        )
    if array.dtype.kind != "f" and array.dtype.name not in ("int16", "int32"):
        raise AudioError(f"{name}: samples must be floats, int16 or int32, got {array.dtype}")
    return array


def mono_blocks(name: str, values: ArrayLike) -> Iterator[Array]:
    """Yield the mean of the channels block by block, as float32 with full scale at 1."""
    array = _checked_values(name, values)
    for start in range(0, len(array), _BLOCK_SAMPLES):
        block = array[start : start + _BLOCK_SAMPLES]
        if block.dtype.kind == "i":
            block = block / -np.iinfo(block.dtype).min
        elif not (peak := float(np.abs(block).max())) <= _MAX_SAMPLE:
            fault = "far outside [-1, 1]" if math.isfinite(peak) else "NaN or infinite"
            raise AudioError(f"{name}: some samples are {fault}")
        # A contiguous block has its channels summed in one order, whatever the input's strides.
        block = np.ascontiguousarray(block, np.float32)
        yield block if block.ndim == 1 else block.mean(axis=1)


class OpenAudio(NamedTuple):
    """An open source. `length` is its number of samples, if the header gives it."""

    sample_rate: int
    length: int | None
    blocks: Iterator[Array]


class _ForwardFile(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        # Otherwise soundfile seeks after every read, which restarts an MP3 decoder audibly.
        return False


@contextlib.contextmanager
def open_audio(source: Clip | Samples) -> Iterator[OpenAudio]:
    name = name_of(source)
    if isinstance(source, Samples):
        values = _checked_values(name, source.values)
        yield OpenAudio(
            checked_rate(name, source.sample_rate), len(values), mono_blocks(name, values)
        )
        return
    with _open(name, Path(source.path)) as file:
        rate = checked_rate(name, file.samplerate)
        if _is_cut_short(file.extra_info):
            raise AudioError(f"{name}: the file is cut short")
        first, last = _span(name, source, rate, file.frames)
        length = None if last == _UNKNOWN_LENGTH else last - first
        yield OpenAudio(rate, length, _decode(name, file, first, last))


def _open(name: str, path: Path) -> _ForwardFile:
    try:
        status = path.stat()
        if stat.S_ISREG(status.st_mode):
            path.open("rb").close()  # libsndfile would say only "System error"
    except (OSError, ValueError) as error:
        if os.fspath(path).rstrip().endswith("|"):
            raise AudioError(
                f"{name}: a shell pipe is never run: save its output to a file"
            ) from None
        cause = "no such file" if isinstance(error, FileNotFoundError) else None
        raise AudioError(f"{name}: {cause or getattr(error, 'strerror', error)}") from error
    if not stat.S_ISREG(status.st_mode):
        raise AudioError(f"{name}: {'a folder, ' if path.is_dir() else ''}not a plain file")
    if status.st_size == 0:
        raise AudioError(f"{name}: the file is empty")
    try:
        # The path is made absolute, because libsndfile takes "-" for the standard input.
        return _ForwardFile(os.fsencode(path.absolute()))
    except (soundfile.SoundFileError, TypeError) as error:  # TypeError: a .raw file has no rate
        raise AudioError(
            f"{name}: not audio, damaged, or in a format that soundfile cannot read "
            "(WAV, FLAC, Ogg and MP3 work)"
        ) from error


def _is_cut_short(log: str) -> bool:
    """Say whether libsndfile's log shows a truncated WAV, AIFF or Ogg file.

    libsndfile reads what is left of such a file as if it were whole, and raises no error.
    """
    if sizes := re.search(r"^ *(?:data|SSND) : (\d+) \(should be (\d+)\)", log, re.MULTILINE):
        # A program that wrote to a pipe leaves a size of about 2 or 4 GB in an intact file.
        return int(sizes[2]) + 1 < int(sizes[1]) < 0x7F000000
    return "lacks an end-of-stream bit" in log and "Junk after the last page" in log


def _span(name: str, clip: Clip, rate: int, total: int) -> tuple[int, int]:
    """Return the clip's first sample and the one after its last, in a file of `total` samples."""
    if clip.start == 0 and clip.end is None:
        return 0, total
    seconds = total / rate
    if clip.end is not None and not clip.start < clip.end:
        raise AudioError(f"{name}: the clip must end after it starts")
    if not 0 <= clip.start < seconds or (clip.end or 0) > seconds + _OVERSHOOT_SECONDS:
        raise AudioError(f"{name}: the clip lies outside the file, which lasts {seconds:g} s")
    last = total if clip.end is None else min(round(clip.end * rate), total)
    return round(clip.start * rate), last


def _decode(name: str, file: _ForwardFile, position: int, last: int) -> Iterator[Array]:
    # An MP3's length may be only an estimate.
    expected_end = 0 if last == _UNKNOWN_LENGTH or file.format == "MP3" else last
    try:
        if position > 0:
            file.seek(position)
        block_size = _BLOCK_SAMPLES // file.channels
        while len(block := file.read(min(block_size, last - position), "float32")):
            position += len(block)
            yield from mono_blocks(name, block)
    except soundfile.SoundFileError as error:
        raise AudioError(f"{name}: the file is damaged or cut short part-way") from error
    if position < expected_end:
        lost = (expected_end - position) / file.samplerate
        raise AudioError(f"{name}: the file is damaged part-way: {lost:g} s cannot be decoded")
