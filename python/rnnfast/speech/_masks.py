"""Time and frequency masking (SpecAugment, Park et al. 2019)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rnnfast._base import checks
from rnnfast._base.types import Array

_LONGEST_SHARE = 0.2  # of the frames or the bins, for one mask


@dataclass(frozen=True, kw_only=True)
class Masks:
    """Each mask's width is uniform from 0 to its limit."""

    time_masks: int
    time_mask_frames: int
    frequency_masks: int
    frequency_mask_bins: int

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            vars(self)[name] = checks.integer(name, value, 0, 1000)

    def __call__(self, x: Array, lengths: Array, rng: np.random.Generator) -> None:
        """Zeroes parts of normalised frames, (T, N, bins)."""
        bins = np.full(len(lengths), x.shape[2])
        longest = np.minimum(self.time_mask_frames, (lengths * _LONGEST_SHARE).astype(int))
        widest = np.minimum(self.frequency_mask_bins, (bins * _LONGEST_SHARE).astype(int))
        for count, most, sizes, view in (
            (self.time_masks, longest, lengths, x),
            (self.frequency_masks, widest, bins, x.T),
        ):
            for _ in range(count):
                widths = rng.integers(most + 1)
                starts = rng.integers(sizes - widths + 1)
                for row, (start, width) in enumerate(zip(starts, widths, strict=True)):
                    view[start : start + width, row] = 0
