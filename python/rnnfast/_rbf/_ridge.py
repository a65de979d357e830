"""The output layer by the normal equations, summed over chunks of rows."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from rnnfast._base.types import Array
from rnnfast._rbf._blas import side_by_side
from rnnfast._rbf._matrices import chunks, dense
from rnnfast._rbf._samples import Samples

_TILE = 512  # fixed, so that the sums do not depend on the threads


class Layer(NamedTuple):
    unit_weights: Array  # (units, outputs)
    direct_weights: Array  # (columns, outputs), or (0, outputs)
    bias: Array

    def scores(self, hidden: Array, X: Any) -> Array:
        scores = hidden @ self.unit_weights + self.bias
        return np.asarray(scores + X @ self.direct_weights if len(self.direct_weights) else scores)


def unit_scale(variance: float) -> float:
    """Beside direct inputs, the units are scaled to a total variance of 1, as those are.

    Otherwise wide units, which vary little, would be penalised into silence.
    """
    return float(variance**-0.5) if variance > 1e-12 else 1.0


def _add_products(gram: Array, inputs: Array) -> None:
    """gram += inputs.T @ inputs"""

    def add(tile: tuple[slice, slice]) -> None:
        rows, columns = tile
        gram[tile] += inputs[:, rows].T @ inputs[:, columns]
        if rows != columns:
            gram[columns, rows] = gram[tile].T

    tiles = list(itertools.combinations_with_replacement(chunks(len(gram), 1, _TILE), 2))
    # Those on the diagonal take half the time, so they go last.
    side_by_side(add, sorted(tiles, key=lambda tile: tile[0] == tile[1]), len(tiles))


class NormalEquations:
    """Minimises Σ weight · |target - score|² + alpha · |weights|², with a free bias.

    `hidden` gives the units' values for a slice of rows. The direct inputs are X times
    `direct_scale`; 0 leaves them out.
    """

    def __init__(
        self, samples: Samples, hidden: Callable[[slice], Array], units: int, direct_scale: float
    ) -> None:
        self._units = units
        size = units + (samples.X.shape[1] if direct_scale else 0)
        shares, self._mass = samples.shares, samples.mass
        self._target_mean = samples.average(samples.targets)
        self._gram = np.zeros((size, size))
        self._moments = np.zeros((size, samples.targets.shape[1]))
        origin, shift = np.zeros((2, size))
        # A chunk shorter than it is wide would spend its time on adding to the Gram matrix.
        for part in chunks(samples.rows, min(size, 2048)):
            inputs = np.empty((part.stop - part.start, size))
            inputs[:, :units] = hidden(part)
            if direct_scale:
                inputs[:, units:] = dense(samples.X[part])
                inputs[:, units:] *= direct_scale
            # Sums about a point near the mean do not cancel when the mean is taken out.
            if part.start == 0:
                origin = samples.agreed(np.average(inputs, 0, samples.weights[part]))
            inputs -= origin
            shift += shares[part] @ inputs
            roots = np.sqrt(shares[part, None])
            inputs *= roots
            _add_products(self._gram, inputs)
            self._moments += inputs.T @ (roots * (samples.targets[part] - self._target_mean))
        self._gram, self._moments, shift = map(samples.total, (self._gram, self._moments, shift))
        self._gram -= np.outer(shift, shift)
        self._mean = origin + shift
        self._direct_scale, self._scales = direct_scale, np.ones((size, 1))
        if direct_scale:
            self._scales[:units] = unit_scale(self._gram[:units, :units].trace())
            for factor in self._scales, self._scales.T:
                self._gram *= factor
            self._moments *= self._scales

    def _layer(self, solution: Array) -> Layer:
        solution = solution * self._scales
        direct = solution[self._units :] * self._direct_scale
        return Layer(solution[: self._units], direct, self._target_mean - self._mean @ solution)

    def solve(self, alphas: Array) -> list[Layer]:
        penalties = alphas / self._mass
        if len(alphas) == 1 and penalties[0] > 1e-14 * self._gram.trace():
            shifted = self._gram.copy()
            shifted[np.diag_indices_from(shifted)] += penalties[0]
            with contextlib.suppress(linalg.LinAlgError):
                factor = linalg.cho_factor(shifted.T, overwrite_a=True)
                return [self._layer(linalg.cho_solve(factor, self._moments))]
        values, vectors = np.linalg.eigh(self._gram)
        # Directions that hold only rounding get no weight, however small alpha is.
        kept = values > 1e-15 * max(values[-1], 0)
        values, vectors = values[kept, None], vectors[:, kept]
        moments = vectors.T @ self._moments
        return [self._layer(vectors @ (moments / (values + penalty))) for penalty in penalties]
