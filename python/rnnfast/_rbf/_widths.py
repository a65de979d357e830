"""The width rules. Every width is above zero, whatever the points."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rnnfast._base.types import Array
from rnnfast._rbf._matrices import chunks
from rnnfast._rbf._samples import Samples
from rnnfast._rbf._units import distances

RULES = ("max_distance", "nearest", "radius")
_NEIGHBOURS = 2
_MAX_CANDIDATES = 8
_NEGLIGIBLE = 1e-6  # of the spread: a length that is only rounding


def spread_of(samples: Samples) -> float:
    """The rows' RMS distance from their mean, or 1 if they are all the same."""
    if samples.are_all_equal():
        return 1.0
    lengths = distances(samples.X, samples.mean().astype(samples.X.dtype)[None])[:, 0]
    longest = samples.maximum(float(lengths.max()))
    return (longest and longest * math.sqrt(samples.average(np.square(lengths / longest)))) or 1.0


def _by_max_distance(centres: Any) -> Array:
    count = centres.shape[0]
    longest = max(distances(centres[part], centres).max() for part in chunks(count, count))
    return np.full(count, float(longest) / math.sqrt(2 * count))


def _by_nearest(centres: Any) -> Array:
    count = centres.shape[0]
    others = min(_NEIGHBOURS, count - 1)
    # Among the nearest is the centre itself, which adds 0.
    sums = [
        np.partition(distances(centres[part], centres), others)[:, : others + 1].sum(1, np.float64)
        for part in chunks(count, count)
    ]
    return np.asarray(np.concatenate(sums) / max(others, 1))


def _by_radius(centres: Any, samples: Samples, spread: float) -> Array:
    count, shares = centres.shape[0], samples.shares
    squares, masses = sums = np.zeros((2, count))
    for part in chunks(samples.rows, count):
        lengths = distances(samples.X[part], centres)
        owners = lengths.argmin(1)
        squares += np.bincount(owners, shares[part] * np.square(lengths.min(1) / spread), count)
        masses += np.bincount(owners, shares[part], count)
    squares, masses = samples.total(sums)
    return np.asarray(spread * np.sqrt(squares / np.where(masses > 0, masses, 1)))


def widths_by_rule(rule: str | float, centres: Any, samples: Samples, spread: float) -> Array:
    """A width of zero becomes the mean of the others or, failing those, the spread."""
    if not isinstance(rule, str):
        return np.full(centres.shape[0], rule)
    if rule == "radius":
        widths = _by_radius(centres, samples, spread)
    else:
        widths = _by_nearest(centres) if rule == "nearest" else _by_max_distance(centres)
    usable = widths > _NEGLIGIBLE * spread
    return np.where(usable, widths, widths[usable].mean() if usable.any() else spread)


def candidate_widths(held_out_distances: Array, spread: float) -> Array:
    """From units that barely reach a new row to ones that are nearly flat over all the rows."""
    gap = float(np.median(held_out_distances.min(1)))
    narrowest, widest = np.clip(gap / 2, _NEGLIGIBLE * spread, spread / 2), 4 * spread
    count = min(round(1.5 * math.log2(widest / narrowest)) + 1, _MAX_CANDIDATES)
    return np.geomspace(narrowest, widest, count)
