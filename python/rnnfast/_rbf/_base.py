"""What the RBF classifier and regressor share: arguments, scores and their part of a file."""

from __future__ import annotations

import warnings
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from rnnfast._base import checks
from rnnfast._base.checks import require_finite
from rnnfast._base.types import Array
from rnnfast._distributed import joined
from rnnfast._gpu.extension import checked_device
from rnnfast._rbf._blas import one_blas_thread
from rnnfast._rbf._centres import automatic_count
from rnnfast._rbf._fitting import Choice, Fitting, Settings
from rnnfast._rbf._matrices import checked_csr, checked_rows, chunks
from rnnfast._rbf._ridge import Layer
from rnnfast._rbf._samples import Samples, TrainingSet
from rnnfast._rbf._units import activations
from rnnfast._rbf._widths import RULES
from rnnfast._sklearn.estimator import Estimator, require_on_host, seed_of
from rnnfast.cluster import MAX_CLUSTERS, is_sparse, require_dense

_MAX_CENTRES = 20_000  # their Gram matrix takes 3.2 GB


def _word_or_positive(name: str, value: Any, words: tuple[str, ...]) -> str | float:
    if isinstance(value, str):
        return checks.choice(name, value, words)
    return checks.positive(name, value)


def _finite(tensors: dict[str, Array], name: str, shape: tuple[int, ...]) -> Array:
    array = checks.require_shape(name, checks.floats(name, tensors[name]), shape)
    require_finite(name, array)
    return array


class RBFNetwork(Estimator):
    _CENTRE_CHOICES: tuple[str, ...] = ("kmeans", "random", "all")
    n_centers: int | str
    centers: str
    width: str | float
    width_scale: float
    alpha: str | float
    direct: bool
    spherical: bool
    random_state: Any
    device: str

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, comm: Any = None) -> Self:
        """With `comm`, these are this rank's rows."""
        with joined(comm) as ranks, self._all_or_nothing(), one_blas_thread():
            # The seed is taken from the first rank, so it may differ.
            ranks.require_same(self.get_params() | {"random_state": None})
            with ranks.failing_together():
                require_on_host(self, y)
                X, y = self._checked_data(X, y)
                X = self._rows(X)
            ranks.require_same(self._column_names())
            return self._learn(TrainingSet(X, y, sample_weight, ranks))

    def _checked_data(self, X: Any, y: Any) -> tuple[Any, Array]:
        raise NotImplementedError

    def _learn(self, data: TrainingSet) -> Self:
        raise NotImplementedError

    def _rows(self, X: Any) -> Any:
        require_dense(X, checked_device(self.device))
        return checked_rows(X, checks.flag("spherical", self.spherical))

    def _count(self, samples: Samples) -> int:
        if isinstance(self.n_centers, str):
            checks.choice("n_centers", self.n_centers, ("auto",))
            count = automatic_count(samples, checks.flag("direct", self.direct))
        else:
            count = checks.integer("n_centers", self.n_centers, 0, MAX_CLUSTERS)
        if count and self.centers == "all":
            count = len(samples.unique(samples.fingerprints))
        if min(count, samples.total_rows) > _MAX_CENTRES:
            raise ValueError(
                f"n_centers={self.n_centers!r} with centers={self.centers!r} asks for {count:,} "
                f"centres, but the limit is {_MAX_CENTRES:,}: take fewer, from K-means"
            )
        return count

    def _settings(self, samples: Samples) -> Settings:
        alpha = _word_or_positive("alpha", self.alpha, ("auto",))
        settings = Settings(
            checks.choice("centers", self.centers, self._CENTRE_CHOICES),
            self._count(samples),
            _word_or_positive("width", self.width, ("auto", *RULES)),
            checks.positive("width_scale", self.width_scale),
            None if isinstance(alpha, str) else alpha,
            checks.flag("direct", self.direct),
            self.spherical,
            self.device,
        )
        if settings.units == 0 and not settings.direct:
            raise ValueError("n_centers=0 needs direct=True, or the network has no inputs")
        if settings.width not in RULES:
            return settings._replace(width_scale=1.0)
        return settings

    def _fit(self, samples: Samples, needs_trials: bool) -> Choice | None:
        settings = self._settings(samples)
        fitting = Fitting(samples, settings, samples.agreed(seed_of(self.random_state)))
        width, alpha, choice = settings.width, settings.alpha, None
        if needs_trials or alpha is None or (width == "auto" and settings.units):
            choice = fitting.choose()
            width, alpha = choice.width, choice.alpha
        self._store(*fitting.finish(width, alpha), alpha)
        if self.n_centers != "auto" and len(self.widths_) < settings.units:
            message = (
                f"n_centers is {settings.units}, but X has distinct rows for only "
                f"{len(self.widths_)}"
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return choice

    def _store(self, centres: Any, widths: Array, layer: Layer, alpha: float) -> None:
        self.centers_, self.widths_, self.alpha_ = centres, widths, float(alpha)
        self.coef_, self.direct_coef_ = layer.unit_weights.T, layer.direct_weights.T
        self.intercept_ = layer.bias

    def _scores(self, X: Any) -> Array:
        X = self._rows(self._validated(X, reset=False))
        layer = Layer(self.coef_.T, self.direct_coef_.T, self.intercept_)
        width = len(self.widths_) + (0 if is_sparse(X) else X.shape[1])
        parts = (X[part] for part in chunks(X.shape[0], width))
        if is_sparse(self.centers_) and checked_device(self.device) != "cpu":
            raise ValueError("the centres are sparse, so device must be 'cpu'")
        units = self.centers_, self.widths_, self.device
        with one_blas_thread():
            return np.vstack([layer.scores(activations(part, *units), part) for part in parts])

    def _fitted(self) -> tuple[dict[str, Any], dict[str, Array]]:
        centres = self.centers_
        tensors = {
            "centers": centres.data if is_sparse(centres) else centres,
            "widths": self.widths_,
            "unit_weights": self.coef_.T,
            "direct_weights": self.direct_coef_.T,
            "bias": self.intercept_,
        }
        if is_sparse(centres):
            tensors |= {"center_columns": centres.indices, "center_starts": centres.indptr}
        return {"alpha": self.alpha_}, tensors

    def _restore(self, fitted: dict[str, Any], tensors: dict[str, Array]) -> None:
        count, columns, outputs = tensors["widths"].size, self.n_features_in_, tensors["bias"].size
        checks.integer("the number of outputs", outputs, 1)
        checks.flag("spherical", self.spherical)
        if "center_starts" in tensors:
            at, starts = tensors["center_columns"], tensors["center_starts"]
            if at.dtype.kind != "i" or starts.dtype.kind != "i":
                raise ValueError("center_columns and center_starts must be integers")
            arrays = _finite(tensors, "centers", (at.size,)), at.copy(), starts.copy()
            centres = checked_csr("centers", arrays, (count, columns))
        else:
            centres = _finite(tensors, "centers", (count, columns))
        widths = _finite(tensors, "widths", (count,))
        checks.positive("widths", widths.min(initial=1))
        direct_rows = columns if tensors["direct_weights"].size else 0
        layer = Layer(
            _finite(tensors, "unit_weights", (count, outputs)),
            _finite(tensors, "direct_weights", (direct_rows, outputs)),
            _finite(tensors, "bias", (outputs,)),
        )
        self._store(centres, widths, layer, checks.positive("alpha", fitted["alpha"]))
