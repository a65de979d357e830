"""Checks an RBF estimator's arguments, and resolves those that depend on the shape of the data."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from rnnfast._base import checks
from rnnfast._base.checks import require_finite
from rnnfast._rbf._centres import automatic_count
from rnnfast._rbf._descent import TUNABLE
from rnnfast._rbf._fitting import Hyperparameters, needs_iteration
from rnnfast._rbf._matrices import checked_rows, is_wide_and_sparse
from rnnfast._rbf._samples import Samples
from rnnfast._rbf._widths import WIDTH_RULES
from rnnfast.cluster import MAX_CLUSTERS, Points

_MAX_CENTRES = 20_000  # their Gram matrix takes 3.2 GB
_MAX_METRIC_COLUMNS = 4096
# Fewer rows cannot show a clear gain, and more columns or outputs would make the trial slow.
_MIN_ROWS_TO_TRY, _MAX_COLUMNS_TO_TRY, _MAX_OUTPUTS_TO_TRY = 2500, 128, 64


def hyperparameters(model: Any, samples: Samples, loss: str | None) -> Hyperparameters:
    if isinstance(model.centers, str) or np.ndim(model.centers) == 0:
        method, given = checks.choice("centers", model.centers, model._CENTRE_CHOICES), None
    else:
        method, given = "given", _given_centres(samples.agreed(model.centers), model, samples.X)
    alpha = _choice_or_positive("alpha", model.alpha, ("auto",))
    width = _choice_or_positive("width", model.width, ("auto", *WIDTH_RULES))
    width_scale = checks.positive("width_scale", model.width_scale)
    if isinstance(model.tune_steps, str):
        checks.choice("tune_steps", model.tune_steps, ("auto",))
        steps = None
    else:
        steps = checks.integer("tune_steps", model.tune_steps, 1)
    options = Hyperparameters(
        method,
        _unit_count(model, samples, method, given),
        width,
        width_scale if width in WIDTH_RULES else 1.0,
        None if isinstance(alpha, str) else alpha,
        checks.flag("direct", model.direct),
        model.spherical,
        model.device,
        given,
        frozenset(),
        False,
        steps,
        loss,
    )
    if options.units == 0 and not options.direct:
        raise ValueError("n_centers=0 needs direct=True, or the network has no inputs")
    return _with_tuning(options, model.tune, samples)


def _choice_or_positive(name: str, value: Any, words: tuple[str, ...]) -> str | float:
    if isinstance(value, str):
        return checks.choice(name, value, words)
    return checks.positive(name, value)


def _given_centres(centres: Any, model: Any, X: Any) -> Any:
    given = Points.of(X[:1]).checked_centres("centers", centres)
    require_finite("centers", given)
    rows = sparse.csr_array(given) if is_wide_and_sparse(X) else given
    return checked_rows(rows, model.spherical)


def _unit_count(model: Any, samples: Samples, method: str, given: Any) -> int:
    if isinstance(model.n_centers, str):
        checks.choice("n_centers", model.n_centers, ("auto",))
        count = automatic_count(samples, checks.flag("direct", model.direct))
    else:
        count = checks.integer("n_centers", model.n_centers, 0, MAX_CLUSTERS)
    if count and method == "all":
        count = len(samples.unique(samples.hashes))
    elif count and method == "given":
        count = checks.integer("the number of centers", given.shape[0], 1, _MAX_CENTRES)
    if min(count, samples.total_rows) > _MAX_CENTRES:
        raise ValueError(
            f"n_centers={model.n_centers!r} with centers={method!r} asks for {count:,} "
            f"centres, but the limit is {_MAX_CENTRES:,}: take fewer, from K-means"
        )
    return count


def _with_tuning(options: Hyperparameters, tune: Any, samples: Samples) -> Hyperparameters:
    X, is_optional = samples.X, isinstance(tune, str) and tune == "auto"
    if is_optional:
        # What the caller has fixed must stay so: a width is in X's own metric, for example.
        is_free = options.width == "auto" and options.alpha is None and not options.spherical
        tune = (
            is_free
            and options.method in ("per_class", "kmeans")
            and samples.total_rows >= _MIN_ROWS_TO_TRY
            and X.shape[1] <= _MAX_COLUMNS_TO_TRY
            and samples.targets.shape[1] <= _MAX_OUTPUTS_TO_TRY
        )
    if isinstance(tune, bool | np.bool_):
        names = list(TUNABLE) if tune else []
    else:
        names = list(tune) if isinstance(tune, list | tuple | set | frozenset) else [tune]
    if not all(isinstance(name, str) and name in TUNABLE for name in names):
        raise ValueError(f"tune must be 'auto', True, False or some of {TUNABLE}, got {tune!r}")
    tuned = frozenset(names if options.units else ())
    if (tuned or options.loss == "hinge") and (
        is_wide_and_sparse(X) or needs_iteration(X, options.direct)
    ):
        asked = "tune" if tuned else "loss='hinge'"
        raise ValueError(
            f"{asked} needs at most 512 sparse columns, or 2,048 dense ones with direct=True, "
            f"but X has {X.shape[1]:,}: reduce them first, as with TruncatedSVD"
        )
    if "metric" in tuned and X.shape[1] > _MAX_METRIC_COLUMNS:
        raise ValueError(
            f"tune must leave out 'metric' for more than {_MAX_METRIC_COLUMNS:,} columns, "
            f"and X has {X.shape[1]:,}"
        )
    return options._replace(tuned=tuned, tuning_is_optional=is_optional and bool(tuned))
