"""Fits a network, after trials on held-out rows for what was left to "auto"."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from rnnfast._base.types import Array
from rnnfast._rbf._blas import side_by_side
from rnnfast._rbf._centres import choose_centres
from rnnfast._rbf._krylov import DualEquations
from rnnfast._rbf._matrices import chunks, is_wide_and_sparse
from rnnfast._rbf._ridge import Layer, NormalEquations
from rnnfast._rbf._samples import Samples
from rnnfast._rbf._units import activations, distances, gaussians
from rnnfast._rbf._widths import candidate_widths, spread_of, widths_by_rule

_FOLDS = 5
_ENOUGH_HELD_OUT = 500
# These bound the trials' time and memory, whatever the size of the final network.
_MAX_TRIAL_ROWS = 10_000
_MAX_TRIAL_CENTRES = 1500
_MAX_WIDTHS_AT_ONCE = 4
_MIN_CENTRES_FOR_THREADS = 128
_MAX_DENSE_DIRECT_COLUMNS = 2048
# Per unit of a row's mean weight. The iterative solver would be slow to reach the smallest.
_ALPHAS = np.logspace(-9, 4, 27)
_ITERATIVE_ALPHAS = np.logspace(-0.5, 1.5, 9)


class Settings(NamedTuple):
    method: str
    units: int
    width: str | float
    width_scale: float
    alpha: float | None
    direct: bool
    spherical: bool
    device: str


class Choice(NamedTuple):
    width: str | float
    alpha: float
    classes: Array  # of the rows that were held out
    given_weights: Array
    scores: Array  # from networks that never saw those rows


class _Trial(NamedTuple):
    train: Samples
    held_out: Samples
    centres: Any
    train_distances: Array
    held_out_distances: Array


class Fitting:
    def __init__(self, samples: Samples, settings: Settings, seed: int) -> None:
        self._samples, self._settings = samples, settings
        # Apart, so that the centres do not depend on whether there were trials.
        self._trial_rng, self._final_rng = np.random.default_rng(seed).spawn(2)
        self._spread = spread_of(samples)
        self._mean_weight = samples.mass / samples.total_rows
        # Beside units, the direct inputs must have no scale of their own.
        self._direct_scale = settings.direct / (self._spread if settings.units else 1)
        self._is_iterative = settings.direct and (
            is_wide_and_sparse(samples.X) or samples.X.shape[1] > _MAX_DENSE_DIRECT_COLUMNS
        )

    def _centres(self, samples: Samples, count: int, rng: np.random.Generator) -> Any:
        settings = self._settings
        return choose_centres(
            samples, settings.method, count, settings.spherical, settings.device, rng
        )

    def _widths(self, width: str | float, centres: Any, samples: Samples) -> Array:
        if centres.shape[0] == 0:
            return np.empty(0)
        return self._settings.width_scale * widths_by_rule(width, centres, samples, self._spread)

    def _splits(self, samples: Samples) -> list[tuple[Array, Array]]:
        """As many stratified folds as it takes to hold out enough rows."""
        most = _MAX_TRIAL_CENTRES if self._settings.method == "all" else _MAX_TRIAL_ROWS
        rows = self._trial_rng.permutation(samples.rows)[:most]
        if len(rows) == 1:
            return [(rows, rows)]
        rows = rows[np.argsort(samples.classes[rows], kind="stable")]
        folds = np.arange(len(rows)) % _FOLDS
        needed = min(-(-_ENOUGH_HELD_OUT * _FOLDS // len(rows)), _FOLDS, len(rows))
        return [(rows[folds != fold], rows[folds == fold]) for fold in range(needed)]

    def _trial(self, train: Samples, held_out: Samples) -> _Trial:
        """With centres of its own: the final ones have seen the held-out rows and their classes."""
        count = min(self._settings.units, _MAX_TRIAL_CENTRES)
        centres = self._centres(train, count, self._trial_rng)
        lengths = (distances(part.X, centres, self._settings.device) for part in (train, held_out))
        return _Trial(train, held_out, centres, *lengths)

    def _alphas(self, iterative: bool) -> Array:
        if self._settings.alpha is not None:
            return np.array([self._settings.alpha])
        scale = self._mean_weight * (1 if self._settings.units else self._spread**2)
        return np.asarray(scale * (_ITERATIVE_ALPHAS if iterative else _ALPHAS))

    def _scores(self, trial: _Trial, width: str | float, iterative: bool) -> Array:
        """(alphas, held-out rows, outputs). Direct weights that need iteration are left out
        unless `iterative`."""
        widths, alphas = self._widths(width, trial.centres, trial.train), self._alphas(iterative)
        hidden = gaussians(trial.train_distances, widths)
        if iterative:
            layers = DualEquations(trial.train, hidden, self._direct_scale).solve_roughly(alphas)
        else:
            scale = 0 if self._is_iterative else self._direct_scale
            equations = NormalEquations(trial.train, hidden.__getitem__, len(widths), scale)
            layers = equations.solve(alphas)
        hidden = gaussians(trial.held_out_distances, widths).astype(np.float64)
        return np.array([layer.scores(hidden, trial.held_out.X) for layer in layers])

    def choose(self) -> Choice:
        """The width and alpha with the least weighted squared error on held-out rows.

        The trials are small, so they run whole in every process, on a sample of the rows.
        """
        samples = self._samples.pooled(_MAX_TRIAL_ROWS)
        splits = self._splits(samples)
        trials = [self._trial(*map(samples.take, split)) for split in splits]
        rows = np.concatenate([held_out for _, held_out in splits])
        # Class weights count by half: alone, they leave the choice to a few rows of rare classes.
        shares = (samples.shares + samples.given_weights / samples.given_weights.sum())[rows]
        targets, truth = samples.targets[rows], (samples.classes[rows], samples.given_weights[rows])

        def attempt(width: str | float, iterative: bool = False) -> tuple[float, Choice]:
            scores = np.concatenate([self._scores(trial, width, iterative) for trial in trials], 1)
            errors = np.square(scores - targets).sum(2) @ shares
            best = errors.argmin()
            return errors[best], Choice(width, self._alphas(iterative)[best], *truth, scores[best])

        width = self._settings.width
        if width == "auto" and self._settings.units:
            candidates = candidate_widths(trials[0].held_out_distances, self._spread)
            is_small = trials[0].centres.shape[0] < _MIN_CENTRES_FOR_THREADS
            results = side_by_side(
                attempt, list(candidates), 1 if is_small else _MAX_WIDTHS_AT_ONCE
            )
            _, choice = min(results, key=lambda result: result[0])
            if not self._is_iterative:
                return choice
            width = choice.width
        return attempt(width, self._is_iterative)[1]

    def finish(self, width: str | float, alpha: float) -> tuple[Any, Array, Layer]:
        """The centres, their widths and the output layer, from all the rows."""
        samples = self._samples
        centres = self._centres(samples, self._settings.units, self._final_rng)
        widths = self._widths(width, centres, samples)

        def hidden(rows: slice) -> Array:
            return activations(samples.X[rows], centres, widths, self._settings.device)

        equations: DualEquations | NormalEquations
        if self._is_iterative:
            whole = np.vstack([hidden(part) for part in chunks(samples.rows, len(widths))])
            equations = DualEquations(samples, whole, self._direct_scale)
        else:
            equations = NormalEquations(samples, hidden, len(widths), self._direct_scale)
        return centres, widths, equations.solve(np.array([alpha]))[0]
