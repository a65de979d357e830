"""Fits the output layer by block Lanczos iteration, where X is too wide for the normal equations.

Ridge regression has a dual form, (K + alpha I) a = y, with one unknown for each row. K holds the
inner products of the rows and is never formed: multiplying by it takes one product with Xᵀ and one
with X. The solver builds an orthonormal basis of y, K y, K² y, ... for all the outputs together,
projects K onto it, and solves the small projected system. Adding alpha I does not change that
subspace, so one basis serves every alpha. The iteration stops when the residuals for the smallest
alpha, which converges last, are within the tolerance, or when the basis is full.

For example, take 10,000 documents with 200,000 terms and 20 classes. The normal equations would
need a matrix of 200,000² doubles, or 320 GB. Here each iteration adds a block of up to 20 vectors
of length 10,000, for two passes over X. After 15 iterations the basis has up to 300 vectors (24
MB), and each alpha costs one 300 × 300 solve. Conjugate gradients would instead repeat the passes
over X for each class and each alpha.

A dual vector has an entry for each row, so every inner product of two goes through `Samples.total`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from rnnfast._base.chunks import chunks
from rnnfast._base.types import Array
from rnnfast._rbf._ridge import OutputLayer, unit_scale
from rnnfast._rbf._samples import Samples
from rnnfast.cluster import is_sparse

_MAX_OUTPUTS_AT_ONCE = 32
_MAX_DIRECTIONS = 2048

Total = Callable[[Array], Array]  # `Samples.total`


def _norms(rows: Array, total: Total) -> Array:
    return np.asarray(np.sqrt(total(np.square(rows).sum(1))))


def _orthonormal(rows: Array, negligible: float, total: Total) -> Array:
    """Return an orthonormal basis of the rows' span.

    Directions in which the rows have a squared length of at most `negligible` are dropped.
    """
    values, vectors = np.linalg.eigh(total(rows @ rows.T))
    kept = values > max(negligible, 1e-10 * values[-1])
    return np.asarray((vectors[:, kept] / np.sqrt(values[kept])).T @ rows)


def _block_lanczos(
    multiply: Callable[[Array], Array], rhs: Array, alphas: Array, tolerance: float, total: Total
) -> tuple[Array, bool]:
    """Solve a (K + alpha I) = b for each row b of `rhs` and each alpha. `multiply(a)` is a K.

    Return the solutions, of shape (alphas, *rhs.shape), and whether every residual came within
    `tolerance` times the norm of its b.
    """
    rhs_norms = _norms(rhs, total)
    block = _orthonormal(rhs / np.where(rhs_norms > 0, rhs_norms, 1)[:, None], 0, total)
    if len(block) == 0:
        return np.zeros((len(alphas), *rhs.shape)), True
    basis = np.empty((0, rhs.shape[1]))
    projected = np.zeros((_MAX_DIRECTIONS, _MAX_DIRECTIONS))
    projected_rhs = total(block @ rhs.T)
    size = size_at_last_check = 0

    def coordinates(alpha: float) -> Array:
        padded_rhs = np.pad(projected_rhs, ((0, size - len(projected_rhs)), (0, 0)))
        return np.linalg.solve(projected[:size, :size] + alpha * np.eye(size), padded_rhs).T

    while True:
        newest = slice(size, size + len(block))
        size += len(block)
        basis.resize((size, rhs.shape[1]), refcheck=False)  # It grows in place, and has no views.
        basis[newest] = block
        remainder = multiply(block)
        overlaps = total(remainder @ basis.T)
        projected[newest, :size], projected[:size, newest] = overlaps, overlaps.T
        remainder -= overlaps @ basis
        block = _orthonormal(remainder, 1e-14 * np.square(overlaps).sum(), total)
        if len(block):
            # Rounding leaves the block not quite orthogonal to the basis, so it is projected again.
            block = _orthonormal(block - total(block @ basis.T) @ basis, 0.25, total)
        is_last = len(block) == 0 or size + len(block) > _MAX_DIRECTIONS
        # A check costs a solve of the projected system, so it waits for the basis to grow by 10%.
        if is_last or size > 1.1 * size_at_last_check:
            size_at_last_check = size
            residuals = _norms(coordinates(alphas.min())[:, newest] @ remainder, total)
            converged = len(block) == 0 or bool((residuals <= tolerance * rhs_norms).all())
            if is_last or converged:
                return np.array([coordinates(alpha) @ basis for alpha in alphas]), converged


class DualEquations:
    """The ridge problem of `NormalEquations`, with an unknown for each row, not for each input."""

    def __init__(self, samples: Samples, hidden: Array, direct_scale: float) -> None:
        """Take over `hidden`, the units' values, and centre it in place."""
        self._samples, self._direct_scale = samples, direct_scale
        self._total = samples.total
        self._sqrt_weights = np.sqrt(samples.normalised_weights)
        self._hidden_mean, self._mean = samples.average(hidden), samples.mean()
        self._hidden = np.subtract(hidden, self._hidden_mean.astype(hidden.dtype), out=hidden)
        squares = [np.square(hidden[part]).sum(1) for part in chunks(*hidden.shape)]
        self._unit_scale = unit_scale(float(samples.average(np.concatenate(squares))))
        X = samples.X
        self._X = X if is_sparse(X) else X - self._mean.astype(X.dtype)

    def _centred(self, duals: Array) -> Array:
        """Project out the constant vector. This equals centring the columns, but keeps X sparse."""
        return np.asarray(
            duals - np.outer(self._total(duals @ self._sqrt_weights), self._sqrt_weights)
        )

    def _primal(self, duals: Array) -> tuple[Array, Array]:
        """Return the unit weights and the direct weights that these dual vectors stand for."""
        weighted = np.ascontiguousarray(
            (self._centred(duals) * self._sqrt_weights).T, self._X.dtype
        )
        direct = self._total(self._X.T @ (weighted * self._direct_scale))
        direct *= self._direct_scale
        return self._total(self._hidden.T @ weighted) * self._unit_scale**2, direct

    def _multiply(self, duals: Array) -> Array:
        units, direct = self._primal(duals)
        return self._centred((self._hidden @ units + self._X @ direct).T * self._sqrt_weights)

    def _layers(self, alphas: Array, tolerance: float) -> Iterator[tuple[OutputLayer, bool]]:
        """Yield each alpha's layer, and whether the iteration converged."""
        samples, means = self._samples, self._samples.average(self._samples.targets)
        penalties = alphas / samples.total_weight
        results = [
            _block_lanczos(
                self._multiply,
                (samples.targets[:, part] - means[part]).T * self._sqrt_weights,
                penalties,
                tolerance,
                samples.total,
            )
            for part in chunks(len(means), 1, _MAX_OUTPUTS_AT_ONCE)
        ]
        for index in range(len(alphas)):
            units, direct = self._primal(np.concatenate([duals[index] for duals, _ in results]))
            bias = means - (self._hidden_mean @ units + self._mean @ direct)
            layer = OutputLayer(units.astype(np.float64), direct, bias)
            yield layer, all(converged for _, converged in results)

    def solve_roughly(self, alphas: Array) -> Iterator[OutputLayer]:
        """Yield a layer for each alpha, only accurate enough to compare the alphas."""
        return (layer for layer, _ in self._layers(alphas, 0.1))

    def solve(self, alpha: float) -> tuple[OutputLayer, bool]:
        """Return the layer, and whether the iteration converged."""
        tolerance = 1e-2 if self._X.dtype == np.float32 else 1e-6
        return next(self._layers(np.array([alpha]), tolerance))
