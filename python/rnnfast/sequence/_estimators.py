"""The sequence classifier, tagger and regressor."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from rnnfast._base import checks
from rnnfast._base.checks import items_of
from rnnfast._base.docstrings import filled
from rnnfast._base.types import Array
from rnnfast._sklearn.labels import labels_for_file, labels_from_file, require_no_missing_labels
from rnnfast._tasks.frames import moments
from rnnfast._tasks.objectives import CLASSIFICATION, REGRESSION, Objective, frame_tagging
from rnnfast.sequence import _docs
from rnnfast.sequence._base_estimator import SequenceEstimator
from rnnfast.sequence._encoding import Sequences

# isort: split
from scipy.special import softmax
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

_with_shared_docs = filled(
    parameters=_docs.PARAMETERS, attributes=_docs.ATTRIBUTES, sequences=_docs.SEQUENCES
)


def _require_count(targets: Any, lengths: Array) -> None:
    if len(targets) != len(lengths):
        raise ValueError(f"X has {len(lengths)} sequences, but y has {len(targets)} targets")


class _WithClasses(SequenceEstimator):
    """The labels' encoding and storage, which the classifier and the tagger share."""

    def _encode_labels(self, labels: Any) -> Array:
        """Set `classes_`, and return each label's index in it."""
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


@_with_shared_docs
class SequenceClassifier(ClassifierMixin, _WithClasses):  # type: ignore[misc]
    """A recurrent network that gives each sequence a label, as a scikit-learn classifier.

    The sequences hold features, token ids or characters, and may differ in length. The recurrent
    layer's outputs are pooled over the steps, and a linear layer is trained on them with the
    cross-entropy loss. `score` is the accuracy.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    $attributes

    Examples
    --------
    >>> import numpy as np
    >>> import rnnfast as rf
    >>> X = [np.linspace(-end, end, steps) for steps in range(4, 12) for end in (1, -1)]
    >>> y = ["rises", "falls"] * 8
    >>> model = rf.SequenceClassifier("GRU", hidden_size=16, epochs=40, random_state=0).fit(X, y)
    >>> model.predict([np.linspace(1, -1, 6)]).tolist()
    ['falls']
    """

    def _prepare_targets(self, y: Any, lengths: Array) -> tuple[Any, int, Objective, Array]:
        classes = self._encode_labels(y)
        _require_count(classes, lengths)
        return classes, len(self.classes_), CLASSIFICATION, classes

    @_with_shared_docs
    def predict(self, X: Sequences) -> Array:
        """Predict the most probable class of each sequence.

        Parameters
        ----------
        $sequences

        Returns
        -------
        ndarray of shape (n_sequences,)
            Labels from `classes_`.

        Examples
        --------
        >>> import rnnfast as rf
        >>> model = rf.SequenceClassifier(hidden_size=8, epochs=30, random_state=0)
        >>> model.fit(["aaa", "aa", "bb", "bbb"], [0, 0, 1, 1]).predict(["bbbb"]).tolist()
        [1]
        """
        best = self._scores(X).argmax(1)
        return np.asarray(self.classes_[best])

    @_with_shared_docs
    def predict_proba(self, X: Sequences) -> Array:
        """Estimate the classes' probabilities for each sequence.

        Parameters
        ----------
        $sequences

        Returns
        -------
        ndarray of shape (n_sequences, n_classes)
            A column for each of `classes_`.

        Examples
        --------
        >>> import rnnfast as rf
        >>> model = rf.SequenceClassifier(hidden_size=8, epochs=2, random_state=0)
        >>> probabilities = model.fit(["aa", "bb"], [0, 1]).predict_proba(["ab"])
        >>> probabilities.shape, round(float(probabilities.sum()), 3)
        ((1, 2), 1.0)
        """
        return np.asarray(softmax(self._scores(X).astype(np.float64), 1))


@_with_shared_docs
class SequenceTagger(_WithClasses):
    """A recurrent network that gives each step a label, as a scikit-learn estimator.

    The sequences hold features, token ids or characters, and may differ in length. y and the
    predictions are lists, with the labels of one sequence in each item. A linear layer is trained
    on each step's output with the cross-entropy loss.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    $attributes

    Examples
    --------
    Tag letters as vowels or consonants. A string in y stands for its characters.

    >>> import rnnfast as rf
    >>> words, tags = ["banana", "anna", "nab"], ["CVCVCV", "VCCV", "CVC"]
    >>> model = rf.SequenceTagger(hidden_size=16, epochs=40, random_state=0).fit(words, tags)
    >>> model.predict(["ban"])[0].tolist()
    ['C', 'V', 'C']
    """

    _has_pooling = False

    def _prepare_targets(self, y: Any, lengths: Array) -> tuple[Any, int, Objective, Array]:
        classes = self._encode_labels(self._flat_labels(y, lengths))
        targets = np.split(classes, lengths.cumsum()[:-1])
        return targets, len(self.classes_), frame_tagging(), np.zeros(len(lengths), int)

    @_with_shared_docs
    def predict(self, X: Sequences) -> list[Array]:
        """Predict the most probable class of each step.

        Parameters
        ----------
        $sequences

        Returns
        -------
        list of ndarray
            For each sequence, an array of shape (steps,) with labels from `classes_`.

        Examples
        --------
        >>> import rnnfast as rf
        >>> model = rf.SequenceTagger(hidden_size=8, epochs=2, random_state=0).fit(["ab"], ["VC"])
        >>> [labels.shape for labels in model.predict(["abba", "b"])]
        [(4,), (1,)]
        """
        best = [scores.argmax(1) for scores in self._scores(X)]
        return [self.classes_[classes] for classes in best]

    @_with_shared_docs
    def predict_proba(self, X: Sequences) -> list[Array]:
        """Estimate the classes' probabilities for each step.

        Parameters
        ----------
        $sequences

        Returns
        -------
        list of ndarray
            For each sequence, an array of shape (steps, n_classes), in the order of `classes_`.

        Examples
        --------
        >>> import rnnfast as rf
        >>> model = rf.SequenceTagger(hidden_size=8, epochs=2, random_state=0).fit(["ab"], ["VC"])
        >>> [steps.shape for steps in model.predict_proba(["abba", "b"])]
        [(4, 2), (1, 2)]
        """
        return [softmax(scores.astype(np.float64), 1) for scores in self._scores(X)]

    @_with_shared_docs
    def score(self, X: Sequences, y: Iterable[Iterable[object]]) -> float:
        """Compute the accuracy over the steps of all the sequences.

        Parameters
        ----------
        $sequences
        y : list of length n_sequences
            For each sequence, the true label of each step.

        Returns
        -------
        float
            The fraction of the steps whose label is predicted.

        Examples
        --------
        >>> import rnnfast as rf
        >>> model = rf.SequenceTagger(hidden_size=8, epochs=30, random_state=0).fit(["ab"], ["VC"])
        >>> float(model.score(["ab"], ["VV"]))
        0.5
        """
        found = self.predict(X)
        wanted = self._flat_labels(y, np.array([len(labels) for labels in found]))
        return float(np.mean(np.concatenate(found) == np.asarray(wanted)))

    @staticmethod
    def _flat_labels(y: Any, lengths: Array) -> list[Any]:
        """Return the labels of all the steps in one list, after checking each sequence's count."""
        rows = items_of("y", y, "a list with the labels of each sequence")
        _require_count(rows, lengths)
        flat = []
        for index, (row, length) in enumerate(zip(rows, lengths, strict=True)):
            labels = items_of(f"y[{index}]", list(row) if isinstance(row, str) else row, "a list")
            if len(labels) != length:
                raise ValueError(
                    f"y[{index}] has {len(labels)} labels, but X[{index}] has {length} steps"
                )
            flat += labels
        return flat


@_with_shared_docs
class SequenceRegressor(MultiOutputMixin, RegressorMixin, SequenceEstimator):  # type: ignore[misc]
    """A recurrent network that predicts numbers for each sequence, as a scikit-learn regressor.

    The sequences hold features, token ids or characters, and may differ in length. The recurrent
    layer's outputs are pooled over the steps, and a linear layer is trained on them with the
    squared error of the standardised targets. `score` is R².

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $attributes

    Examples
    --------
    >>> import numpy as np
    >>> import rnnfast as rf
    >>> rng = np.random.default_rng(0)
    >>> X = [rng.normal(size=rng.integers(3, 8)) for _ in range(32)]
    >>> y = [x.mean() for x in X]
    >>> model = rf.SequenceRegressor(hidden_size=16, pooling="mean", epochs=60, random_state=0)
    >>> bool(model.fit(X, y).score(X, y) > 0.8)
    True
    """

    def _prepare_targets(self, y: Any, lengths: Array) -> tuple[Any, int, Objective, Array]:
        y = check_array(y, ensure_2d=False, dtype=np.float64, ensure_all_finite=False)
        _require_count(y, lengths)
        self._is_flat, y = y.ndim == 1, y.reshape(len(y), -1)
        checks.require_finite("y", y)
        self._mean, self._spread = moments([y])
        return (y - self._mean) / self._spread, y.shape[1], REGRESSION, np.zeros(len(y), int)

    @_with_shared_docs
    def predict(self, X: Sequences) -> Array:
        """Predict the targets of each sequence.

        Parameters
        ----------
        $sequences

        Returns
        -------
        ndarray of shape (n_sequences,) or (n_sequences, n_targets)
            The predictions, on the scale of the y that `fit` was given, and with as many axes.

        Examples
        --------
        >>> import rnnfast as rf
        >>> model = rf.SequenceRegressor(hidden_size=8, epochs=2, random_state=0)
        >>> model.fit(["a", "abb"], [[1, 0], [1, 2]]).predict(["ab", "b", ""]).shape
        (3, 2)
        """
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
