"""Gaussian RBF networks as scikit-learn estimators. See docs/rbf-networks.md."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from rnnfast._base import checks
from rnnfast._base.checks import require_finite
from rnnfast._base.types import Array
from rnnfast._rbf._base import RBFNetwork
from rnnfast._rbf._calibration import class_scores, fit_temperature, probabilities
from rnnfast._rbf._samples import TrainingSet
from rnnfast._sklearn.labels import labels_for_file, labels_from_file, require_no_missing_labels

# isort: split
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets


def _class_weights(class_weight: Any, labels: list[Any], masses: Array) -> Array:
    if class_weight is None:
        return np.ones(len(labels))
    if not isinstance(class_weight, Mapping):
        checks.choice("class_weight", class_weight, (None, "balanced"))
        return np.asarray(masses[masses > 0].mean() / np.where(masses > 0, masses, np.inf))
    # A fold may lack a class, but an unknown key beside an unweighted class is a slip.
    unknown = [key for key in class_weight if key not in labels]
    if unknown and not all(label in class_weight for label in labels):
        raise ValueError(f"class_weight names {unknown[0]!r}, which is not a class in y")
    return np.array(
        [checks.number(f"class_weight[{key!r}]", class_weight.get(key, 1), 0) for key in labels]
    )


class RBFClassifier(ClassifierMixin, RBFNetwork):  # type: ignore[misc]
    """Gaussian units, and a ridge output layer fitted to +1 for a row's class and -1 for the rest.

    `centers` is "per_class", "kmeans", "random" or "all". `width` is "auto", a number, or a rule
    ("max_distance", "nearest", "radius") that `width_scale` multiplies. `direct` adds weights from
    the inputs to the outputs. `spherical` scales rows and centres to unit length.
    """

    _CENTRE_CHOICES = ("per_class", *RBFNetwork._CENTRE_CHOICES)

    def __init__(
        self,
        n_centers: int | str = "auto",
        *,
        centers: str = "per_class",
        width: str | float = "auto",
        width_scale: float = 1.0,
        alpha: str | float = "auto",
        direct: bool = False,
        class_weight: Any = None,
        spherical: bool = False,
        random_state: Any = None,
        device: str = "cpu",
    ) -> None:
        self.n_centers = n_centers
        self.centers = centers
        self.width = width
        self.width_scale = width_scale
        self.alpha = alpha
        self.direct = direct
        self.class_weight = class_weight
        self.spherical = spherical
        self.random_state = random_state
        self.device = device

    def _checked_data(self, X: Any, y: Any) -> tuple[Any, Array]:
        require_no_missing_labels(y)
        X, y = self._validated(X, y, reset=True)
        check_classification_targets(y)
        return X, y

    def _learn(self, data: TrainingSet) -> Self:
        labels = data.labels()
        classes = np.searchsorted(labels, data.y)
        if len(labels) < 2:
            raise ValueError(f"y has only one class, {labels.tolist()[0]!r}: there must be two")
        weights = data.weights()
        masses = data.total(np.bincount(classes, weights, len(labels)))
        by_class = _class_weights(self.class_weight, labels.tolist(), masses)
        with_outputs = [1] if len(labels) == 2 else np.arange(len(labels))
        targets = np.where(classes[:, None] == with_outputs, np.int8(1), np.int8(-1))
        samples = data.samples(targets, classes, weights, by_class)
        choice = self._fit(samples, needs_trials=True)
        assert choice is not None
        self.classes_: Array = labels
        self.temperature_ = fit_temperature(choice.scores, choice.classes, choice.given_weights)
        return self

    def decision_function(self, X: Any) -> Array:
        """A score for each class; for two classes, only the second one's."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        best = class_scores(self._scores(X)).argmax(1)
        return np.asarray(self.classes_[best])

    def predict_proba(self, X: Any) -> Array:
        return probabilities(self._scores(X), self.temperature_)

    def _parameters_for_file(self) -> dict[str, Any]:
        parameters = super()._parameters_for_file()
        if isinstance(self.class_weight, Mapping):  # JSON would turn its keys into strings
            pairs = self.class_weight.items()
            parameters["class_weight"] = [[np.asarray(x).item() for x in pair] for pair in pairs]
        return parameters

    def _fitted(self) -> tuple[dict[str, Any], dict[str, Array]]:
        fitted, tensors = super()._fitted()
        return fitted | labels_for_file(self.classes_) | {"temperature": self.temperature_}, tensors

    def _restore(self, fitted: dict[str, Any], tensors: dict[str, Array]) -> None:
        super()._restore(fitted, tensors)
        if isinstance(self.class_weight, list):
            self.class_weight = dict(self.class_weight)
        self.classes_ = labels_from_file(fitted, max(len(self.intercept_), 2))
        self.temperature_ = checks.positive("temperature", fitted["temperature"])


class RBFRegressor(MultiOutputMixin, RegressorMixin, RBFNetwork):  # type: ignore[misc]
    """Gaussian units and a ridge output layer, for one target or several.

    The arguments are `RBFClassifier`'s, without what concerns classes.
    """

    def __init__(
        self,
        n_centers: int | str = "auto",
        *,
        centers: str = "kmeans",
        width: str | float = "auto",
        width_scale: float = 1.0,
        alpha: str | float = "auto",
        direct: bool = False,
        spherical: bool = False,
        random_state: Any = None,
        device: str = "cpu",
    ) -> None:
        self.n_centers = n_centers
        self.centers = centers
        self.width = width
        self.width_scale = width_scale
        self.alpha = alpha
        self.direct = direct
        self.spherical = spherical
        self.random_state = random_state
        self.device = device

    def _checked_data(self, X: Any, y: Any) -> tuple[Any, Array]:
        # y is checked here, because scikit-learn's message would not name the row.
        if y is not None:
            y = check_array(y, ensure_2d=False, dtype=np.float64, ensure_all_finite=False)
            require_finite("y", y)
        X, y = self._validated(X, y, reset=True, multi_output=True)
        return X, y

    def _learn(self, data: TrainingSet) -> Self:
        y = data.y
        classes = np.zeros(len(y), int)
        samples = data.samples(y.reshape(len(y), -1), classes, data.weights(), np.ones(1))
        self._fit(samples, needs_trials=False)
        self._is_flat = y.ndim == 1
        return self

    def predict(self, X: Any) -> Array:
        scores = self._scores(X)
        return scores[:, 0] if self._is_flat else scores

    def _fitted(self) -> tuple[dict[str, Any], dict[str, Array]]:
        fitted, tensors = super()._fitted()
        return fitted | {"flat": self._is_flat}, tensors

    def _restore(self, fitted: dict[str, Any], tensors: dict[str, Array]) -> None:
        super()._restore(fitted, tensors)
        self._is_flat = checks.flag("flat", fitted["flat"])
