"""The output layer where X is too wide for the normal equations: block Lanczos on the dual.

A dual vector has an entry for each row of X, so a product of two is completed by `total`.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from rnnfast._base.types import Array
from rnnfast._rbf._matrices import chunks
from rnnfast._rbf._ridge import Layer, unit_scale
from rnnfast._rbf._samples import Samples
from rnnfast.cluster import is_sparse

_MAX_OUTPUTS_AT_ONCE = 32
_MAX_DIRECTIONS = 2048

Total = Callable[[Array], Array]  # `Samples.total`


def _lengths(rows: Array, total: Total) -> Array:
    return np.asarray(np.sqrt(total(np.square(rows).sum(1))))


def _orthonormal(rows: Array, negligible: float, total: Total) -> Array:
    """A basis of the rows, without the directions whose squared length is negligible."""
    values, vectors = np.linalg.eigh(total(rows @ rows.T))
    kept = values > max(negligible, 1e-10 * values[-1])
    return np.asarray((vectors[:, kept] / np.sqrt(values[kept])).T @ rows)


def _shifted_solutions(
    multiply: Callable[[Array], Array], sides: Array, alphas: Array, tolerance: float, total: Total
) -> tuple[Array, bool]:
    """Solves a (K + alpha I) = side for every row of `sides` and every alpha, in one subspace.

    The rows share their search directions, which takes far fewer passes over X than conjugate
    gradients on each. Also says whether the residuals came within the tolerance.
    """
    lengths = _lengths(sides, total)
    block = _orthonormal(sides / np.where(lengths > 0, lengths, 1)[:, None], 0, total)
    if len(block) == 0:
        return np.zeros((len(alphas), *sides.shape)), True
    basis = np.empty((_MAX_DIRECTIONS, sides.shape[1]))  # pages come only as they are written
    projected = np.zeros((_MAX_DIRECTIONS, _MAX_DIRECTIONS))
    first_sides = total(block @ sides.T)
    size = checked = 0

    def coordinates(alpha: float) -> Array:
        small_sides = np.pad(first_sides, ((0, size - len(first_sides)), (0, 0)))
        return np.linalg.solve(projected[:size, :size] + alpha * np.eye(size), small_sides).T

    while True:
        newest = slice(size, size := size + len(block))
        basis[newest] = block
        rest = multiply(block)
        overlaps = total(rest @ basis[:size].T)
        projected[newest, :size], projected[:size, newest] = overlaps, overlaps.T
        rest -= overlaps @ basis[:size]
        block = _orthonormal(rest, 1e-14 * np.square(overlaps).sum(), total)
        if len(block):  # once more, as the first pass leaves its rounding behind
            block = _orthonormal(block - total(block @ basis[:size].T) @ basis[:size], 0.25, total)
        is_last = len(block) == 0 or size + len(block) > _MAX_DIRECTIONS
        if is_last or size > 1.1 * checked:
            checked = size
            residuals = _lengths(coordinates(alphas.min())[:, newest] @ rest, total)
            converged = len(block) == 0 or bool((residuals <= tolerance * lengths).all())
            if is_last or converged:
                return np.array([coordinates(alpha) @ basis[:size] for alpha in alphas]), converged


class DualEquations:
    """The problem of `NormalEquations`, with an unknown for each row instead of each input."""

    def __init__(self, samples: Samples, hidden: Array, direct_scale: float) -> None:
        self._samples, self._direct_scale = samples, direct_scale
        self._total = samples.total
        self._roots = np.sqrt(samples.shares)
        self._hidden_mean, self._mean = samples.average(hidden), samples.mean()
        self._hidden = hidden - self._hidden_mean.astype(hidden.dtype)
        self._unit_scale = unit_scale(float(samples.average(np.square(self._hidden).sum(1))))
        X = samples.X
        self._X = X if is_sparse(X) else X - self._mean.astype(X.dtype)

    def _centred(self, duals: Array) -> Array:
        """This stands for taking out the columns' means, which would fill a sparse X."""
        return np.asarray(duals - np.outer(self._total(duals @ self._roots), self._roots))

    def _primal(self, duals: Array) -> tuple[Array, Array]:
        weighted = np.ascontiguousarray((self._centred(duals) * self._roots).T, self._X.dtype)
        direct = self._total(self._X.T @ (weighted * self._direct_scale))
        direct *= self._direct_scale
        return self._total(self._hidden.T @ weighted) * self._unit_scale**2, direct

    def _multiply(self, duals: Array) -> Array:
        units, direct = self._primal(duals)
        return self._centred((self._hidden @ units + self._X @ direct).T * self._roots)

    def _duals(self, alphas: Array, tolerance: float) -> tuple[Array, bool]:
        samples = self._samples
        sides = (samples.targets - samples.average(samples.targets)).T * self._roots
        penalties = alphas / samples.mass
        results = [
            _shifted_solutions(self._multiply, sides[part], penalties, tolerance, samples.total)
            for part in chunks(len(sides), 1, _MAX_OUTPUTS_AT_ONCE)
        ]
        duals, converged = zip(*results, strict=True)
        return np.concatenate(duals, axis=1), all(converged)

    def _layer(self, duals: Array) -> Layer:
        units, direct = self._primal(duals)
        bias = self._samples.average(self._samples.targets)
        bias -= self._hidden_mean @ units + self._mean @ direct
        return Layer(units.astype(np.float64), direct, bias)

    def solve_roughly(self, alphas: Array) -> list[Layer]:
        """Well enough to compare the alphas."""
        return [self._layer(duals) for duals in self._duals(alphas, 0.1)[0]]

    def solve(self, alphas: Array) -> list[Layer]:
        solutions, converged = self._duals(alphas, 1e-2 if self._X.dtype == np.float32 else 1e-6)
        if not converged:
            message = "the direct weights did not converge: raise alpha, or scale X's columns"
            warnings.warn(message, ConvergenceWarning, stacklevel=6)
        return [self._layer(duals) for duals in solutions]
