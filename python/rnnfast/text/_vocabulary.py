"""The terms that a model knows, and the vectors that it makes of documents."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from rnnfast._base import checks
from rnnfast._base.types import Array
from rnnfast.text import _features
from rnnfast.text._folding import strings
from rnnfast.text._terms import Analyser, Recipe, recipe_from_file

_MAX_COSINES_AT_ONCE = 2**22
# The counts for n_features="auto". More single words add no accuracy, but each n-gram is rarer.
_DEFAULT_WORDS, _DEFAULT_NGRAMS = 30_000, 200_000


class Vocabulary:
    """The known terms, of which the first len(idf) are the selected features.

    The other terms tell two kinds of text apart. One that has known terms but no selected feature
    still goes to the network, as that absence says something about its class. One with no known
    term gets the classes' priors. `typical` holds each class's best terms, as indices into `terms`.
    """

    def __init__(
        self, analyser: Analyser, terms: list[str], idf: Array, typical: list[Array]
    ) -> None:
        self.analyser, self.terms, self.idf, self.typical = analyser, terms, idf, typical
        self._columns = {term: column for column, term in enumerate(terms)}
        self.features = dict(zip(terms, range(len(idf)), strict=False))

    @classmethod
    def learn(
        cls,
        recipe: Recipe,
        texts: list[str],
        classes: Array,
        selection: str,
        max_features: int | None,
    ) -> tuple[Self, Any]:
        """Select the terms, and return the vocabulary and the texts' TF-IDF rows.

        If `max_features` is None, the number depends on whether the terms are single words.
        """
        analyser = Analyser(recipe)
        counts, terms = _features.count_all(texts, analyser.candidates, analyser.terms_among)
        if not terms:
            dropped = "all but Chinese words" if recipe.chinese_only else "punctuation"
            raise ValueError(f"the texts have no terms, once stop words and {dropped} are dropped")
        default_count = _DEFAULT_WORDS if recipe.is_single_words else _DEFAULT_NGRAMS
        if max_features is None:
            max_features = default_count
        ranked = _features.rankings(counts, terms, classes, selection)
        known = _features.round_robin(
            [ranking.columns for ranking in ranked], max(max_features, default_count)
        )
        new_columns = np.full(len(terms), -1, np.int32)
        new_columns[known] = np.arange(len(known))
        typical = [new_columns[ranking.typical] for ranking in ranked]
        counts = counts[:, known[:max_features]]
        idf = _features.inverse_frequencies(counts)
        vocabulary = cls(analyser, [terms[i] for i in known], idf, [t[t >= 0] for t in typical])
        return vocabulary, _features.tf_idf(counts, idf)

    def vectors(self, name: str, texts: Any) -> tuple[Any, Array]:
        """Return the texts' TF-IDF rows, and whether each text has a known term."""
        counts = _features.count_known(
            strings(name, texts), self.analyser.candidates, self._columns
        )
        return _features.tf_idf(counts[:, : len(self.idf)], self.idf), counts.getnnz(axis=1) > 0

    def nearest(self, texts: Any, documents: Any, count: int) -> tuple[Array, Array]:
        rows = self.vectors("texts", texts)[0]
        others = self.vectors("documents", documents)[0].T.tocsr()
        shape = rows.shape[0], min(count, others.shape[1])
        indices, cosines = np.empty(shape, np.int64), np.empty(shape, np.float32)
        step = 1 + _MAX_COSINES_AT_ONCE // (1 + others.shape[1])
        for start in range(0, rows.shape[0], step):
            part = slice(start, start + step)
            block = (rows[part] @ others).toarray()
            indices[part] = np.argsort(-block, axis=1, kind="stable")[:, :count]
            cosines[part] = np.take_along_axis(block, indices[part], axis=1)
        return indices, cosines.clip(max=1)

    def to_file(self) -> tuple[dict[str, Any], dict[str, Array]]:
        if callable(self.analyser.recipe.tokens):
            raise TypeError("tokens is a function, and a model file holds no code: use pickle")
        typical = {f"typical.{index}": columns for index, columns in enumerate(self.typical)}
        config = {"recipe": self.analyser.recipe._asdict(), "terms": self.terms}
        return config, {"idf": self.idf, **typical}

    @classmethod
    def from_file(cls, config: dict[str, Any], tensors: dict[str, Array], classes: int) -> Self:
        terms = strings("terms", config["terms"])
        if len(set(terms)) < len(terms):
            raise ValueError("its terms repeat")
        idf = checks.reals("idf", tensors["idf"], np.dtype(np.float32))
        checks.require_shape("idf", idf, (min(idf.size, len(terms)),))
        if not ((idf >= 1) & (idf < 100)).all():
            raise ValueError("idf must lie from 1 to 100")
        typical = [tensors[f"typical.{index}"] for index in range(classes)]
        for columns in typical:
            is_list = columns.ndim == 1 and columns.dtype == np.int32
            if not (is_list and ((columns >= 0) & (columns < len(terms))).all()):
                raise ValueError("typical must list the columns of its terms")
        return cls(Analyser(recipe_from_file(config["recipe"])), terms, idf, typical)
