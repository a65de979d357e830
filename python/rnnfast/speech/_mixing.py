"""Mixes one recording's samples down to mono, and warns of those that would be misheard."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from rnnfast._base.types import Array
from rnnfast._base.warning import warn
from rnnfast.speech._decoders import BLOCK_SAMPLES, AudioError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_MAX_CHANNELS = 256
_USUAL_CHANNELS = 8
_MICROPHONE_ARRAY_CHANNELS = 32
_MAX_SAMPLE = 1e6  # far over full scale, and far below where a float32 spectrum overflows
_LOUDEST = 8  # Mixing and lossy codecs overshoot full scale, but by less than this.
_QUIETEST = 2**-15  # one step of a 16-bit sample
# Unrelated channels keep 1 / channels of their energy in the mean. Far less means that they cancel.
_CANCELLED = 0.05
_SAMPLES_TO_JUDGE = 4000


class Mixer:
    """Takes the blocks of one recording, in order."""

    def __init__(self, name: str) -> None:
        self._name, self._channels, self._count = name, 0, 0
        self._peak = self._mono_energy = self._unrelated_energy = 0.0
        self._faults: set[str] = set()

    def checked(self, values: ArrayLike) -> Array:
        """Check the shape and dtype of a caller's samples."""
        array = np.asarray(values)
        rows, channels = array.shape if array.ndim == 2 else (0, 1)
        is_doubtful = 0 < rows <= _USUAL_CHANNELS < channels != self._channels
        is_transposed = is_doubtful and channels > _MICROPHONE_ARRAY_CHANNELS
        if array.ndim not in (1, 2) or not 1 <= channels <= _MAX_CHANNELS or is_transposed:
            advice = ": if the channels come first, transpose it" if is_transposed else ""
            raise AudioError(
                f"{self._name}: samples must have shape (n,) or (n, channels), "
                f"got {array.shape}{advice}"
            )
        if array.dtype.kind != "f" and array.dtype.name not in ("int16", "int32"):
            raise AudioError(
                f"{self._name}: samples must be floats, int16 or int32, got {array.dtype}"
            )
        if is_doubtful:
            self._warn(
                f"samples of shape {array.shape} are read as {channels} channels: "
                "if the channels come first, transpose them"
            )
        self._channels = channels if rows else self._channels
        return array

    def mono_blocks(self, array: Array) -> Iterator[Array]:
        """Yield the mean of the channels block by block, as float32 with full scale at 1."""
        for start in range(0, len(array), BLOCK_SAMPLES):
            block = array[start : start + BLOCK_SAMPLES]
            if block.dtype.kind == "i":
                block = block / -np.iinfo(block.dtype).min
            self._note_peak(float(np.abs(block).max()))
            # A contiguous block has its channels summed in one order, whatever the input's strides.
            block = np.ascontiguousarray(block, np.float32).reshape(len(block), -1)
            yield block[:, 0] if block.shape[1] == 1 else self._mean(block)

    def finish(self) -> None:
        """Warn of what only the whole recording shows."""
        self._warn_of_cancelling()
        if 0 < self._peak < _QUIETEST:
            self._warn(
                "every sample is nearly zero: floats should span [-1, 1], and int32 its whole "
                "range, so pass 16-bit samples as int16"
            )

    def _note_peak(self, peak: float) -> None:
        if not peak <= _MAX_SAMPLE:
            fault = "far outside [-1, 1]" if math.isfinite(peak) else "NaN or infinite"
            raise AudioError(f"{self._name}: some samples are {fault}")
        self._peak = max(self._peak, peak)
        if peak > _LOUDEST:
            self._warn(
                "float samples should lie in [-1, 1], but these are far larger: divide 16-bit "
                "samples by 32768, or pass them as int16"
            )

    def _mean(self, block: Array) -> Array:
        mono: Array = block.mean(axis=1)
        self._count += len(block)
        self._mono_energy += float(np.square(mono).sum())
        self._unrelated_energy += float(np.square(block).sum()) / block.shape[1] ** 2
        # A live recording may never finish, so it is judged as it goes, once it is not silent.
        if self._count >= _SAMPLES_TO_JUDGE and self._peak > 0.01:
            self._warn_of_cancelling()
        return mono

    def _warn_of_cancelling(self) -> None:
        if self._mono_energy < _CANCELLED * self._unrelated_energy:
            self._warn("the channels cancel when averaged, as one is inverted: give only one")

    def _warn(self, fault: str) -> None:
        if fault not in self._faults:
            self._faults.add(fault)
            warn(f"{self._name}: {fault}")
