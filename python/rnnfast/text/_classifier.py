"""The text classifier: a vocabulary and an RBF network, as one scikit-learn estimator."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import special
from sklearn.base import ClassifierMixin
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from rnnfast._base import checks
from rnnfast._base.types import Array, RandomState
from rnnfast._io.models import under
from rnnfast._rbf import RBFClassifier, class_scores
from rnnfast._sklearn.estimator import Estimator
from rnnfast.cluster import row_weights
from rnnfast.text import _encoders
from rnnfast.text._features import SELECTIONS
from rnnfast.text._folding import strings
from rnnfast.text._terms import choose_recipe
from rnnfast.text._vocabulary import Vocabulary

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from scipy.sparse import csr_matrix

_NETWORK_PREFIX, _VECTORS_PREFIX = "network.", "vector_network."  # of their tensors in a file


def _either(name: str, value: Any, alias: str, aliased: Any) -> Any:
    """Return the argument, which may be given by either of two names."""
    if value is not None and aliased is not None:
        raise TypeError(f"{name} and {alias} are the same argument: give only one")
    return aliased if value is None else value


def _class_sizes(labels: Array, weights: Array) -> Array:
    """Return each class's total weight as a whole number, which is what a model file holds."""
    totals = np.bincount(np.unique(labels, return_inverse=True)[1], weights / weights.max())
    return (
        np.ceil(totals if (weights == weights[0]).all() else 2**30 * totals / totals.max())
        .astype(np.int64)
        .clip(1)
    )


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
    """A scikit-learn classifier for Chinese or English strings, built on an RBF network.

    A text is folded (NFKC, lower case, simplified Chinese) and cut into terms. Terms are selected
    by their mutual information with the classes, and a text becomes their TF-IDF vector, of unit
    length. An `RBFClassifier` with `spherical=True` classifies the vectors. `rnnfast.save` writes
    the whole pipeline.

    Parameters
    ----------
    tokens : {"auto", "words", "chars", "both"} or callable, default "auto"
        Whether the terms are words, character n-grams or both. A function from a folded string to
        its words may be given, but `rnnfast.save` cannot write such a model. "auto" is "both" for
        Chinese texts with a median length under 200 characters, "chars" for Japanese, Thai, Lao,
        Khmer and Burmese, and otherwise "words".
    ngrams : (int, int) or "auto", default "auto"
        The shortest and longest n-gram, up to 8. They count characters for "chars" and "both",
        where "auto" is (1, 2). Otherwise they count words, and "auto" is (1, 1).
    user_words : list of str, optional
        Words and phrases to keep whole, such as "New York". They cannot go with a function as
        `tokens`.
    stop_words : list of str, str or None, default "auto"
        The words to drop: a list, a language code of stopwordsiso such as "zh", or None. "auto"
        drops common Chinese and English function words if the tokens are "words", and else none.
    stop_filter : {"auto", "set", "bloom", "list"}, default "auto"
        The structure in which stop words are looked up. All give the same result. "auto" is "set",
        which is the fastest.
    n_features : int, "auto" or None, default "auto"
        The maximum number of terms to select, or None for all. "auto" is 30,000 for single words
        and otherwise 200,000.
    selection : {"weighted", "pointwise"}, default "weighted"
        The score of term w for class c. "pointwise" is log(P(w|c) / P(w)), which favours rare
        terms, and "weighted" is P(w|c) times that. The classes take turns to add their best term.
    preset : "paper", optional
        Filter as Lu Manli (2014) does, which keeps only Chinese words. "auto" then means "words"
        for `tokens`, "zh" for `stop_words` and "bloom" for `stop_filter`.
    encoder : callable, str or path, optional
        Adds a second network, on a dense vector for each text, and moves the RBF units to it.
        It is a function from a list of strings to an array with a row for each, or the name or
        folder of a sentence-transformers model, which needs the `embeddings` extra. A model file
        records a name. After loading one that was trained with a function, set `encoder` again.
    n_centers : int or "auto", default "auto"
        The number of RBF units. "auto" grows with the number of texts, as in `RBFClassifier`. 0
        leaves only the direct weights.
    centers : {"per_class", "kmeans", "random", "all"}, default "per_class"
        Where the units' centres come from: K-means within each class, K-means on all the texts,
        texts drawn at random, or all the distinct texts.
    direct : bool, default True
        Add weights from the terms straight to the outputs.
    alpha : float or "auto", default "auto"
        The ridge penalty on the output layer, above 0. "auto" chooses it on held-out texts.
    class_weight : dict, "balanced" or None, default "balanced"
        A weight for each class's texts, as {label: weight}. "balanced" gives every class the same
        total weight, and None gives every text the same.
    random_state : int, numpy.random.RandomState, numpy.random.Generator or None, default 0
        Seeds the centres and the choice of held-out texts. None draws from NumPy's global state.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    vocabulary_ : dict of str to int
        Each selected term's column in the result of `transform`.
    network_ : RBFClassifier
        The fitted network on the terms.
    vector_network_ : RBFClassifier or None
        The network on the encoder's vectors, which is linear if `n_centers` is 0.

    Notes
    -----
    Folding uses OpenCC, drops zero-width characters, and applies to stop words and user words too.
    rjieba cuts Chinese into words, and other scripts are cut at spaces and punctuation. Numbers and
    emoji are words, and a compound emoji gives its parts. A user word is never cut, but may lie
    inside a longer word. Character n-grams include punctuation, but never span a stop word.
    `tokens="auto"` is decided from up to 500 texts.

    The default stop list is stopwordsiso's Chinese one without its negations, numerals and short
    judgements, plus 20 English words such as "the". Its English list is not used by default, as it
    holds "computer", "good" and "interest". A hit in the Bloom filter is confirmed in a set, so a
    false positive never drops a word.

    In selection, P(w|c) is (1 + the count of w in c) / (the number of distinct terms + the count of
    all terms in c), and P(w) is taken over all the classes. A class ranks only terms that it uses,
    and a lone ASCII character gets a tenth of its score. However small `n_features` is, the best
    30,000 words or 200,000 n-grams count as known, so a text that lacks only the selected terms
    still goes to the network. The vectors are those of scikit-learn's `TfidfVectorizer` with
    `sublinear_tf=True`.

    With an `encoder`, the two networks' log probabilities are averaged, but `transform`,
    `top_terms` and `nearest` use only the terms. A model file records a folder's full path, and the
    encoder is loaded at the first prediction, so set `encoder` if the folder has moved. An encoder
    that gives other vectors than in training is an error, though for a function only their size can
    be checked. Encoders that need code of their own, or lack safetensors weights, are refused.

    The paper's own setting is ``preset="paper", n_features=10, direct=False``.

    Examples
    --------
    >>> import rnnfast as rf
    >>> texts = ["team wins match", "coach praises team", "bank cuts rates", "bank buys stocks"]
    >>> model = rf.text.TextClassifier().fit(texts, ["sport", "sport", "money", "money"])
    >>> model.predict(["The bank raises its rates."]).tolist()
    ['money']
    """

    # A pickle from the first release lacks these.
    encoder: _encoders.Encoder | None = None
    vector_network_: RBFClassifier | None = None
    _encoder_sample: Array = np.empty(0, np.float32)

    def __init__(
        self,
        *,
        tokens: str | Callable[[str], Iterable[str]] = "auto",
        ngrams: tuple[int, int] | str | None = "auto",
        user_words: Iterable[str] | None = None,
        stop_words: str | Iterable[str] | None = "auto",
        stop_filter: str = "auto",
        n_features: int | str | None = "auto",
        selection: str = "weighted",
        preset: str | None = None,
        encoder: _encoders.Encoder | None = None,
        n_centers: int | str = "auto",
        centers: str = "per_class",
        direct: bool = True,
        alpha: float | str = "auto",
        class_weight: str | Mapping[Any, float] | None = "balanced",
        random_state: RandomState = 0,
    ) -> None:
        self.tokens = tokens
        self.ngrams = ngrams
        self.user_words = user_words
        self.stop_words = stop_words
        self.stop_filter = stop_filter
        self.n_features = n_features
        self.selection = selection
        self.preset = preset
        self.encoder = encoder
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
        """The sorted labels that `fit` was given, as an array of shape (n_classes,)."""
        return self.network_.classes_

    @property
    def vocabulary_(self) -> dict[str, int]:
        """A dict from each selected term to its column in the result of `transform`."""
        return self._vocabulary.features

    def fit(
        self,
        texts: Iterable[str] | None = None,
        labels: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        X: Iterable[str] | None = None,
        y: ArrayLike | None = None,
    ) -> Self:
        """Select the terms and fit the network.

        A fit that fails leaves the earlier model unchanged.

        Parameters
        ----------
        texts : iterable of str
            The training documents.
        labels : array-like of shape (n_texts,)
            A string or number for each text, of at least two classes.
        sample_weight : array-like of shape (n_texts,), optional
            How much each text counts in fitting the network. In selecting the terms all count
            alike, but a text with a weight of 0 is left out altogether.
        X, y
            scikit-learn's names for `texts` and `labels`.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        ValueError
            If a label is missing, or if the texts have no terms once they are filtered.

        Examples
        --------
        >>> import rnnfast as rf
        >>> model = rf.text.TextClassifier().fit(["The team wins", "A bank fails"], [1, 2])
        >>> sorted(model.vocabulary_)
        ['a', 'bank', 'fails', 'team', 'wins']
        """
        texts = strings("texts", _either("texts", texts, "X", X))
        labels = _checked_labels(_either("labels", labels, "y", y), len(texts))
        weights = row_weights(sample_weight, len(texts))
        texts, labels = list(itertools.compress(texts, weights)), labels[weights > 0]
        sample = (
            np.empty(0, np.float32)
            if self.encoder is None
            else _encoders.sample_vector(self.encoder)
        )
        vocabulary, rows, labels = self._learn(texts, labels)
        network, on_vectors, weights = self._network(), None, weights[weights > 0]
        if self.encoder is not None:
            on_vectors = self._network().set_params(direct=self.n_centers == 0)
            on_vectors.fit(_encoders.encode(self.encoder, texts), labels, weights)
            network.n_centers = 0 if self.direct else self.n_centers
        network.fit(rows, labels, weights)
        # The attributes are set last, so that a fit that fails leaves the earlier model unchanged.
        self._vocabulary: Vocabulary = vocabulary
        self.network_: RBFClassifier = network
        self.vector_network_, self._encoder_sample = on_vectors, sample
        self._class_sizes: Array = _class_sizes(labels, weights)
        return self

    def transform(
        self, texts: Iterable[str] | None = None, *, X: Iterable[str] | None = None
    ) -> csr_matrix:
        """Turn texts into the TF-IDF vectors that the network reads.

        Parameters
        ----------
        texts : iterable of str
            The documents.
        X : iterable of str
            scikit-learn's name for `texts`.

        Returns
        -------
        scipy.sparse.csr_matrix of shape (n_texts, len(vocabulary_))
            Rows of (1 + log count) × idf. Each has unit length, unless it has no selected term.

        Examples
        --------
        >>> import rnnfast as rf
        >>> model = rf.text.TextClassifier().fit(["team wins", "bank fails"], ["sport", "money"])
        >>> rows = model.transform(["our team"])
        >>> rows.shape, round(float(rows[0, model.vocabulary_["team"]]), 3)
        ((1, 4), 1.0)
        """
        check_is_fitted(self)
        return self._vocabulary.vectors("texts", _either("texts", texts, "X", X))[0]

    def predict(
        self, texts: Iterable[str] | None = None, *, X: Iterable[str] | None = None
    ) -> Array:
        """Predict the most probable class of each text.

        Parameters
        ----------
        texts : iterable of str
            The documents.
        X : iterable of str
            scikit-learn's name for `texts`.

        Returns
        -------
        ndarray of shape (n_texts,)
            Labels from `classes_`. A text with no known term gets the commonest class in training.

        Examples
        --------
        >>> import rnnfast as rf
        >>> model = rf.text.TextClassifier().fit(["team wins", "bank fails"], ["sport", "money"])
        >>> model.predict(["our team wins"]).tolist()
        ['sport']
        """
        best = self.predict_proba(texts, X=X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def predict_proba(
        self, texts: Iterable[str] | None = None, *, X: Iterable[str] | None = None
    ) -> Array:
        """Estimate the classes' probabilities for each text.

        Parameters
        ----------
        texts : iterable of str
            The documents.
        X : iterable of str
            scikit-learn's name for `texts`.

        Returns
        -------
        ndarray of shape (n_texts, n_classes)
            A column for each of `classes_`. A text with no known term gets the classes' frequencies
            in training.

        Examples
        --------
        >>> import rnnfast as rf
        >>> model = rf.text.TextClassifier().fit(["team wins", "bank fails"], ["sport", "money"])
        >>> model.predict_proba(["unheard words"]).tolist()
        [[0.5, 0.5]]
        """
        return np.asarray(special.softmax(self._logits(_either("texts", texts, "X", X)), axis=1))

    def predict_top(self, texts: Iterable[str], n: int = 3) -> tuple[Array, Array]:
        """Predict the most probable classes of each text.

        Parameters
        ----------
        texts : iterable of str
            The documents.
        n : int, default 3
            The number of classes for each text, if there are that many.

        Returns
        -------
        labels : ndarray of shape (n_texts, min(n, n_classes))
            Labels from `classes_`, with the most probable first.
        probabilities : ndarray of the same shape
            Their probabilities.

        Examples
        --------
        >>> import rnnfast as rf
        >>> model = rf.text.TextClassifier().fit(["team wins", "bank fails"], ["sport", "money"])
        >>> model.predict_top(["our team wins"], 2)[0].tolist()
        [['sport', 'money']]
        """
        n, probabilities = checks.integer("n", n, 1), self.predict_proba(texts)
        best = np.argsort(-probabilities, axis=1, kind="stable")[:, :n]
        return self.classes_[best], np.take_along_axis(probabilities, best, axis=1)

    def decision_function(
        self, texts: Iterable[str] | None = None, *, X: Iterable[str] | None = None
    ) -> Array:
        """Compute the network's scores, which rank the classes as `predict_proba` does.

        Parameters
        ----------
        texts : iterable of str
            The documents.
        X : iterable of str
            scikit-learn's name for `texts`.

        Returns
        -------
        ndarray of shape (n_texts, n_classes) or (n_texts,)
            A score for each of `classes_`. With two classes, only that of `classes_[1]`.

        Examples
        --------
        >>> import rnnfast as rf
        >>> model = rf.text.TextClassifier().fit(["team wins", "bank fails"], ["sport", "money"])
        >>> (model.decision_function(["our team", "our bank"]) > 0).tolist()
        [True, False]
        """
        scores = self._logits(_either("texts", texts, "X", X)) * self.network_.temperature_
        return np.asarray((scores[:, 1] - scores[:, 0]) / 2 if scores.shape[1] == 2 else scores)

    def top_terms(self, n: int = 10) -> dict[Any, list[str]]:
        """List the terms that are most typical of each class.

        Parameters
        ----------
        n : int, default 10
            The maximum number of terms for each class.

        Returns
        -------
        dict of label to list of str
            The terms that each class uses more often than the whole corpus does, best first.
            Terms with punctuation are left out.

        Examples
        --------
        >>> import rnnfast as rf
        >>> texts = ["team beats team", "bank buys bank"]
        >>> rf.text.TextClassifier().fit(texts, ["sport", "money"]).top_terms(1)
        {'money': ['bank'], 'sport': ['team']}
        """
        check_is_fitted(self)
        n, terms = checks.integer("n", n, 1), self._vocabulary.terms
        ranked = zip(self.classes_.tolist(), self._vocabulary.typical, strict=True)
        is_listed = self._vocabulary.analyser.is_punctuation_free
        return {
            label: list(itertools.islice(filter(is_listed, (terms[c] for c in columns)), n))
            for label, columns in ranked
        }

    def nearest(
        self, texts: Iterable[str], documents: Iterable[str], n: int = 5
    ) -> tuple[Array, Array]:
        """Find the documents that are most like each text, by the cosine of their TF-IDF vectors.

        Parameters
        ----------
        texts : iterable of str
            The queries.
        documents : iterable of str
            The documents to search, which need not be those of training.
        n : int, default 5
            The number of documents to return for each text, if there are that many.

        Returns
        -------
        indices : ndarray of shape (n_texts, min(n, n_documents))
            Indices into `documents`, with the most similar first.
        cosines : ndarray of the same shape
            Their similarities, from 0 to 1.

        Examples
        --------
        >>> import rnnfast as rf
        >>> documents = ["team wins", "bank fails"]
        >>> model = rf.text.TextClassifier().fit(documents, ["sport", "money"])
        >>> indices, cosines = model.nearest(["which bank?"], documents, n=1)
        >>> indices.tolist(), round(float(cosines[0, 0]), 2)
        ([[1]], 0.71)
        """
        check_is_fitted(self)
        return self._vocabulary.nearest(texts, documents, checks.integer("n", n, 1))

    def _logits(self, texts: Any) -> Array:
        """Return the logs of the classes' probabilities, but for a constant in each row."""

        def of(network: RBFClassifier, rows: Any) -> Array:
            return class_scores(network._scores(rows)) / network.temperature_

        check_is_fitted(self)
        texts = strings("texts", texts)
        rows, known = self._vocabulary.vectors("texts", texts)
        logits = np.tile(np.log(self._class_sizes / self._class_sizes.sum()), (len(texts), 1))
        if known.any():
            logits[known] = of(self.network_, rows[known])
        if self.vector_network_ is None:
            return logits
        if written := [index for index, text in enumerate(texts) if text.strip()]:
            size, sample = self.vector_network_.n_features_in_, self._encoder_sample
            vectors = _encoders.encode_as_trained(
                self.encoder, [texts[i] for i in written], size, sample
            )
            # In one network, the terms would fit the training texts and leave the vectors little.
            logits[written] = (logits[written] + of(self.vector_network_, vectors)) / 2
        return logits

    def _learn(self, texts: Any, labels: Any) -> tuple[Vocabulary, Any, Array]:
        """Select the terms. Return the vocabulary, the texts' vectors and the checked labels."""
        texts = strings("texts", texts)
        labels = _checked_labels(labels, len(texts))
        selection = checks.choice("selection", self.selection, SELECTIONS)
        if isinstance(self.n_features, str | None):
            is_all = checks.choice("n_features", self.n_features, ("auto", None)) is None
            max_features = 2**31 - 1 if is_all else None
        else:
            max_features = checks.integer("n_features", self.n_features, 1)
        recipe = choose_recipe(
            texts,
            self.tokens,
            self.ngrams,
            self.user_words,
            self.stop_words,
            self.stop_filter,
            self.preset,
        )
        classes = np.unique(labels, return_inverse=True)[1]
        return *Vocabulary.learn(recipe, texts, classes, selection, max_features), labels

    def _network(self) -> RBFClassifier:
        """Return an unfitted RBF network with this classifier's arguments."""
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
        del parameters["class_weight"]  # it is saved with the network, which keeps key types
        for name in ("user_words", "stop_words"):
            if not isinstance(parameters[name], str | None):
                parameters[name] = config["recipe"][name]
        if self.encoder is not None:
            parameters["encoder"] = _encoders.name_of(self.encoder)
        if self.vector_network_ is not None:
            config["vector_network"], own = self.vector_network_._to_file()
            tensors |= {_VECTORS_PREFIX + name: tensor for name, tensor in own.items()}
            tensors["encoder_sample"] = self._encoder_sample
        if not isinstance(self.ngrams, str | None):
            parameters["ngrams"] = config["recipe"]["ngrams"]
        tensors |= {_NETWORK_PREFIX + name: tensor for name, tensor in network_tensors.items()}
        return config, tensors | {"class_sizes": self._class_sizes}

    @classmethod
    def _from_file(cls, config: dict[str, Any], tensors: dict[str, Array]) -> Self:
        network = RBFClassifier._from_file(config["network"], under(_NETWORK_PREFIX, tensors))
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
        if "vector_network" in config:
            other = RBFClassifier._from_file(
                config["vector_network"], under(_VECTORS_PREFIX, tensors)
            )
            if not np.array_equal(other.classes_, network.classes_):
                raise ValueError("its two networks have different classes")
            sample = checks.floats("encoder_sample", tensors["encoder_sample"])
            checks.require_shape("encoder_sample", sample, (sample.size and other.n_features_in_,))
            model.vector_network_, model._encoder_sample = other, sample
        model.network_ = network
        return model
