"""The text classifier."""

from __future__ import annotations

import dataclasses
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

import rnnfast as rf
from rnnfast._checks import Array
from rnnfast._files import Fitted
from rnnfast.text import _features
from rnnfast.text._folding import strings
from rnnfast.text._terms import Analyser, Analysis, choose_analysis


class TextClassifier(ClassifierMixin, Fitted, BaseEstimator):  # type: ignore[misc]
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

    def fit(self, texts: Any, labels: Any) -> Self:
        rows = self._fit_features(texts, labels)
        self.network_ = self._network().fit(rows, labels)
        return self

    def _fit_features(self, texts: Any, labels: Any) -> Any:
        texts = strings("texts", texts)
        self.classes_, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        self._priors = sizes / sizes.sum()
        self._analyser = Analyser(
            choose_analysis(
                texts,
                self.tokens,
                self.ngrams,
                self.user_words,
                self.stop_words,
                self.stop_filter,
                self.preset,
            )
        )
        counts, terms = _features.count_all(map(self._analyser, texts))
        most = {"auto": 30000, None: len(terms)}.get(self.n_features, self.n_features)
        ranked = _features.rankings(counts, classes, self.selection, most)
        kept = _features.in_turn(ranked, most)
        self._top = [[terms[i] for i in r[:100]] for r in ranked]
        self.vocabulary_ = {terms[index]: column for column, index in enumerate(kept)}
        counts = counts[:, kept]
        self.idf_ = _features.inverse_frequencies(counts)
        return _features.tf_idf(counts, self.idf_)

    def _network(self) -> Any:
        return rf.RBFClassifier(
            self.n_centers,
            centers=self.centers,
            alpha=self.alpha,
            direct=self.direct,
            class_weight=self.class_weight,
            spherical=True,
            random_state=self.random_state,
        )

    def transform(self, texts: Any) -> Any:
        documents = map(self._analyser, strings("texts", texts))
        return _features.tf_idf(_features.count_known(documents, self.vocabulary_), self.idf_)

    def predict(self, texts: Any) -> Array:
        return self.classes_[self.predict_proba(texts).argmax(axis=1)]

    def predict_proba(self, texts: Any) -> Array:
        rows = self.transform(texts)
        chances = self.network_.predict_proba(rows)
        chances[rows.getnnz(axis=1) == 0] = self._priors
        return chances

    def top_terms(self, n: int = 10) -> dict[Any, list[str]]:
        return {c: t[:n] for c, t in zip(self.classes_.tolist(), self._top)}

    def nearest(self, texts: Any, documents: Any, n: int = 5) -> tuple[Array, Array]:
        cosines = (self.transform(texts) @ self.transform(documents).T).toarray()
        indices = np.argsort(-cosines, axis=1, kind="stable")[:, :n]
        return indices, np.take_along_axis(cosines, indices, 1)

    def _to_file(self) -> tuple[dict[str, Any], dict[str, Array]]:
        network, tensors = self.network_._to_file()
        return {
            "network": network,
            "analysis": dataclasses.asdict(self._analyser.analysis),
            "terms": list(self.vocabulary_),
            "top": self._top,
        }, {**tensors, "idf": self.idf_, "priors": self._priors}

    @classmethod
    def _from_file(cls, config: dict[str, Any], tensors: dict[str, Array]) -> Self:
        model = cls()
        model.idf_, model._priors = tensors.pop("idf"), tensors.pop("priors")
        model.network_ = rf.RBFClassifier._from_file(config["network"], tensors)
        model.classes_, model._top = model.network_.classes_, config["top"]
        model._analyser = Analyser(Analysis(**config["analysis"]))
        model.vocabulary_ = {term: column for column, term in enumerate(config["terms"])}
        return model
