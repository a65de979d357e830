"""Random changes to training utterances, which make a model less tied to its training set."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rnnfast._base import checks
from rnnfast._base.types import Array

# The mel scale is nearly linear over this share of the bins, the lowest, and logarithmic above.
# Scaling all frequencies therefore shifts the upper bins equally, and the lower ones by less.
_LINEAR_SHARE = 3 / 8
_MAX_MASK_SHARE = 0.2  # one mask covers at most this share of the frames or of the bins


@dataclass(frozen=True, kw_only=True)
class VoicePerturbation:
    """Varies the tempo, vocal tract length and loudness of an utterance's log mel frames."""

    stretch: float  # the largest change in the duration, as a share of it
    warp: float  # the largest shift of the spectrum, as a share of the bins
    gain: float  # the standard deviation of the change in level, in decibels

    def __post_init__(self) -> None:
        for name, limit in (("stretch", 0.5), ("warp", 0.5), ("gain", 100)):
            vars(self)[name] = checks.number(name, getattr(self, name), 0, limit)

    def __call__(self, frames: Array, rng: np.random.Generator) -> Array:
        count, bins = frames.shape
        if self.stretch:
            stretched = max(round(count * rng.uniform(1 - self.stretch, 1 + self.stretch)), 1)
            frames = frames[np.linspace(0, count - 1, stretched).round().astype(int)]
        if self.warp:
            indices = np.arange(bins)
            shift = rng.uniform(-self.warp, self.warp) * np.minimum(indices / _LINEAR_SHARE, bins)
            share, below = np.modf((indices + shift).clip(0, bins - 1))
            low, high = (
                frames[:, at.astype(int)] for at in (below, np.minimum(below + 1, bins - 1))
            )
            frames = low + share.astype(frames.dtype) * (high - low)
        if self.gain:
            frames = frames + frames.dtype.type(rng.normal(0, self.gain) * np.log(10) / 10)
        return frames


@dataclass(frozen=True, kw_only=True)
class SpecAugment:
    """Masks time and frequency (Park et al. 2019). A mask's width is uniform up to its limit."""

    time_masks: int
    time_mask_frames: int
    frequency_masks: int
    frequency_mask_bins: int

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            vars(self)[name] = checks.integer(name, value, 0, 1000)

    def __call__(self, x: Array, lengths: Array, rng: np.random.Generator) -> None:
        """Zero spans of each row's frames and bins, in the normalised (T, N, bins) array x."""
        bins = np.full(len(lengths), x.shape[2])
        longest = np.minimum(self.time_mask_frames, (lengths * _MAX_MASK_SHARE).astype(int))
        widest = np.minimum(self.frequency_mask_bins, (bins * _MAX_MASK_SHARE).astype(int))
        for count, max_widths, sizes, view in (
            (self.time_masks, longest, lengths, x),
            (self.frequency_masks, widest, bins, x.T),
        ):
            for _ in range(count):
                widths = rng.integers(max_widths + 1)
                starts = rng.integers(sizes - widths + 1)
                for row, (start, width) in enumerate(zip(starts, widths, strict=True)):
                    view[start : start + width, row] = 0
