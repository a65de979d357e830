"""Recurrent networks as scikit-learn estimators. See docs/sequences.md."""

from __future__ import annotations

from typing import Any

import numpy as np

from rnnfast._base import checks
from rnnfast._base.checks import items_of
from rnnfast._base.types import Array
from rnnfast._sklearn.labels import labels_for_file, labels_from_file, require_no_missing_labels
from rnnfast._tasks.frames import moments
from rnnfast._tasks.objectives import OF_CLASSES, OF_VALUES, Objective, of_frames
from rnnfast.sequence._base import SequenceEstimator

# isort: split
from scipy.special import softmax
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets


def _require_count(targets: Any, lengths: Array) -> None:
    if len(targets) != len(lengths):
        raise ValueError(f"X has {len(lengths)} sequences, but y has {len(targets)} targets")


class _WithClasses(SequenceEstimator):
    def _take_classes(self, labels: Any) -> Array:
        require_no_missing_labels(labels)
        labels = column_or_1d(labels, warn=True)
        check_classification_targets(labels)
        self.classes_, classes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y has only one class, {labels.tolist()[0]!r}: there must be two")
        return np.asarray(classes)

    def _fitted(self) -> tuple[dict[str, Any], dict[str, Array]]:
        fitted, tensors = super()._fitted()
        return fitted | labels_for_file(self.classes_), tensors

    def _restore(self, fitted: dict[str, Any], tensors: dict[str, Array]) -> None:
        super()._restore(fitted, tensors)
        self.classes_ = labels_from_file(fitted, self.network_.output.out_features)


class SequenceClassifier(ClassifierMixin, _WithClasses):  # type: ignore[misc]
    """A label for each sequence."""

    def _take_targets(self, y: Any, lengths: Array) -> tuple[Any, int, Objective, Array]:
        classes = self._take_classes(y)
        _require_count(classes, lengths)
        return classes, len(self.classes_), OF_CLASSES, classes

    def predict(self, X: Any) -> Array:
        best = self._scores(X).argmax(1)
        return np.asarray(self.classes_[best])

    def predict_proba(self, X: Any) -> Array:
        return np.asarray(softmax(self._scores(X).astype(np.float64), 1))


class SequenceTagger(_WithClasses):
    """A label for each step. y and the results are lists, with an array for each sequence."""

    _has_pooling = False

    def _take_targets(self, y: Any, lengths: Array) -> tuple[Any, int, Objective, Array]:
        classes = self._take_classes(self._joined(y, lengths))
        targets = np.split(classes, lengths.cumsum()[:-1])
        return targets, len(self.classes_), of_frames(), np.zeros(len(lengths), int)

    def predict(self, X: Any) -> list[Array]:
        best = [scores.argmax(1) for scores in self._scores(X)]
        return [self.classes_[classes] for classes in best]

    def predict_proba(self, X: Any) -> list[Array]:
        return [softmax(scores.astype(np.float64), 1) for scores in self._scores(X)]

    def score(self, X: Any, y: Any) -> float:
        """The share of all steps that get their label."""
        found = self.predict(X)
        wanted = self._joined(y, np.array([len(labels) for labels in found]))
        return float(np.mean(np.concatenate(found) == np.asarray(wanted)))

    @staticmethod
    def _joined(y: Any, lengths: Array) -> list[Any]:
        rows = items_of("y", y, "a list with the labels of each sequence")
        _require_count(rows, lengths)
        joined = []
        for index, (row, length) in enumerate(zip(rows, lengths, strict=True)):
            labels = items_of(f"y[{index}]", list(row) if isinstance(row, str) else row, "a list")
            if len(labels) != length:
                raise ValueError(
                    f"y[{index}] has {len(labels)} labels, but X[{index}] has {length} steps"
                )
            joined += labels
        return joined


class SequenceRegressor(MultiOutputMixin, RegressorMixin, SequenceEstimator):  # type: ignore[misc]
    """One number, or several, for each sequence."""

    def _take_targets(self, y: Any, lengths: Array) -> tuple[Any, int, Objective, Array]:
        y = check_array(y, ensure_2d=False, dtype=np.float64, ensure_all_finite=False)
        _require_count(y, lengths)
        self._is_flat, y = y.ndim == 1, y.reshape(len(y), -1)
        checks.require_finite("y", y)
        self._mean, self._spread = moments([y])
        return (y - self._mean) / self._spread, y.shape[1], OF_VALUES, np.zeros(len(y), int)

    def predict(self, X: Any) -> Array:
        values: Array = self._scores(X) * self._spread + self._mean
        return values[:, 0] if self._is_flat else values

    def _fitted(self) -> tuple[dict[str, Any], dict[str, Array]]:
        fitted, tensors = super()._fitted()
        scales = {"target_mean": self._mean, "target_spread": self._spread}
        return fitted | {"flat": self._is_flat}, tensors | scales

    def _restore(self, fitted: dict[str, Any], tensors: dict[str, Array]) -> None:
        super()._restore(fitted, tensors)
        shape = (self.network_.output.out_features,)
        self._is_flat = checks.flag("flat", fitted["flat"])
        self._mean, self._spread = (
            checks.require_shape(name, checks.floats(name, tensors[name]), shape)
            for name in ("target_mean", "target_spread")
        )
