"""Fits the output layer by ridge regression, summing the normal equations over chunks of rows."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from rnnfast._base.chunks import chunks
from rnnfast._base.types import Array
from rnnfast._rbf._blas import parallel_map
from rnnfast._rbf._matrices import dense
from rnnfast._rbf._samples import Samples

_TILE = 512  # a fixed tile size keeps the sums the same on any number of threads


class OutputLayer(NamedTuple):
    """The linear map from the units' values, and optionally the inputs, to the scores."""

    unit_weights: Array  # (units, outputs)
    direct_weights: Array  # (columns, outputs), or (0, outputs)
    bias: Array

    def scores(self, hidden: Array, X: Any) -> Array:
        scores = hidden @ self.unit_weights
        scores += self.bias
        if len(self.direct_weights):
            scores = scores + X @ self.direct_weights
        return np.asarray(scores)


def unit_scale(variance: float) -> float:
    """Return the factor that gives the units a total variance of 1, as the direct inputs have.

    Wide units vary little, so without it the ridge penalty would shrink their effect to nothing.
    """
    return float(variance**-0.5) if variance > 1e-12 else 1.0


def _add_to_gram(gram: Array, inputs: Array) -> None:
    """Add `inputs.T @ inputs` to `gram`, tile by tile on several threads."""

    def add(tile: tuple[slice, slice]) -> None:
        rows, columns = tile
        gram[tile] += inputs[:, rows].T @ inputs[:, columns]
        if rows != columns:
            gram[columns, rows] = gram[tile].T

    tiles = list(itertools.combinations_with_replacement(chunks(len(gram), 1, _TILE), 2))
    # Tiles on the diagonal take half the time, so running them last balances the threads.
    parallel_map(add, sorted(tiles, key=lambda tile: tile[0] == tile[1]), len(tiles))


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
        normalised_weights, self._total_weight = samples.normalised_weights, samples.total_weight
        self._target_mean = samples.average(samples.targets)
        self._gram = np.zeros((size, size))
        self._moments = np.zeros((size, samples.targets.shape[1]))
        origin, shift = np.zeros((2, size))
        # The width is capped so that a chunk has at least 2,048 rows. With fewer, adding each
        # product to a large Gram matrix would cost more than computing it.
        for part in chunks(samples.rows, min(size, 2048)):
            inputs = np.empty((part.stop - part.start, size))
            inputs[:, :units] = hidden(part)
            if direct_scale:
                inputs[:, units:] = dense(samples.X[part])
                inputs[:, units:] *= direct_scale
            # The sums are taken about the first chunk's mean. That is near the true mean, so
            # subtracting the remaining shift later loses little to cancellation.
            if part.start == 0:
                origin = samples.agreed(np.average(inputs, 0, samples.weights[part]))
            inputs -= origin
            shift += normalised_weights[part] @ inputs
            sqrt_weights = np.sqrt(normalised_weights[part, None])
            inputs *= sqrt_weights
            _add_to_gram(self._gram, inputs)
            for outputs in chunks(len(self._target_mean), len(inputs), 2**19):
                targets = samples.targets[part, outputs] - self._target_mean[outputs]
                targets *= sqrt_weights
                self._moments[:, outputs] += inputs.T @ targets
        self._gram, self._moments, shift = map(samples.total, (self._gram, self._moments, shift))
        self._gram -= np.outer(shift, shift)
        self._mean = origin + shift
        self._direct_scale, self._scales = direct_scale, np.ones((size, 1))
        if direct_scale:
            self._scales[:units] = unit_scale(self._gram[:units, :units].trace())
            for factor in self._scales, self._scales.T:
                self._gram *= factor
            self._moments *= self._scales

    def _layer(self, solution: Array) -> OutputLayer:
        solution = solution * self._scales
        direct = solution[self._units :] * self._direct_scale
        return OutputLayer(
            solution[: self._units], direct, self._target_mean - self._mean @ solution
        )

    def solve(self, alphas: Array) -> Iterator[OutputLayer]:
        """Return the layer for each alpha, each computed only when it is taken.

        One alpha is solved by Cholesky factorisation. Several alphas, or one too small for that,
        share an eigendecomposition.
        """
        penalties = alphas / self._total_weight
        if len(alphas) == 1 and penalties[0] > 1e-14 * self._gram.trace():
            shifted = self._gram.copy()
            shifted[np.diag_indices_from(shifted)] += penalties[0]
            with contextlib.suppress(linalg.LinAlgError):
                factor = linalg.cho_factor(shifted.T, overwrite_a=True)
                return iter([self._layer(linalg.cho_solve(factor, self._moments))])
        values, vectors = np.linalg.eigh(self._gram)
        # Eigenvalues at the level of rounding error are dropped, as a tiny alpha would amplify
        # them.
        kept = values > 1e-15 * max(values[-1], 0)
        values, vectors = values[kept, None], vectors[:, kept]
        moments = vectors.T @ self._moments
        return (self._layer(vectors @ (moments / (values + penalty))) for penalty in penalties)
