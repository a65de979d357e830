"""What clustering documents needs besides K-means: their vectors, and each cluster's terms."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from sklearn.preprocessing import normalize

from rnnfast._base.types import Array
from rnnfast.text import _features
from rnnfast.text._encoders import encode
from rnnfast.text._terms import Analyser, Recipe, choose_recipe

_MAX_TERMS = 100_000
_DIMENSIONS = 100


class UnlabelledTexts:
    """Documents to cluster. `options` are those of `choose_recipe`."""

    def __init__(self, texts: list[str], options: dict[str, Any]) -> None:
        self._texts, self._recipe = texts, choose_recipe(texts, **options)
        listed = self._recipe
        if listed.tokens == "both":
            # Character n-grams help to group short texts, but words describe the groups better.
            listed = choose_recipe(texts, **options | {"tokens": "words", "ngrams": "auto"})
        self._listed = _SharedTerms(listed, texts)
        self.top_terms = self._listed.top_terms

    def vectors(self, encoder: str | None, seed: int) -> Array:
        """Return a row of unit length for each document, or of zeros if it cannot be placed."""
        if encoder is not None:
            is_written = np.array([[bool(text)] for text in self._texts])
            return np.asarray(encode(encoder, self._texts) * is_written)
        if self._recipe.tokens == "both":
            return _SharedTerms(self._recipe, self._texts).vectors(seed)
        return self._listed.vectors(seed)


class _SharedTerms:
    """The counts of the terms that at least two documents share."""

    def __init__(self, recipe: Recipe, texts: list[str]) -> None:
        self._analyser = analyser = Analyser(recipe)
        counts, terms = _features.count_all(texts, analyser.candidates, analyser.terms_among)
        uses = counts.getnnz(axis=0)
        shared = np.argsort(-uses, kind="stable")[: min(np.count_nonzero(uses > 1), _MAX_TERMS)]
        self._counts: Any = counts[:, shared]
        self._terms = [terms[column] for column in shared]

    def vectors(self, seed: int) -> Array:
        """Return each document's latent semantic vector: of unit length, or 0 if it has no term.

        Short documents on one topic share few terms, so K-means does badly on TF-IDF rows.
        """
        from sklearn.decomposition import TruncatedSVD  # Only this command pays to import it.

        if not self._terms:
            raise ValueError("no two documents share a term, so they cannot be clustered")
        rows = _features.tf_idf(self._counts, _features.inverse_frequencies(self._counts))
        if rows.shape[1] <= _DIMENSIONS:
            return np.asarray(rows.toarray())
        with np.errstate(invalid="ignore", divide="ignore"):  # Equal documents have no variance.
            reduced = TruncatedSVD(_DIMENSIONS, random_state=seed).fit_transform(rows)
        return np.asarray(normalize(reduced), np.float32)

    def top_terms(self, labels: Array, count: int) -> list[list[str]]:
        """Return the terms that are most typical of each cluster. A label of -1 is in none."""
        if not self._terms:
            return [[] for _ in range(labels.max() + 1)]
        ranked = _features.rankings(self._counts, self._terms, labels, "weighted")
        is_listed = self._analyser.is_punctuation_free
        terms = (filter(is_listed, (self._terms[c] for c in ranking.typical)) for ranking in ranked)
        return [list(itertools.islice(listed, count)) for listed in terms]
