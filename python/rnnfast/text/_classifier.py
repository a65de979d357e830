"""The text classifier: a vocabulary and an RBF network, as one scikit-learn estimator."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from rnnfast._base import checks
from rnnfast._base.types import Array
from rnnfast._io.models import under
from rnnfast._rbf import RBFClassifier
from rnnfast._sklearn.estimator import Estimator
from rnnfast.text._features import SELECTIONS
from rnnfast.text._folding import strings
from rnnfast.text._terms import choose_recipe
from rnnfast.text._vocabulary import Vocabulary

_NETWORK = "network."  # begins the names of its tensors in a file


def _checked_labels(labels: Any, count: int) -> Array:
    if np.ndim(labels) == 0 or len(labels) != count:
        found = len(labels) if np.ndim(labels) else repr(labels)
        raise ValueError(f"labels must hold one label for each of the {count} texts, got {found}")
    # NumPy would turn a missing label among strings into the class "nan".
    for index, label in enumerate(np.array(labels, object).ravel()):
        if not isinstance(label, str | int | float | np.generic) or label != label:
            raise ValueError(f"labels[{index}] must be a string or a number, got {label!r}")
    checked = np.asarray(column_or_1d(labels))
    check_classification_targets(checked)
    if len(found_labels := np.unique(checked).tolist()) < 2:
        raise ValueError(f"labels must hold at least two classes, got {found_labels}")
    return checked


class TextClassifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    """Classifies strings: terms, mutual information, TF-IDF, an RBF network. See docs/text.md.

    `tokens` is "words", "chars", "both" or a function from a string to its words. `stop_words` is
    a language code, a list or None. `preset="paper"` keeps only Chinese words that are not stop
    words. The arguments from `n_centers` on are `RBFClassifier`'s.
    """

    def __init__(
        self,
        *,
        tokens: Any = "auto",
        ngrams: Any = "auto",
        user_words: Any = None,
        stop_words: Any = "auto",
        stop_filter: str = "auto",
        n_features: int | str | None = "auto",
        selection: str = "weighted",
        preset: str | None = None,
        n_centers: int | str = "auto",
        centers: str = "per_class",
        direct: bool = True,
        alpha: float | str = "auto",
        class_weight: Any = "balanced",
        random_state: Any = 0,
    ) -> None:
        self.tokens = tokens
        self.ngrams = ngrams
        self.user_words = user_words
        self.stop_words = stop_words
        self.stop_filter = stop_filter
        self.n_features = n_features
        self.selection = selection
        self.preset = preset
        self.n_centers = n_centers
        self.centers = centers
        self.direct = direct
        self.alpha = alpha
        self.class_weight = class_weight
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.sparse = tags.input_tags.two_d_array = False
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "network_")

    @property
    def classes_(self) -> Array:
        return self.network_.classes_

    @property
    def vocabulary_(self) -> dict[str, int]:
        """Each selected term's column in `transform`."""
        return self._vocabulary.features

    def fit(self, texts: Any, labels: Any) -> Self:
        vocabulary, rows, labels = self._learn(texts, labels)
        network = self._network().fit(rows, labels)
        # Kept only now, so that a fit that fails leaves the earlier model whole.
        self._vocabulary: Vocabulary = vocabulary
        self.network_: RBFClassifier = network
        self._class_sizes: Array = np.unique(labels, return_counts=True)[1]
        return self

    def transform(self, texts: Any) -> Any:
        """A sparse TF-IDF row for each text, of unit length unless it has no selected term."""
        check_is_fitted(self)
        return self._vocabulary.vectors("texts", texts)[0]

    def predict(self, texts: Any) -> Array:
        """A text with no known term gets the commonest class of the training set."""
        best = self.predict_proba(texts).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def predict_proba(self, texts: Any) -> Array:
        """A text with no known term gets the classes' shares of the training set."""
        check_is_fitted(self)
        rows, known = self._vocabulary.vectors("texts", texts)
        chances = np.tile(self._class_sizes / self._class_sizes.sum(), (rows.shape[0], 1))
        if known.any():
            chances[known] = self.network_.predict_proba(rows[known])
        return chances

    def top_terms(self, n: int = 10) -> dict[Any, list[str]]:
        """Up to n terms that each class uses more than the corpus does, best first."""
        check_is_fitted(self)
        n, terms = checks.integer("n", n, 1), self._vocabulary.terms
        ranked = zip(self.classes_.tolist(), self._vocabulary.typical, strict=True)
        return {label: [terms[column] for column in columns[:n]] for label, columns in ranked}

    def nearest(self, texts: Any, documents: Any, n: int = 5) -> tuple[Array, Array]:
        """For each text, the indices of the n documents most like it, and their cosines."""
        check_is_fitted(self)
        return self._vocabulary.nearest(texts, documents, checks.integer("n", n, 1))

    def _learn(self, texts: Any, labels: Any) -> tuple[Vocabulary, Any, Array]:
        """The vocabulary, the texts' vectors and the checked labels."""
        texts = strings("texts", texts)
        labels = _checked_labels(labels, len(texts))
        selection = checks.choice("selection", self.selection, SELECTIONS)
        if isinstance(self.n_features, str | None):
            is_all = checks.choice("n_features", self.n_features, ("auto", None)) is None
            most = 2**31 - 1 if is_all else None
        else:
            most = checks.integer("n_features", self.n_features, 1)
        words = self.user_words, self.stop_words, self.stop_filter
        recipe = choose_recipe(texts, self.tokens, self.ngrams, *words, self.preset)
        classes = np.unique(labels, return_inverse=True)[1]
        return *Vocabulary.learn(recipe, texts, classes, selection, most), labels

    def _network(self) -> RBFClassifier:
        return RBFClassifier(
            self.n_centers,
            centers=self.centers,
            alpha=self.alpha,
            direct=self.direct,
            class_weight=self.class_weight,
            spherical=True,
            random_state=self.random_state,
        )

    def _to_file(self) -> tuple[dict[str, Any], dict[str, Array]]:
        check_is_fitted(self)
        config, tensors = self._vocabulary.to_file()
        config["network"], network_tensors = self.network_._to_file()
        config["parameters"] = parameters = self._parameters_for_file()
        del parameters["class_weight"]  # the network keeps it, with its keys' types
        for name in ("user_words", "stop_words"):
            if not isinstance(parameters[name], str | None):
                parameters[name] = config["recipe"][name]
        if not isinstance(self.ngrams, str | None):
            parameters["ngrams"] = config["recipe"]["ngrams"]
        tensors |= {_NETWORK + name: tensor for name, tensor in network_tensors.items()}
        return config, tensors | {"class_sizes": self._class_sizes}

    @classmethod
    def _from_file(cls, config: dict[str, Any], tensors: dict[str, Array]) -> Self:
        network = RBFClassifier._from_file(config["network"], under(_NETWORK, tensors))
        model = cls(**config["parameters"], class_weight=network.class_weight)
        if isinstance(model.ngrams, list):
            model.ngrams = tuple(model.ngrams)
        sizes = checks.integers("class_sizes", tensors["class_sizes"])
        model._class_sizes = checks.require_shape("class_sizes", sizes, network.classes_.shape)
        for size in sizes:
            checks.integer("class_sizes", size, 1)
        model._vocabulary = Vocabulary.from_file(config, tensors, len(sizes))
        if len(model.vocabulary_) != network.n_features_in_:
            raise ValueError("its terms do not match its network's inputs")
        model.network_ = network
        return model
