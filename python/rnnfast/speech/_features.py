"""Computes log mel filterbank features, as Kaldi does."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import kaldi_native_fbank
import numpy as np
import soxr

from rnnfast._base.checks import integer
from rnnfast._base.types import Array
from rnnfast._data.kaldi_archives import StoredMatrix
from rnnfast.speech import _audio
from rnnfast.speech._audio import AudioError, Clip, Samples, Source
from rnnfast.speech._mixing import Mixer

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

MIN_FEATURE_RATE = 4000
_WINDOW_MS = 25
_MIN_HZ = 20
_FULL_SCALE = 32768  # Kaldi works on the values of int16 samples
_READY_BLOCK_FRAMES = 1024


@dataclass(frozen=True)
class Features:
    """How audio becomes frames: `bins` log mel energies of a 25 ms window, every 10 ms.

    Audio is mixed down and resampled to `sample_rate`. None stands for a model that was trained
    on ready features, `bins` wide, and so cannot take audio.
    """

    sample_rate: int | None = 16000
    bins: int = 40

    def __post_init__(self) -> None:
        # The values are stored again as Python's integers, because JSON refuses NumPy's.
        if self.sample_rate is None:
            object.__setattr__(self, "bins", integer("bins", self.bins, 1, 2**16))
            return
        rate = integer("sample_rate", self.sample_rate, MIN_FEATURE_RATE, 192_000)
        bins = integer("bins", self.bins, 3, 512)
        if not _filters_fit(rate, bins):
            max_bins = next(count for count in range(bins, 0, -1) if _filters_fit(rate, count))
            raise ValueError(f"bins={bins} leaves a mel filter empty at {rate} Hz: try {max_bins}")
        object.__setattr__(self, "sample_rate", rate)
        object.__setattr__(self, "bins", bins)

    def of(self, source: Source) -> Array:
        """Return all the source's frames, as float32 (frames, bins)."""
        return np.concatenate(list(self.blocks(source)))

    def blocks(self, source: Source) -> Iterator[Array]:
        """Yield the source's frames a few seconds at a time. No block is empty."""
        source = _audio.typed_source(source)
        if isinstance(source, Clip | Samples):
            return self._extracted(source)
        return self._ready(source)

    def extractor(self, sample_rate: int) -> Extractor:
        """Return an extractor for audio that arrives in chunks, at `sample_rate`."""
        return Extractor(self, sample_rate)

    def _extracted(self, source: Clip | Samples) -> Iterator[Array]:
        name, count = _audio.name_of(source), 0
        with _audio.open_audio(source) as audio:
            extractor = Extractor(self, audio.sample_rate, name)
            for block in audio.blocks:
                count += len(block)
                if len(frames := extractor._accept_mono(block)):
                    yield frames
        if len(frames := extractor.finish()):
            yield frames
        if extractor.frames == 0:
            raise AudioError(
                f"{name}: {1000 * count / audio.sample_rate:.4g} ms of audio is shorter than "
                f"one frame of {_WINDOW_MS} ms"
            )

    def _ready(self, source: StoredMatrix | Array) -> Iterator[Array]:
        name, matrix = _audio.name_of(source), _audio.ready_features(source)
        if len(matrix) == 0:
            raise AudioError(f"{name}: there is not one frame")
        if matrix.shape[1] != self.bins:
            raise AudioError(
                f"{name}: the features are {matrix.shape[1]} wide, but the model takes {self.bins}"
            )
        for start in range(0, len(matrix), _READY_BLOCK_FRAMES):
            with np.errstate(over="ignore"):
                block = np.array(matrix[start : start + _READY_BLOCK_FRAMES], np.float32, order="C")
            if not np.isfinite(block).all():
                raise AudioError(f"{name}: some features are NaN or infinite")
            yield block


def _filters_fit(rate: int, bins: int) -> bool:
    """Say whether every mel filter covers an FFT bin, which kaldi-native-fbank does not check."""
    size = 1 << (rate * _WINDOW_MS // 1000 - 1).bit_length()
    lines = np.log1p(np.arange(size // 2) * rate / size / 700)
    edges = np.linspace(np.log1p(_MIN_HZ / 700), np.log1p(rate / 2 / 700), bins + 2)
    margin = 1e-5  # the library finds its edges in float32
    starts, ends = lines.searchsorted(edges[:-2] + margin), lines.searchsorted(edges[2:] - margin)
    return bool((starts < ends).all())


class Extractor:
    """Turns one stream of samples into frames, with the same bits however the stream is cut."""

    def __init__(self, features: Features, sample_rate: int, name: str = "audio in memory") -> None:
        if features.sample_rate is None:
            raise AudioError(
                f"{name}: the model was trained on ready features, {features.bins} wide, "
                "and cannot take audio"
            )
        self.frames = 0  # the number of frames returned so far
        self._rate, self._bins = features.sample_rate, features.bins
        self._mixer, self._finished = Mixer(name), False
        given = _audio.checked_rate(name, sample_rate)
        self._resampler = None if given == self._rate else soxr.ResampleStream(given, self._rate, 1)
        options = kaldi_native_fbank.FbankOptions()
        options.frame_opts.samp_freq = self._rate
        options.frame_opts.frame_length_ms = _WINDOW_MS
        options.frame_opts.frame_shift_ms = 1000 * _audio.FRAME_SECONDS
        options.frame_opts.dither = 0
        options.mel_opts.num_bins = self._bins
        options.mel_opts.low_freq = _MIN_HZ
        self._bank = kaldi_native_fbank.OnlineFbank(options)

    def accept(self, samples: ArrayLike) -> Array:
        """Take (n,) or (n, channels) samples, and return the frames that they complete, if any."""
        if self._finished:
            raise ValueError("this stream is finished: make a new extractor")
        # All the blocks are checked first, so that refused samples leave the stream as it was.
        blocks = list(self._mixer.mono_blocks(self._mixer.checked(samples)))
        return np.concatenate([self._pop_frames(), *map(self._accept_mono, blocks)])

    def finish(self) -> Array:
        """End the stream, and return the frames that the resampler still held back."""
        if self._resampler is not None and not self._finished:
            self._feed(self._resampler.resample_chunk(np.empty(0, np.float32), last=True))
        self._finished = True
        self._mixer.finish()
        return self._pop_frames()

    def _accept_mono(self, block: Array) -> Array:
        self._feed(block if self._resampler is None else self._resampler.resample_chunk(block))
        return self._pop_frames()

    def _feed(self, samples: Array) -> None:
        # The binding converts item by item, which is quickest from a memoryview.
        for start in range(0, len(samples), 2**16):
            piece = samples[start : start + 2**16] * _FULL_SCALE
            self._bank.accept_waveform(self._rate, piece.data)

    def _pop_frames(self) -> Array:
        first, self.frames = self.frames, self._bank.num_frames_ready
        # The frames are copied before the pop, which frees the memory that get_frame points to.
        frames = np.array(list(map(self._bank.get_frame, range(first, self.frames))), np.float32)
        self._bank.pop(len(frames))
        return frames.reshape(-1, self._bins)
