"""Fits a network whose choices are made: its centres, widths, descent and output layer."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from rnnfast._base.chunks import chunks
from rnnfast._base.types import Array
from rnnfast._base.warning import warn
from rnnfast._rbf._centres import choose_centres
from rnnfast._rbf._conjugate_gradients import PrimalEquations
from rnnfast._rbf._descent import Objective, automatic_steps, descend
from rnnfast._rbf._krylov import DualEquations
from rnnfast._rbf._matrices import is_wide_and_sparse
from rnnfast._rbf._ridge import NormalEquations, OutputLayer
from rnnfast._rbf._samples import Samples
from rnnfast._rbf._units import Units
from rnnfast._rbf._widths import spread_of, widths_by_rule
from rnnfast.cluster import common_dtype

_MAX_DENSE_DIRECT_COLUMNS = 2048
_MAX_DESCENT_ROWS = 200_000  # Several ranks pool this many, and one descent serves them all.
# A smaller alpha, as a multiple of a row's mean weight, gives large weights that cancel. The noisy
# steps of a descent would upset them.
_MIN_DESCENT_ALPHA = 0.01
_MAX_DUAL_ROWS = 200_000  # Beyond this, the Lanczos basis could take gigabytes.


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
    given_centres: Any  # for the method "given"
    tuned: frozenset[str]
    tuning_is_optional: bool  # If true, the held-out rows decide whether to tune.
    steps: int | None  # None for "auto"
    loss: str | None  # None in regression


class Choices(NamedTuple):
    """The values of everything that may be "auto"."""

    width: str | float
    alpha: float
    tuned: frozenset[str] = frozenset()
    descent_alpha: float = 0.0
    widening: float = 1.0  # multiplies the widths after a descent, before the last ridge


def needs_iteration(X: Any, direct: bool) -> bool:
    """Whether the direct weights are too many for the normal equations."""
    return direct and (is_wide_and_sparse(X) or X.shape[1] > _MAX_DENSE_DIRECT_COLUMNS)


class NetworkFitter:
    """Fits the final network to `samples`, and trial networks to some of them."""

    def __init__(self, samples: Samples, options: Hyperparameters) -> None:
        self.samples, self.options = samples, options
        self.spread = spread_of(samples)
        self.mean_weight = samples.total_weight / samples.total_rows
        self.least_descent_alpha = _MIN_DESCENT_ALPHA * self.mean_weight
        # Direct inputs share alpha with the units, so they are scaled to a total variance of 1.
        if not options.direct:
            self.direct_scale = 0.0
        elif options.units:
            self.direct_scale = 1 / self.spread
        else:
            self.direct_scale = 1.0
        self.is_iterative = needs_iteration(samples.X, options.direct)

    def centres(self, samples: Samples, count: int, rng: np.random.Generator) -> Any:
        options = self.options
        if options.method == "given":
            return options.given_centres[np.linspace(0, options.units - 1, count, dtype=int)]
        return choose_centres(
            samples, options.method, count, options.spherical, options.device, rng
        )

    def widths(self, width: str | float, centres: Any, samples: Samples) -> Array:
        if centres.shape[0] == 0:
            return np.empty(0)
        by_rule = widths_by_rule(width, centres, samples, self.spread)
        return self.options.width_scale * by_rule

    def has_hinge(self, tuned: frozenset[str]) -> bool:
        return self.options.loss == "hinge" or (self.options.loss == "auto" and bool(tuned))

    def fit_final(self, choices: Choices, rng: np.random.Generator) -> tuple[Units, OutputLayer]:
        """Fit on all the rows."""
        samples = self.samples
        centres = self.centres(samples, self.options.units, rng)
        if self.has_hinge(choices.tuned):
            return self.descended(samples, centres, choices, rng)
        if choices.tuned:
            units = self.descended(samples, centres, choices, rng)[0]
            units = units._replace(widths=choices.widening * units.widths)
        else:
            units = Units(centres, self.widths(choices.width, centres, samples))
        return units, self._ridge(samples, units, choices.alpha)

    def descended(
        self, samples: Samples, centres: Any, choices: Choices, rng: np.random.Generator
    ) -> tuple[Units, OutputLayer]:
        units, alpha = (
            Units(centres, self.widths(choices.width, centres, samples)),
            choices.descent_alpha,
        )
        start = self._ridge(samples, units, max(alpha, self.least_descent_alpha))
        hinge = self.has_hinge(choices.tuned)
        objective = Objective(choices.tuned, hinge, alpha / samples.total_weight, self.direct_scale)
        is_optional = self.options.tuning_is_optional and bool(choices.tuned)
        steps = self.options.steps or automatic_steps(samples.total_rows, is_optional)
        pool = samples.pooled(_MAX_DESCENT_ROWS)
        network: tuple[Units, OutputLayer] = samples.agreed(
            descend(pool, units, start, self.spread, objective, steps, rng)
        )
        return network

    def _ridge(self, samples: Samples, hidden_layer: Units, alpha: float) -> OutputLayer:
        def hidden(rows: slice) -> Array:
            return hidden_layer.values(samples.X[rows], self.options.device)

        units, scale = len(hidden_layer.widths), self.direct_scale
        if not self.is_iterative:
            return next(NormalEquations(samples, hidden, units, scale).solve(np.array([alpha])))
        if samples.total_rows > _MAX_DUAL_ROWS:
            layer, converged = PrimalEquations(samples, hidden, units, scale).solve(alpha)
        else:
            whole = np.empty((samples.rows, units), common_dtype(samples.X, hidden_layer.centres))
            for part in chunks(samples.rows, units):
                whole[part] = hidden(part)
            layer, converged = DualEquations(samples, whole, scale).solve(alpha)
        if not converged:
            message = "the direct weights did not converge: raise alpha, or scale X's columns"
            warn(message, ConvergenceWarning)
        return layer
