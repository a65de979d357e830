"""The RBF classifier and regressor."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, Self

import numpy as np

from rnnfast._base import checks
from rnnfast._base.checks import require_finite
from rnnfast._base.docstrings import filled
from rnnfast._base.types import Array, Matrix, RandomState
from rnnfast._rbf import _docs
from rnnfast._rbf._calibration import class_scores, fit_temperature, probabilities
from rnnfast._rbf._network import RBFNetwork
from rnnfast._rbf._samples import TrainingSet
from rnnfast._sklearn.class_weights import class_weights
from rnnfast._sklearn.labels import labels_for_file, labels_from_file, require_no_missing_labels

# isort: split
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets

_with_shared_docs = filled(
    model=_docs.MODEL,
    n_centers=_docs.N_CENTERS,
    width_and_alpha=_docs.WIDTH_AND_ALPHA,
    automatic_tuning=_docs.TUNING.replace("DEFAULT", '"auto"'),
    no_tuning=_docs.TUNING.replace("DEFAULT", "False"),
    computation=_docs.COMPUTATION,
    attributes=_docs.ATTRIBUTES,
    notes=_docs.NOTES,
    rows=_docs.ROWS,
)


@_with_shared_docs
class RBFClassifier(ClassifierMixin, RBFNetwork):  # type: ignore[misc]
    """A Gaussian radial basis function network, as a scikit-learn classifier.

    $model

    Each class has an output, fitted to +1 on its rows and -1 on the rest. Two classes share one
    output, which is the second one's.

    Parameters
    ----------
    $n_centers
    centers : {"per_class", "kmeans", "random", "all"} or array-like, default "per_class"
        Where the centres come from: K-means within each class, K-means on all the rows, distinct
        rows drawn by weight, or all the distinct rows. "per_class" divides the centres by the
        classes' sizes, with at least one each. "all" overrides any `n_centers` but 0, and so does
        an array of your own centres, of shape (n_units, n_features).
    $width_and_alpha
    $automatic_tuning
    loss : {"auto", "squared", "hinge"}, default "auto"
        "squared" is ridge regression, which is solved exactly. "hinge" is the squared hinge loss,
        in which a score beyond its target costs nothing; `tune_steps` of gradient descent reduce
        it. "auto" is "hinge" for a tuned network, and otherwise "squared".
    class_weight : dict or "balanced", optional
        A factor for the weights of each class's rows, as {label: factor}. "balanced" gives every
        class the same total weight.
    $computation

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    temperature_ : float
        What `predict_proba` divides the scores by. It minimises the log loss on held-out rows.
    $attributes

    Notes
    -----
    $notes

    Examples
    --------
    Tell a disc from the area around it, which no linear classifier can:

    >>> import numpy as np
    >>> import rnnfast as rf
    >>> X = np.random.default_rng(0).uniform(-2, 2, (200, 2))
    >>> y = np.where(np.hypot(*X.T) < 1.3, "inside", "outside")
    >>> model = rf.RBFClassifier(20, random_state=0).fit(X, y)
    >>> model.predict([[0, 0], [1.8, -1.8]]).tolist()
    ['inside', 'outside']
    """

    _CENTRE_CHOICES = ("per_class", *RBFNetwork._CENTRE_CHOICES)
    loss = "auto"  # A pickle from the first release lacks it.

    def __init__(
        self,
        n_centers: int | str = "auto",
        *,
        centers: str | Matrix = "per_class",
        width: str | float = "auto",
        width_scale: float = 1.0,
        alpha: str | float = "auto",
        direct: bool = False,
        tune: str | bool | Collection[str] = "auto",
        tune_steps: int | str = "auto",
        loss: str = "auto",
        class_weight: str | Mapping[Any, float] | None = None,
        spherical: bool = False,
        random_state: RandomState = None,
        device: str = "cpu",
    ) -> None:
        self.n_centers = n_centers
        self.centers = centers
        self.width = width
        self.width_scale = width_scale
        self.alpha = alpha
        self.direct = direct
        self.tune = tune
        self.tune_steps = tune_steps
        self.loss = loss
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
        class_totals = data.total(np.bincount(classes, weights, len(labels)))
        by_class = class_weights(self.class_weight, labels.tolist(), class_totals)
        output_classes = [1] if len(labels) == 2 else np.arange(len(labels))
        targets = np.where(classes[:, None] == output_classes, np.int8(1), np.int8(-1))
        samples = data.samples(targets, classes, weights, by_class)
        search = self._fit(samples, checks.choice("loss", self.loss, ("auto", "squared", "hinge")))
        assert search is not None
        self.classes_: Array = labels
        held_out = search.held_out
        self.temperature_ = fit_temperature(
            search.scores, held_out.classes, held_out.sample_weights
        )
        return self

    @_with_shared_docs
    def decision_function(self, X: Matrix) -> Array:
        """Compute the network's outputs, which aim at +1 for a row's class and -1 for others.

        Parameters
        ----------
        $rows

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples,)
            A score for each of `classes_`. With two classes, only that of `classes_[1]`.

        Examples
        --------
        >>> import rnnfast as rf
        >>> X = [[0.0], [1.0], [10.0], [11.0]]
        >>> model = rf.RBFClassifier(2, width=3.0, alpha=0.01, random_state=0).fit(X, list("aabb"))
        >>> (model.decision_function([[0.5], [10.5]]) > 0).tolist()
        [False, True]
        """
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @_with_shared_docs
    def predict(self, X: Matrix) -> Array:
        """Predict the class with the highest score for each row.

        Parameters
        ----------
        $rows

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.

        Examples
        --------
        >>> import numpy as np
        >>> import rnnfast as rf
        >>> X = np.linspace(-1, 1, 40)[:, None]
        >>> model = rf.RBFClassifier(6, random_state=0).fit(X, X[:, 0] > 0)
        >>> model.predict([[-0.5], [0.5]]).tolist()
        [False, True]
        """
        best = np.concatenate([class_scores(scores).argmax(1) for scores in self._score_chunks(X)])
        return np.asarray(self.classes_[best])

    @_with_shared_docs
    def predict_proba(self, X: Matrix) -> Array:
        """Estimate the classes' probabilities, as a softmax of the scores over `temperature_`.

        Parameters
        ----------
        $rows

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            A column for each of `classes_`. Class weights shift the probabilities towards the
            classes that they favour.

        Examples
        --------
        >>> import numpy as np
        >>> import rnnfast as rf
        >>> X = np.linspace(-1, 1, 40)[:, None]
        >>> model = rf.RBFClassifier(6, random_state=0).fit(X, X[:, 0] > 0)
        >>> (model.predict_proba([[0.5]]) > 0.5).tolist()
        [[False, True]]
        """
        return probabilities(self._scores(X), self.temperature_)

    def _fitted(self) -> tuple[dict[str, Any], dict[str, Array]]:
        fitted, tensors = super()._fitted()
        return fitted | labels_for_file(self.classes_) | {"temperature": self.temperature_}, tensors

    def _restore(self, fitted: dict[str, Any], tensors: dict[str, Array]) -> None:
        super()._restore(fitted, tensors)
        self.classes_ = labels_from_file(fitted, max(len(self.intercept_), 2))
        self.temperature_ = checks.positive("temperature", fitted["temperature"])


@_with_shared_docs
class RBFRegressor(MultiOutputMixin, RegressorMixin, RBFNetwork):  # type: ignore[misc]
    """A Gaussian radial basis function network, as a scikit-learn regressor.

    $model

    Each target has an output, which is fitted by ridge regression.

    Parameters
    ----------
    $n_centers
    centers : {"kmeans", "random", "all"} or array-like, default "kmeans"
        Where the centres come from: K-means, distinct rows drawn by weight, or all the distinct
        rows. "all" overrides any `n_centers` but 0, and so does an array of your own centres, of
        shape (n_units, n_features).
    $width_and_alpha
    $no_tuning
    $computation

    Attributes
    ----------
    $attributes

    Notes
    -----
    $notes

    Examples
    --------
    >>> import numpy as np
    >>> import rnnfast as rf
    >>> X = np.linspace(-3, 3, 100)[:, None]
    >>> model = rf.RBFRegressor(12, random_state=0).fit(X, np.sin(X[:, 0]))
    >>> round(float(model.predict([[np.pi / 2]])[0]), 2)
    1.0
    """

    def __init__(
        self,
        n_centers: int | str = "auto",
        *,
        centers: str | Matrix = "kmeans",
        width: str | float = "auto",
        width_scale: float = 1.0,
        alpha: str | float = "auto",
        direct: bool = False,
        tune: str | bool | Collection[str] = False,
        tune_steps: int | str = "auto",
        spherical: bool = False,
        random_state: RandomState = None,
        device: str = "cpu",
    ) -> None:
        self.n_centers = n_centers
        self.centers = centers
        self.width = width
        self.width_scale = width_scale
        self.alpha = alpha
        self.direct = direct
        self.tune = tune
        self.tune_steps = tune_steps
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
        self._fit(samples, loss=None)
        self._is_flat = y.ndim == 1
        return self

    @_with_shared_docs
    def predict(self, X: Matrix) -> Array:
        """Predict the targets of each row.

        Parameters
        ----------
        $rows

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            The predictions, with as many axes as the y that `fit` was given.

        Examples
        --------
        >>> import numpy as np
        >>> import rnnfast as rf
        >>> X = np.linspace(-1, 1, 50)[:, None]
        >>> model = rf.RBFRegressor(8, random_state=0).fit(X, X[:, 0] ** 2)
        >>> model.predict([[0.5]]).round(2).tolist()
        [0.25]
        """
        scores = self._scores(X)
        return scores[:, 0] if self._is_flat else scores

    def _fitted(self) -> tuple[dict[str, Any], dict[str, Array]]:
        fitted, tensors = super()._fitted()
        return fitted | {"flat": self._is_flat}, tensors

    def _restore(self, fitted: dict[str, Any], tensors: dict[str, Array]) -> None:
        super()._restore(fitted, tensors)
        self._is_flat = checks.flag("flat", fitted["flat"])
