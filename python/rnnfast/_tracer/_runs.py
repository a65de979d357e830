"""Describes a movement of columns by a few runs of evenly spaced ones."""

from __future__ import annotations

import numpy as np

from rnnfast._base.types import Array

Run = tuple[int, int, int, int, int]  # from, its step, to, its step, count


def _occurrence(columns: Array) -> Array:
    """Return for each entry how many equal ones precede it."""
    order = np.argsort(columns, kind="stable")
    counts = np.empty_like(order)
    counts[order] = np.arange(len(order)) - np.searchsorted(columns[order], columns[order])
    return counts


def _bends(pairs: Array) -> Array:
    """Return the positions of the pairs at which the spacing changes."""
    return np.flatnonzero(np.diff(pairs, 2, axis=0).any(1)) + 1


def runs_between(read: Array, written: Array) -> list[Run]:
    """Return runs that take each column of `read` to the matching one of `written`."""
    pairs = np.stack([read, written], 1)
    if len(_bends(pairs)):
        # In turn, these suit slices and sums, tiling, repeats, sums of pairs, and swaps of pairs.
        keys = (written, read, _occurrence(read), _occurrence(written), read - written)
        orders = [pairs[np.lexsort((read, written, key))] for key in keys]
        pairs = min(orders, key=lambda ordered: len(_bends(ordered)))

    last = len(pairs) - 1
    ends = np.append(_bends(pairs), last)
    runs = []
    first = 0
    while first <= last:
        end = int(ends[np.searchsorted(ends, first, "right")]) if first < last else last
        steps = (pairs[min(first + 1, last)] - pairs[first]).tolist()
        # Any two pairs make a run, but the second may be the start of a longer one.
        if steps == [0, 0] or (end == first + 1 and steps != [1, 1]):
            end, steps = first, [1, 1]
        source, target = pairs[first].tolist()
        runs.append((source, steps[0], target, steps[1], end - first + 1))
        first = end + 1
    return runs
