"""Chooses what is "auto", by the error on held-out rows: the width, alpha and whether to tune.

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

The winner is the start of any gradient descent. With tune="auto", the tuned network is kept only if
it is clearly better on the same held-out rows.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rnnfast._base.chunks import chunks
from rnnfast._base.types import Array
from rnnfast._rbf._blas import parallel_map
from rnnfast._rbf._calibration import class_scores
from rnnfast._rbf._fitting import Choices, NetworkFitter
from rnnfast._rbf._krylov import DualEquations
from rnnfast._rbf._ridge import NormalEquations
from rnnfast._rbf._samples import Samples
from rnnfast._rbf._units import Units, gaussians
from rnnfast._rbf._widths import candidate_widths

_FOLDS = 5
_MIN_HELD_OUT_ROWS = 500
# These bound the trials' time and memory, whatever the size of the final network.
_MAX_TRIAL_ROWS = 10_000
_MAX_TRIAL_CENTRES = 1500
_MAX_WIDTHS_AT_ONCE = 4
_MANY_SCORES = 2**19  # Each width with more held-out scores takes much memory to try.
_MIN_CENTRES_FOR_THREADS = 128
# A descent starts from units of at most this times the spread, and a ridge may then widen them.
_MAX_DESCENT_WIDTH, _WIDENINGS = 0.5, [1, 2, 6]
# The alphas to try, as multiples of a row's mean weight. The iterative solver gets a narrower
# range, because it converges slowly for a small alpha.
_ALPHAS = np.logspace(-9, 4, 27)
_ITERATIVE_ALPHAS = np.logspace(-0.5, 1.5, 9)


class SearchResult(NamedTuple):
    """The best choices, and the held-out rows' scores with them, for calibration."""

    choices: Choices
    held_out: Samples
    scores: Array


class _Trial(NamedTuple):
    """One fold's rows and units, with the distances between them."""

    train: Samples
    held_out: Samples
    units: Units  # They have widths only after a descent.
    train_distances: Array
    held_out_distances: Array


def _squared_errors(scores: Array, targets: Array) -> Array:
    parts = chunks(len(scores), scores.shape[1], 2**16)
    return np.concatenate([np.square(scores[part] - targets[part]).sum(1) for part in parts])


class Search:
    def __init__(self, fitter: NetworkFitter, rng: np.random.Generator) -> None:
        self._fitter, self._options, self._rng = fitter, fitter.options, rng
        self._has_free_width = self._options.width == "auto" and self._options.units > 0

    def _splits(self, samples: Samples) -> list[tuple[Array, Array]]:
        """Return (training rows, held-out rows) for as many folds as hold out enough rows."""
        max_rows = _MAX_TRIAL_CENTRES if self._options.method == "all" else _MAX_TRIAL_ROWS
        rows = self._rng.permutation(samples.rows)[:max_rows]
        if len(rows) == 1:
            return [(rows, rows)]
        rows = rows[np.argsort(samples.classes[rows], kind="stable")]
        folds = np.arange(len(rows)) % _FOLDS
        needed = min(math.ceil(_MIN_HELD_OUT_ROWS * _FOLDS / len(rows)), _FOLDS, len(rows))
        return [(rows[folds != fold], rows[folds == fold]) for fold in range(needed)]

    def _trial(self, train: Samples, held_out: Samples, units: Units | None = None) -> _Trial:
        """Choose a fold's centres from its training rows, so that no held-out row leaks in."""
        if units is None:
            count = min(self._options.units, _MAX_TRIAL_CENTRES)
            units = Units(self._fitter.centres(train, count, self._rng), np.empty(0))
        lengths = (units.distances(part.X, self._options.device) for part in (train, held_out))
        return _Trial(train, held_out, units, *lengths)

    def _alphas(self, iterative: bool) -> Array:
        if self._options.alpha is not None:
            return np.array([self._options.alpha])
        scale = self._fitter.mean_weight * (1 if self._options.units else self._fitter.spread**2)
        return np.asarray(scale * (_ITERATIVE_ALPHAS if iterative else _ALPHAS))

    def _scores(self, trial: _Trial, width: str | float, iterative: bool) -> Iterator[Array]:
        """Yield a fold's held-out scores for one width, as (rows, outputs) for each alpha.

        For tuned units, `width` multiplies their own. Direct weights that need the iterative solver
        are left out unless `iterative` is true.
        """
        if len(trial.units.widths):
            widths = float(width) * trial.units.widths
        else:
            widths = self._fitter.widths(width, trial.units.centres, trial.train)
        alphas = self._alphas(iterative)

        def hidden(rows: slice) -> Array:
            return gaussians(trial.train_distances[rows], widths)

        if iterative:
            dual = DualEquations(trial.train, hidden(slice(None)), self._fitter.direct_scale)
            layers = dual.solve_roughly(alphas)
        else:
            scale = 0 if self._fitter.is_iterative else self._fitter.direct_scale
            layers = NormalEquations(trial.train, hidden, len(widths), scale).solve(alphas)
        held_out = gaussians(trial.held_out_distances, widths).astype(np.float64, copy=False)
        return (layer.scores(held_out, trial.held_out.X) for layer in layers)

    def _best_ridge(
        self, trials: list[_Trial], held_out: Samples, widths: list[Any], iterative: bool = False
    ) -> SearchResult:
        """Find the width and alpha with the least weighted squared error on the held-out rows."""
        # With many classes the scores are large, so only the best so far are kept.
        best: list[tuple[tuple[float, int, int], SearchResult]] = []
        lock = threading.Lock()

        def try_width(index: int) -> None:
            folds = [self._scores(trial, widths[index], iterative) for trial in trials]
            for number, alpha in enumerate(self._alphas(iterative)):
                parts = [next(fold) for fold in folds]
                scores = np.concatenate(parts) if parts[1:] else parts[0]
                error = self._squared_error(scores, held_out)
                result = SearchResult(Choices(widths[index], alpha), held_out, scores)
                with lock:
                    best[:] = [min([*best, ((error, index, number), result)], key=lambda p: p[0])]

        at_once = 2 if held_out.targets.size > _MANY_SCORES else _MAX_WIDTHS_AT_ONCE
        is_small = trials[0].units.centres.shape[0] < _MIN_CENTRES_FOR_THREADS
        parallel_map(try_width, range(len(widths)), 1 if is_small else at_once)
        return best[0][1]

    def run(self) -> SearchResult:
        """Choose the width, alpha and whether to tune, by the error on held-out rows."""
        samples, options = self._fitter.samples.pooled(_MAX_TRIAL_ROWS), self._options
        splits = self._splits(samples)
        trials = [self._trial(samples.take(train), samples.take(rest)) for train, rest in splits]
        rows = np.concatenate([rest for _, rest in splits])
        # The error is weighted half with the class weights and half without. At full strength they
        # would let a few rows of rare classes decide.
        without_class_weights = samples.sample_weights / samples.sample_weights.sum()
        self._error_weights = (samples.normalised_weights + without_class_weights)[rows]
        held_out = samples.take(rows) if trials[1:] else trials[0].held_out

        widths = [options.width]
        if self._has_free_width:
            widths = list(candidate_widths(trials[0].held_out_distances, self._fitter.spread))
            if self._fitter.is_iterative:
                widths = [self._best_ridge(trials, held_out, widths).choices.width]
        if not options.tuning_is_optional:
            ridge = self._best_ridge(trials, held_out, widths, self._fitter.is_iterative)
            return self._after_descent(ridge, trials, options.tuned)

        # Trying every other width, and then the best one's neighbours, helps to pay for tuning.
        coarse = self._best_ridge(trials, held_out, widths[1::2])
        at = widths.index(coarse.choices.width)
        fine = self._best_ridge(trials, held_out, widths[at - 1 : at + 2 : 2])
        ridge = min(coarse, fine, key=lambda result: self._squared_error(result.scores, held_out))
        plain = self._after_descent(ridge, trials, frozenset())
        # No network can gain more than all of the plain one's errors.
        if not self._is_clear_gain(self._errors(plain)):
            return plain
        tuned = self._after_descent(ridge, trials, options.tuned)
        return tuned if self._is_clear_gain(self._errors(plain) - self._errors(tuned)) else plain

    def _squared_error(self, scores: Array, held_out: Samples) -> float:
        return float(_squared_errors(scores, held_out.targets) @ self._error_weights)

    def _errors(self, result: SearchResult) -> Array:
        if self._options.loss is None:
            return _squared_errors(result.scores, result.held_out.targets)
        return np.asarray(class_scores(result.scores).argmax(1) != result.held_out.classes, float)

    def _is_clear_gain(self, gains: Array) -> bool:
        """Whether the held-out rows' weighted mean gain exceeds twice its standard error."""
        shares = self._error_weights / self._error_weights.sum()
        mean = shares @ gains
        return bool(self._fitter.samples.agreed(mean > 2 * np.linalg.norm(shares * (gains - mean))))

    def _after_descent(
        self, ridge: SearchResult, trials: list[_Trial], tuned: frozenset[str]
    ) -> SearchResult:
        """Return the result of the networks that descend from the best ridge, if any must."""
        if not tuned and not self._fitter.has_hinge(tuned):
            return ridge
        width, alpha = ridge.choices[:2]
        if self._has_free_width:
            width = min(float(width), _MAX_DESCENT_WIDTH * self._fitter.spread)
        if self._options.alpha is None:
            alpha = max(alpha, self._fitter.least_descent_alpha)
        choices = Choices(width, alpha, tuned, alpha)
        networks = [
            (trial, *self._fitter.descended(trial.train, trial.units.centres, choices, self._rng))
            for trial in trials
        ]
        if self._fitter.has_hinge(tuned):
            scores = [
                layer.scores(units.values(trial.held_out.X, self._options.device), trial.held_out.X)
                for trial, units, layer in networks
            ]
            return ridge._replace(choices=choices, scores=np.concatenate(scores))
        trials = [self._trial(trial.train, trial.held_out, units) for trial, units, _ in networks]
        best = self._best_ridge(trials, ridge.held_out, _WIDENINGS if self._has_free_width else [1])
        widening, alpha = best.choices[:2]
        return best._replace(choices=choices._replace(alpha=alpha, widening=float(widening)))
