"""Fits the output layer by conjugate gradients, where X is both wide and very long.

The Lanczos solver keeps hundreds of vectors with an entry for each row: at 2 million rows, 16 MB
each. This one solves the normal equations without forming them, so its vectors have an entry for
each input, and it keeps only a few. A product with the Gram matrix takes one pass over the rows
in each direction.

The preconditioner is the Gram matrix's own block for the units, which are few and strongly
correlated, and its diagonal for X's columns, whose frequencies differ by orders of magnitude.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import linalg

from rnnfast._base.chunks import chunks
from rnnfast._base.types import Array
from rnnfast._rbf._blas import parallel_map
from rnnfast._rbf._ridge import OutputLayer, unit_scale
from rnnfast._rbf._samples import Samples
from rnnfast.cluster import is_sparse

_MAX_ITERATIONS = 1000
_TOLERANCE = 1e-3
_NEGLIGIBLE_LOSS = 1e-12
_SCORE_BYTES = 2**27  # The outputs are solved in groups whose scores take at most this much.


def _conjugate_gradients(
    multiply: Callable[[Array], Array],
    precondition: Callable[[Array], Array],
    rhs: Array,
    variances: Array,
) -> tuple[Array, bool]:
    """Solve for each column of `rhs`, whose targets have these variances. Say if all converged.

    The preconditioned residual estimates the loss that can still be gained. It is compared with the
    loss that remains, not the first loss, which one column that explains much could dominate.
    """

    def ratio(above: Array, below: Array) -> Array:
        return np.asarray(above / np.where(below > 0, below, np.inf))

    solution, residual = np.zeros_like(rhs), rhs.copy()
    direction = precondition(residual)
    error = (residual * direction).sum(0)
    for _ in range(_MAX_ITERATIONS):
        loss = np.maximum(variances - (solution * rhs).sum(0), _NEGLIGIBLE_LOSS * variances)
        if (error <= _TOLERANCE**2 * loss).all():
            return solution, True
        product = multiply(direction)
        step = ratio(error, (direction * product).sum(0))
        solution += step * direction
        residual -= step * product
        preconditioned = precondition(residual)
        earlier, error = error, (residual * preconditioned).sum(0)
        direction = preconditioned + ratio(error, earlier) * direction
    return solution, False


class PrimalEquations:
    """The ridge problem of `NormalEquations`, for one alpha. The unknowns are the units' first."""

    def __init__(
        self, samples: Samples, hidden: Callable[[slice], Array], units: int, direct_scale: float
    ) -> None:
        self._samples, self._units, self._direct_scale = samples, units, direct_scale
        self._weights, self._mean = samples.normalised_weights, samples.mean()
        X = samples.X
        self._X = X if is_sparse(X) else X - self._mean.astype(X.dtype)
        self._parts = chunks(samples.rows, units)
        self._keep_units(hidden)

    def _keep_units(self, hidden: Callable[[slice], Array]) -> None:
        """Store the units' values, which are most of the memory, centred and in float32."""
        samples, units, weights = self._samples, self._units, self._weights
        self._hidden = np.empty((samples.rows, units), np.float32)
        origin, shift, gram = np.zeros(units), np.zeros(units), np.zeros((units, units))
        for part in self._parts:
            values = hidden(part).astype(np.float64)
            if part.start == 0:
                origin = samples.agreed(values.mean(0))
            self._hidden[part] = values - origin
            values[:] = self._hidden[part]
            shift += weights[part] @ values
            values *= np.sqrt(weights[part, None])
            gram += values.T @ values
        shift = samples.total(shift)
        self._unit_gram = samples.total(gram) - np.outer(shift, shift)
        self._unit_scale = unit_scale(self._unit_gram.trace())
        self._hidden_mean = origin + shift

    def _column_variances(self) -> Array:
        X, squares = self._X, np.zeros(self._X.shape[1])
        for part in chunks(X.shape[0], X.size // X.shape[0]):
            rows = X[part].astype(np.float64)
            squares += self._weights[part] @ (rows * rows)
        squares = self._samples.total(squares)
        return np.asarray((squares - self._mean**2).clip(0) if is_sparse(X) else squares)

    def _split(self, solution: Array) -> tuple[Array, Array]:
        """Return the unit weights and the direct weights that these unknowns stand for."""
        units = self._units
        return solution[:units] * self._unit_scale, solution[units:] * self._direct_scale

    def _moments(self, scores: Array) -> Array:
        """Return the scores' weighted covariance with each input. The scores are overwritten."""
        # Centring the scores has the effect of centring the inputs, which keeps X sparse.
        scores -= self._samples.average(scores)
        scores *= self._weights[:, None]

        def of_units(part: slice) -> Array:
            return np.asarray(self._hidden[part].T @ scores[part].astype(np.float32), np.float64)

        units = sum(parallel_map(of_units, self._parts, len(self._parts)))
        both = np.vstack([units * self._unit_scale, self._X.T @ scores * self._direct_scale])
        return np.asarray(self._samples.total(both))

    def _scores(self, solution: Array) -> Array:
        units, direct = self._split(solution)
        scores: Array = self._X @ direct.astype(self._X.dtype)

        def add_units(part: slice) -> None:
            scores[part] += self._hidden[part] @ units.astype(np.float32)

        parallel_map(add_units, self._parts, len(self._parts))
        return scores

    def solve(self, alpha: float) -> tuple[OutputLayer, bool]:
        """Return the layer, and whether the iteration converged."""
        samples, units = self._samples, self._units
        penalty = alpha / samples.total_weight
        block = self._unit_gram * self._unit_scale**2
        # The floor keeps a tiny alpha from amplifying the rounding errors of float32.
        inverse = linalg.pinvh(block + max(penalty, 1e-7) * np.eye(units)) if units else block
        diagonal = self._column_variances()[:, None] * self._direct_scale**2 + penalty

        def multiply(vectors: Array) -> Array:
            return self._moments(self._scores(vectors)) + penalty * vectors

        def precondition(vectors: Array) -> Array:
            return np.vstack([inverse @ vectors[:units], vectors[units:] / diagonal])

        output_bytes, solved = samples.total_rows * self._X.dtype.itemsize, []
        means = samples.average(samples.targets)
        for part in chunks(len(means), output_bytes, _SCORE_BYTES):
            targets = np.empty(samples.targets[:, part].shape, self._X.dtype)
            np.subtract(samples.targets[:, part], means[part], out=targets)
            variances = samples.total(np.einsum("r,ro,ro->o", self._weights, targets, targets))
            rhs = self._moments(targets)
            del targets
            solved.append(_conjugate_gradients(multiply, precondition, rhs, variances))
        unit_weights, direct = self._split(np.hstack([solution for solution, _ in solved]))
        bias = means - self._hidden_mean @ unit_weights
        layer = OutputLayer(unit_weights, direct.astype(self._X.dtype), bias - self._mean @ direct)
        return layer, all(converged for _, converged in solved)
