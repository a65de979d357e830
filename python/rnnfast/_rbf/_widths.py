"""Computes the units' widths by rule, and lists the widths that the search tries."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rnnfast._base.chunks import chunks
from rnnfast._base.types import Array
from rnnfast._rbf._samples import Samples
from rnnfast._rbf._units import distances

WIDTH_RULES = ("max_distance", "nearest", "radius")
_NEIGHBOURS = 2
_MAX_CANDIDATES = 8
_NEGLIGIBLE = 1e-6  # a length below this fraction of the spread is rounding error


def spread_of(samples: Samples) -> float:
    """Return the spread: the rows' RMS distance from their mean, or 1 if that is 0."""
    if samples.are_all_equal():
        return 1.0
    lengths = distances(samples.X, samples.mean().astype(samples.X.dtype)[None])[:, 0]
    longest = samples.maximum(float(lengths.max()))
    if longest == 0:
        return 1.0
    # The lengths are scaled to at most 1, so that their squares cannot overflow.
    spread = longest * math.sqrt(samples.average(np.square(lengths / longest)))
    return 1.0 if spread == 0 else spread


def _by_max_distance(centres: Any) -> Array:
    count = centres.shape[0]
    longest = max(distances(centres[part], centres).max() for part in chunks(count, count))
    return np.full(count, float(longest) / math.sqrt(2 * count))


def _by_nearest(centres: Any) -> Array:
    count = centres.shape[0]
    others = min(_NEIGHBOURS, count - 1)
    # One extra neighbour is summed, because the nearest is the centre itself, at distance 0.
    sums = [
        np.partition(distances(centres[part], centres), others)[:, : others + 1].sum(1, np.float64)
        for part in chunks(count, count)
    ]
    return np.asarray(np.concatenate(sums) / max(others, 1))


def _by_radius(centres: Any, samples: Samples, spread: float) -> Array:
    count, weights = centres.shape[0], samples.normalised_weights
    squares, cluster_weights = sums = np.zeros((2, count))
    for part in chunks(samples.rows, count):
        lengths = distances(samples.X[part], centres)
        nearest = lengths.argmin(1)
        squares += np.bincount(nearest, weights[part] * np.square(lengths.min(1) / spread), count)
        cluster_weights += np.bincount(nearest, weights[part], count)
    squares, cluster_weights = samples.total(sums)
    return np.asarray(spread * np.sqrt(squares / np.where(cluster_weights > 0, cluster_weights, 1)))


def widths_by_rule(rule: str | float, centres: Any, samples: Samples, spread: float) -> Array:
    """Return a width above 0 for each centre. `rule` is a rule's name, or the width itself.

    A width that the rule makes zero becomes the mean of the others, or the spread if all are zero.
    """
    if not isinstance(rule, str):
        return np.full(centres.shape[0], rule)
    if rule == "radius":
        widths = _by_radius(centres, samples, spread)
    else:
        widths = _by_nearest(centres) if rule == "nearest" else _by_max_distance(centres)
    usable = widths > _NEGLIGIBLE * spread
    return np.where(usable, widths, widths[usable].mean() if usable.any() else spread)


def candidate_widths(held_out_distances: Array, spread: float) -> Array:
    """Return the widths to try, spaced geometrically.

    The narrowest units barely reach a held-out row, and the widest are nearly flat over all rows.
    """
    typical_distance = float(np.median(held_out_distances.min(1)))
    narrowest, widest = np.clip(typical_distance / 2, _NEGLIGIBLE * spread, spread / 2), 4 * spread
    count = min(round(1.5 * math.log2(widest / narrowest)) + 1, _MAX_CANDIDATES)
    return np.geomspace(narrowest, widest, count)
