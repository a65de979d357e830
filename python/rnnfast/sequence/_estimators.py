"""The sequence classifier, tagger and regressor."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from rnnfast._base import checks
from rnnfast._base.checks import items_of
from rnnfast._base.docstrings import filled
from rnnfast._base.types import Array, RandomState
from rnnfast._sklearn.class_weights import class_weights
from rnnfast._sklearn.labels import labels_for_file, labels_from_file, require_no_missing_labels
from rnnfast._tasks.cells import CellLike
from rnnfast._tasks.frames import moments
from rnnfast._tasks.objectives import CLASSIFICATION, REGRESSION, Objective, frame_tagging
from rnnfast.cluster import row_weights
from rnnfast.layers import Recurrent
from rnnfast.sequence import _docs
from rnnfast.sequence._base_estimator import SequenceEstimator
from rnnfast.sequence._encoding import Sequences
from rnnfast.sequence._targets import Targets

# isort: split
from scipy.special import softmax
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_with_shared_docs = filled(
    parameters=_docs.PARAMETERS,
    class_weight=_docs.CLASS_WEIGHT,
    attributes=_docs.ATTRIBUTES,
    sequences=_docs.SEQUENCES,
)


def _require_count(targets: Any, lengths: Array, suffix: str) -> None:
    if len(targets) != len(lengths):
        raise ValueError(
            f"X{suffix} has {len(lengths)} sequences, but y{suffix} has {len(targets)} targets"
        )


class _WithClasses(SequenceEstimator):
    """The labels' encoding, weights and storage, which the classifier and the tagger share."""

    class_weight: str | Mapping[Any, float] | None = None  # An earlier release's pickle lacks it.

    # scikit-learn reads the arguments from the signature, so the base class's are repeated.
    def __init__(
        self,
        cell: CellLike = "LSTM",
        *,
        hidden_size: int = 64,
        num_layers: int = 1,
        bidirectional: bool = True,
        dropout: float = 0.2,
        layer_options: Mapping[str, Any] | None = None,
        pretrained: Recurrent | None = None,
        stack: int = 1,
        pooling: str = "max",
        embedding_size: int = 64,
        normalize: bool | str = "auto",
        epochs: int | str = "auto",
        batch_size: int = 32,
        lr: float = 5e-3,
        weight_decay: float = 0.01,
        clip_norm: float = 1.0,
        class_weight: str | Mapping[Any, float] | None = None,
        validation_fraction: float = 0.0,
        patience: int | None = None,
        random_state: RandomState = None,
        device: str = "cpu",
        verbose: bool = False,
    ) -> None:
        arguments = dict(locals())
        del arguments["self"]
        self.__dict__.update(arguments)

    def _classes_of(self, labels: Any, suffix: str) -> Array:
        """Return each label's index in `classes_`, which the training set's labels set."""
        require_no_missing_labels(labels, f"y{suffix}")
        labels = column_or_1d(labels, warn=True)
        check_classification_targets(labels)
        distinct, positions = np.unique(labels, return_inverse=True)
        if not suffix:
            if len(distinct) < 2:
                raise ValueError(f"y has only one class, {labels.tolist()[0]!r}: there must be two")
            self.classes_ = distinct
        known = {label: index for index, label in enumerate(self.classes_.tolist())}
        if unknown := [label for label in distinct.tolist() if label not in known]:
            raise ValueError(f"y{suffix} holds {unknown[0]!r}, which is not a class in y")
        return np.asarray(np.array([known[label] for label in distinct.tolist()])[positions])

    def _with_class_weights(self, targets: Targets, suffix: str) -> Targets:
        if not suffix:
            totals = np.bincount(targets.values, targets.weights, len(self.classes_))
            self._class_factors = class_weights(self.class_weight, self.classes_.tolist(), totals)
        targets = targets.times(self._class_factors[targets.values])
        if not targets.weights.any():
            raise ValueError(f"class_weight times sample_weight{suffix} is zero for every label")
        return targets

    def _fitted(self) -> tuple[dict[str, Any], dict[str, Array]]:
        fitted, tensors = super()._fitted()
        return fitted | labels_for_file(self.classes_), tensors

    def _restore(self, fitted: dict[str, Any], tensors: dict[str, Array]) -> None:
        super()._restore(fitted, tensors)
        self.classes_ = labels_from_file(fitted, self._score_width())


@_with_shared_docs
class SequenceClassifier(ClassifierMixin, _WithClasses):  # type: ignore[misc]
    """A recurrent network that gives each sequence a label, as a scikit-learn classifier.

    The sequences hold features, token ids or characters, and may differ in length. The recurrent
    layer's outputs are pooled over the steps, and a linear layer is trained on them with the
    cross-entropy loss. `score` is the accuracy.

    Parameters
    ----------
    $parameters
    $class_weight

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

    def _targets(self, y: Any, lengths: Array, weights: Array, suffix: str) -> Targets:
        classes = self._classes_of(y, suffix)
        _require_count(classes, lengths, suffix)
        return self._with_class_weights(Targets.of(classes, np.ones_like(lengths), weights), suffix)

    def _objective(self, stack: int) -> tuple[Objective, int]:
        return CLASSIFICATION, len(self.classes_)

    def _strata(self, targets: Targets) -> Array:
        return targets.values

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
        >>> model = rf.SequenceClassifier(hidden_size=8, epochs=60, random_state=0)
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
        >>> model = rf.SequenceClassifier(hidden_size=8, epochs=60, random_state=0)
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
    $class_weight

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

    def _targets(self, y: Any, lengths: Array, weights: Array, suffix: str) -> Targets:
        classes = self._classes_of(self._flat_labels(y, lengths, suffix), suffix)
        return self._with_class_weights(Targets.of(classes, lengths, weights), suffix)

    def _objective(self, stack: int) -> tuple[Objective, int]:
        return frame_tagging(stack), stack * len(self.classes_)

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
        >>> model = rf.SequenceTagger(hidden_size=8, epochs=60, random_state=0).fit(["ab"], ["VC"])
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
        >>> model = rf.SequenceTagger(hidden_size=8, epochs=60, random_state=0).fit(["ab"], ["VC"])
        >>> [steps.shape for steps in model.predict_proba(["abba", "b"])]
        [(4, 2), (1, 2)]
        """
        return [softmax(scores.astype(np.float64), 1) for scores in self._scores(X)]

    @_with_shared_docs
    def score(
        self, X: Sequences, y: Iterable[Iterable[object]], *, sample_weight: ArrayLike | None = None
    ) -> float:
        """Compute the accuracy over the steps of all the sequences.

        Parameters
        ----------
        $sequences
        y : list of length n_sequences
            For each sequence, the true label of each step.
        sample_weight : array-like of shape (n_sequences,) or float, optional
            For each sequence, the weight of each of its steps.

        Returns
        -------
        float
            The fraction of the steps whose label is predicted.

        Examples
        --------
        >>> import rnnfast as rf
        >>> model = rf.SequenceTagger(hidden_size=8, epochs=60, random_state=0).fit(["ab"], ["VC"])
        >>> float(model.score(["ab"], ["VV"]))
        0.5
        """
        found = self.predict(X)
        lengths = np.array([len(labels) for labels in found])
        is_right = np.concatenate(found) == np.asarray(self._flat_labels(y, lengths))
        weights = np.repeat(row_weights(sample_weight, len(found)), lengths)
        return float((weights * is_right).sum() / weights.sum())

    @staticmethod
    def _flat_labels(y: Any, lengths: Array, suffix: str = "") -> list[Any]:
        """Return the labels of all the steps in one list, after checking each sequence's count."""
        rows = items_of(f"y{suffix}", y, "a list with the labels of each sequence")
        _require_count(rows, lengths, suffix)
        flat = []
        for index, (row, length) in enumerate(zip(rows, lengths, strict=True)):
            place = f"{suffix}[{index}]"
            labels = items_of(f"y{place}", list(row) if isinstance(row, str) else row, "a list")
            if len(labels) != length:
                raise ValueError(
                    f"y{place} has {len(labels)} labels, but X{place} has {length} steps"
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

    def _targets(self, y: Any, lengths: Array, weights: Array, suffix: str) -> Targets:
        y = check_array(y, ensure_2d=False, dtype=np.float64, ensure_all_finite=False)
        _require_count(y, lengths, suffix)
        checks.require_finite(f"y{suffix}", y)
        values = y.reshape(len(y), -1)
        if not suffix:
            self._is_flat = y.ndim == 1
            # Indexing would reorder a column-major y, and so change the rounding of its sums.
            self._mean, self._spread = moments([values if weights.all() else values[weights > 0]])
        checks.require_shape(f"y{suffix}", values, (len(y), len(self._mean)))
        return Targets.of((values - self._mean) / self._spread, np.ones_like(lengths), weights)

    def _objective(self, stack: int) -> tuple[Objective, int]:
        return REGRESSION, len(self._mean)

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
        >>> model = rf.SequenceRegressor(hidden_size=8, epochs=60, random_state=0)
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
