"""A data set's checked targets and their weights."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rnnfast._base.types import Array


@dataclass(frozen=True)
class Targets:
    """The terms of a loss, row after row. A row has one term, or in tagging one for each step."""

    values: Array  # for each term, a class's index or a vector of numbers
    weights: Array  # for each term
    counts: Array  # for each row, its number of terms
    is_used: Array  # for each row, whether it has any weight

    @classmethod
    def of(cls, values: Array, counts: Array, row_weights: Array) -> Targets:
        # Only the ratios matter, and so no sum of weights can overflow.
        weights = np.repeat(row_weights / row_weights.max(), counts)
        return cls(values, weights, counts, row_weights > 0)

    def times(self, factors: Array) -> Targets:
        """Return these targets with each term's weight multiplied by its factor."""
        weights = self.weights * factors
        rows = np.repeat(np.arange(len(self.counts)), self.counts)
        has_weight = np.bincount(rows, weights, len(self.counts)) > 0
        is_used = self.is_used & (has_weight | (self.counts == 0))
        return replace(self, weights=weights, is_used=is_used)

    def __getitem__(self, rows: Array) -> Targets:
        """Return the targets of these rows, which are in ascending order."""
        terms = np.repeat(np.isin(np.arange(len(self.counts)), rows), self.counts)
        return Targets(
            self.values[terms], self.weights[terms], self.counts[rows], self.is_used[rows]
        )

    def relative_weights(self) -> Array:
        """Return the weights with a mean of 1. Equal weights become exactly 1."""
        if not self.weights.any():
            return self.weights
        weights = self.weights / self.weights.max()
        return np.asarray(weights / weights.mean())
