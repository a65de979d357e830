"""Opens a recording, in a file or in memory, and reads its samples as mono blocks."""

from __future__ import annotations

import contextlib
import math
import numbers
import os
import reprlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from rnnfast._base.types import Array, PathLike
from rnnfast._data.clip import Clip as Clip
from rnnfast._data.kaldi_archives import StoredMatrix, read_matrix
from rnnfast.speech._decoders import AudioError as AudioError
from rnnfast.speech._decoders import Decoder, open_file
from rnnfast.speech._mixing import Mixer

FRAME_SECONDS = 0.01
MIN_RATE, MAX_RATE = 1000, 768_000
_OVERSHOOT_SECONDS = 0.5  # a clip may end this far past its file, as Kaldi allows
_MAX_SECONDS = 1e9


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


class OpenAudio(NamedTuple):
    """An open source. `length` is its number of samples, if the header gives it."""

    sample_rate: int
    length: int | None
    blocks: Iterator[Array]


@contextlib.contextmanager
def open_audio(source: Clip | Samples) -> Iterator[OpenAudio]:
    name = name_of(source)
    mixer = Mixer(name)
    if isinstance(source, Samples):
        values = mixer.checked(source.values)
        rate = checked_rate(name, source.sample_rate)
        yield OpenAudio(rate, len(values), _mixed(mixer, [values]))
        return
    with open_file(name, Path(source.path)) as decoder:
        rate = checked_rate(name, decoder.sample_rate)
        first, last = _span(name, source, rate)
        length = None
        if decoder.length is not None:
            _require_inside(name, source, decoder.length / rate)
            length = min(last, decoder.length) - first
        yield OpenAudio(rate, length, _mixed(mixer, _clipped(name, source, decoder, first, last)))


def _mixed(mixer: Mixer, arrays: Iterable[Array]) -> Iterator[Array]:
    for array in arrays:
        yield from mixer.mono_blocks(array)
    mixer.finish()


def _span(name: str, clip: Clip, rate: int) -> tuple[int, int]:
    """Return the clip's first sample and the one after its last, were the file long enough."""
    if clip.end is not None and not clip.start < clip.end:
        raise AudioError(f"{name}: the clip must end after it starts")
    if not 0 <= clip.start < _MAX_SECONDS:
        raise AudioError(f"{name}: the clip lies outside the file")
    return round(clip.start * rate), round(min(clip.end or math.inf, _MAX_SECONDS) * rate)


def _require_inside(name: str, clip: Clip, seconds: float) -> None:
    overshoots = (clip.end or 0) > seconds + _OVERSHOOT_SECONDS and not clip.may_end_early
    if overshoots or (clip.start > 0 and clip.start >= seconds):
        raise AudioError(f"{name}: the clip lies outside the file, which lasts {seconds:g} s")


def _clipped(name: str, clip: Clip, decoder: Decoder, first: int, last: int) -> Iterator[Array]:
    position = first
    for block in decoder.blocks_from(first):
        if clip.channel is not None and clip.channel >= block.shape[1]:
            raise AudioError(
                f"{name}: there is no channel {clip.channel}: the file has {block.shape[1]}, "
                "which count from 0"
            )
        yield block[: last - position, slice(None) if clip.channel is None else clip.channel]
        position += len(block)
        if position >= last:
            return
    if position == first > 0:
        raise AudioError(f"{name}: the clip lies outside the file")
    _require_inside(name, clip, position / decoder.sample_rate)
