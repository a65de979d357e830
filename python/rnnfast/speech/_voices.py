"""Makes an utterance's log mel frames sound like another speaker's."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rnnfast._base import checks
from rnnfast._base.types import Array

# The mel scale is linear in its lowest bins, so a longer vocal tract moves those less.
_LINEAR_SHARE = 3 / 8


@dataclass(frozen=True, kw_only=True)
class Voices:
    stretch: float  # the most by which the duration changes, as a share
    warp: float  # the most by which the spectrum moves, as a share of the bins
    gain: float  # the level's standard deviation, in decibels

    def __post_init__(self) -> None:
        for name, most in (("stretch", 0.5), ("warp", 0.5), ("gain", 100)):
            vars(self)[name] = checks.number(name, getattr(self, name), 0, most)

    def __call__(self, frames: Array, rng: np.random.Generator) -> Array:
        count, bins = frames.shape
        if self.stretch:
            stretched = max(round(count * rng.uniform(1 - self.stretch, 1 + self.stretch)), 1)
            frames = frames[np.linspace(0, count - 1, stretched).round().astype(int)]
        if self.warp:
            own = np.arange(bins)
            shift = rng.uniform(-self.warp, self.warp) * np.minimum(own / _LINEAR_SHARE, bins)
            share, below = np.modf((own + shift).clip(0, bins - 1))
            low, high = (
                frames[:, at.astype(int)] for at in (below, np.minimum(below + 1, bins - 1))
            )
            frames = low + share.astype(frames.dtype) * (high - low)
        if self.gain:
            frames = frames + frames.dtype.type(rng.normal(0, self.gain) * np.log(10) / 10)
        return frames
