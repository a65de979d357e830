"""Fits a network, after a search on held-out rows for the width and alpha that are "auto".

The search is a grid search with stratified five-fold cross-validation, cut down to bound its cost.
It takes at most 10,000 rows, and only as many folds as hold out about 500 of them. Each fold gets
centres of its own, at most 1,500. The distances to those are computed once and serve every width,
and for each width one eigendecomposition serves every alpha. The pair with the least weighted
squared error on the held-out rows wins, and the final network is fitted with it on all the rows.

For example, with 2,000 distinct rows a fold holds out 400, so two folds are run. If the spread of
the rows is 4 and the median distance from a held-out row to its nearest centre is 1, the widths are
8 values from 1 / 2 to 4 × 4. The alphas are 27 values from 1e-9 to 1e4 times a row's mean weight.
So 2 × 8 eigendecompositions score all 8 × 27 pairs, on 800 held-out rows.

Direct weights on wide rows need the iterative solver, which is too slow to run for every width. The
width is then chosen for the units alone, and alpha afterwards, with the direct weights.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from rnnfast._base.chunks import chunks
from rnnfast._base.types import Array
from rnnfast._base.warning import warn
from rnnfast._rbf._blas import parallel_map
from rnnfast._rbf._centres import choose_centres
from rnnfast._rbf._conjugate_gradients import PrimalEquations
from rnnfast._rbf._krylov import DualEquations
from rnnfast._rbf._matrices import is_wide_and_sparse
from rnnfast._rbf._ridge import NormalEquations, OutputLayer
from rnnfast._rbf._samples import Samples
from rnnfast._rbf._units import activations, distances, gaussians
from rnnfast._rbf._widths import candidate_widths, spread_of, widths_by_rule
from rnnfast.cluster import common_dtype

_FOLDS = 5
_MIN_HELD_OUT_ROWS = 500
# These bound the trials' time and memory, whatever the size of the final network.
_MAX_TRIAL_ROWS = 10_000
_MAX_TRIAL_CENTRES = 1500
_MAX_WIDTHS_AT_ONCE = 4
_MANY_SCORES = 2**19  # Each width with more held-out scores takes much memory to try.
_MIN_CENTRES_FOR_THREADS = 128
_MAX_DENSE_DIRECT_COLUMNS = 2048
_MAX_DUAL_ROWS = 200_000  # Beyond this, the Lanczos basis could take gigabytes.
# The alphas to try, as multiples of a row's mean weight. The iterative solver gets a narrower
# range, because it converges slowly for a small alpha.
_ALPHAS = np.logspace(-9, 4, 27)
_ITERATIVE_ALPHAS = np.logspace(-0.5, 1.5, 9)


class Hyperparameters(NamedTuple):
    """An estimator's arguments, once they are checked."""

    method: str  # how the centres are chosen
    units: int
    width: str | float
    width_scale: float
    alpha: float | None  # None for "auto"
    direct: bool
    spherical: bool
    device: str


class SearchResult(NamedTuple):
    """The best width and alpha, and the held-out rows' scores with them, for calibration."""

    width: str | float
    alpha: float
    classes: Array
    sample_weights: Array
    scores: Array


class _Trial(NamedTuple):
    """One fold's rows and centres, with the distances between them."""

    train: Samples
    held_out: Samples
    centres: Any
    train_distances: Array
    held_out_distances: Array


def _squared_errors(scores: Array, targets: Array) -> Array:
    parts = chunks(len(scores), scores.shape[1], 2**16)
    return np.concatenate([np.square(scores[part] - targets[part]).sum(1) for part in parts])


class NetworkFitter:
    """Fits one network to `samples`: `search` if anything is "auto", and then `fit_final`."""

    def __init__(self, samples: Samples, options: Hyperparameters, seed: int) -> None:
        self._samples, self._options = samples, options
        # With separate generators, the final centres do not depend on whether there was a search.
        self._trial_rng, self._final_rng = np.random.default_rng(seed).spawn(2)
        self._spread = spread_of(samples)
        self._mean_weight = samples.total_weight / samples.total_rows
        # Direct inputs share alpha with the units, so they are scaled to a total variance of 1.
        if not options.direct:
            self._direct_scale = 0.0
        elif options.units:
            self._direct_scale = 1 / self._spread
        else:
            self._direct_scale = 1.0
        self._is_iterative = options.direct and (
            is_wide_and_sparse(samples.X) or samples.X.shape[1] > _MAX_DENSE_DIRECT_COLUMNS
        )

    def _centres(self, samples: Samples, count: int, rng: np.random.Generator) -> Any:
        options = self._options
        return choose_centres(
            samples, options.method, count, options.spherical, options.device, rng
        )

    def _widths(self, width: str | float, centres: Any, samples: Samples) -> Array:
        if centres.shape[0] == 0:
            return np.empty(0)
        return self._options.width_scale * widths_by_rule(width, centres, samples, self._spread)

    def _splits(self, samples: Samples) -> list[tuple[Array, Array]]:
        """Return (training rows, held-out rows) for as many folds as hold out enough rows."""
        max_rows = _MAX_TRIAL_CENTRES if self._options.method == "all" else _MAX_TRIAL_ROWS
        rows = self._trial_rng.permutation(samples.rows)[:max_rows]
        if len(rows) == 1:
            return [(rows, rows)]
        rows = rows[np.argsort(samples.classes[rows], kind="stable")]
        folds = np.arange(len(rows)) % _FOLDS
        needed = min(math.ceil(_MIN_HELD_OUT_ROWS * _FOLDS / len(rows)), _FOLDS, len(rows))
        return [(rows[folds != fold], rows[folds == fold]) for fold in range(needed)]

    def _trial(self, train: Samples, held_out: Samples) -> _Trial:
        """Choose a fold's centres from its training rows, so that no held-out row leaks in."""
        count = min(self._options.units, _MAX_TRIAL_CENTRES)
        centres = self._centres(train, count, self._trial_rng)
        train_distances = distances(train.X, centres, self._options.device)
        held_out_distances = distances(held_out.X, centres, self._options.device)
        return _Trial(train, held_out, centres, train_distances, held_out_distances)

    def _alphas(self, iterative: bool) -> Array:
        if self._options.alpha is not None:
            return np.array([self._options.alpha])
        scale = self._mean_weight * (1 if self._options.units else self._spread**2)
        return np.asarray(scale * (_ITERATIVE_ALPHAS if iterative else _ALPHAS))

    def _scores(self, trial: _Trial, width: str | float, iterative: bool) -> Iterator[Array]:
        """Yield a fold's held-out scores for one width, as (rows, outputs) for each alpha.

        Direct weights that need the iterative solver are left out unless `iterative` is true.
        """
        widths, alphas = self._widths(width, trial.centres, trial.train), self._alphas(iterative)

        def hidden(rows: slice) -> Array:
            return gaussians(trial.train_distances[rows], widths)

        if iterative:
            dual = DualEquations(trial.train, hidden(slice(None)), self._direct_scale)
            layers = dual.solve_roughly(alphas)
        else:
            scale = 0 if self._is_iterative else self._direct_scale
            layers = NormalEquations(trial.train, hidden, len(widths), scale).solve(alphas)
        held_out = gaussians(trial.held_out_distances, widths).astype(np.float64, copy=False)
        return (layer.scores(held_out, trial.held_out.X) for layer in layers)

    def search(self) -> SearchResult:
        """Find the width and alpha with the least weighted squared error on held-out rows."""
        samples = self._samples.pooled(_MAX_TRIAL_ROWS)
        splits = self._splits(samples)
        trials = [self._trial(*map(samples.take, split)) for split in splits]
        rows = np.concatenate([held_out for _, held_out in splits])
        # The error is weighted half with the class weights and half without. At full strength they
        # would let a few rows of rare classes decide.
        without_class_weights = samples.sample_weights / samples.sample_weights.sum()
        error_weights = (samples.normalised_weights + without_class_weights)[rows]
        targets, classes = samples.targets[rows], samples.classes[rows]
        sample_weights = samples.sample_weights[rows]

        def choose(widths: list[Any], iterative: bool, max_threads: int) -> SearchResult:
            # With many classes the scores are large, so only the best so far are kept.
            best: list[tuple[tuple[float, int, int], SearchResult]] = []
            lock = threading.Lock()

            def try_width(index: int) -> None:
                folds = [self._scores(trial, widths[index], iterative) for trial in trials]
                for number, alpha in enumerate(self._alphas(iterative)):
                    parts = [next(fold) for fold in folds]
                    scores = np.concatenate(parts) if parts[1:] else parts[0]
                    rank = _squared_errors(scores, targets) @ error_weights, index, number
                    result = SearchResult(widths[index], alpha, classes, sample_weights, scores)
                    with lock:
                        best[:] = [min([*best, (rank, result)], key=lambda pair: pair[0])]

            parallel_map(try_width, range(len(widths)), max_threads)
            return best[0][1]

        width = self._options.width
        if width == "auto" and self._options.units:
            candidates = candidate_widths(trials[0].held_out_distances, self._spread)
            is_small = trials[0].centres.shape[0] < _MIN_CENTRES_FOR_THREADS
            at_once = 2 if targets.size > _MANY_SCORES else _MAX_WIDTHS_AT_ONCE
            winner = choose(list(candidates), False, 1 if is_small else at_once)
            if not self._is_iterative:
                return winner
            width = winner.width
        return choose([width], self._is_iterative, 1)

    def fit_final(self, width: str | float, alpha: float) -> tuple[Any, Array, OutputLayer]:
        """Fit on all the rows, and return the centres, their widths and the output layer."""
        samples = self._samples
        centres = self._centres(samples, self._options.units, self._final_rng)
        widths = self._widths(width, centres, samples)

        def hidden(rows: slice) -> Array:
            return activations(samples.X[rows], centres, widths, self._options.device)

        units, scale = len(widths), self._direct_scale
        if not self._is_iterative:
            layers = NormalEquations(samples, hidden, units, scale).solve(np.array([alpha]))
            return centres, widths, next(layers)
        if samples.total_rows > _MAX_DUAL_ROWS:
            layer, converged = PrimalEquations(samples, hidden, units, scale).solve(alpha)
        else:
            whole = np.empty((samples.rows, units), common_dtype(samples.X, centres))
            for part in chunks(samples.rows, units):
                whole[part] = hidden(part)
            layer, converged = DualEquations(samples, whole, scale).solve(alpha)
        if not converged:
            message = "the direct weights did not converge: raise alpha, or scale X's columns"
            warn(message, ConvergenceWarning)
        return centres, widths, layer
