"""The terms that a model knows, and the vectors that it makes of documents."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from rnnfast import _checks
from rnnfast._checks import Array
from rnnfast.text import _features
from rnnfast.text._folding import strings
from rnnfast.text._terms import Analyser, Recipe, recipe_from_file

_MOST_COSINES_AT_ONCE = 2**22


class Vocabulary:
    """`ranked` holds the columns that each class uses, best first."""

    def __init__(
        self, analyser: Analyser, terms: list[str], idf: Array, ranked: list[Array]
    ) -> None:
        self.analyser, self.terms, self.idf, self.ranked = analyser, terms, idf, ranked
        self.columns = {term: column for column, term in enumerate(terms)}

    @classmethod
    def learn(
        cls, recipe: Recipe, texts: list[str], classes: Array, selection: str, most: int
    ) -> tuple[Self, Any]:
        """The vocabulary, and the texts' vectors."""
        analyser = Analyser(recipe)
        counts, terms = _features.count_all(map(analyser, texts))
        if not terms:
            cause = "stop words and punctuation"
            if recipe.chinese_only:
                cause += ", and the preset drops all but Chinese"
            raise ValueError(f"the texts have no terms: they hold only {cause}")
        ranked = _features.rankings(counts, terms, classes, selection)
        kept = _features.in_turn(ranked, most)
        new_columns = np.full(len(terms), -1, np.int32)
        new_columns[kept] = np.arange(len(kept))
        ranked = [columns[columns >= 0] for columns in map(new_columns.take, ranked)]
        counts = counts[:, kept]
        idf = _features.inverse_frequencies(counts)
        return cls(analyser, [terms[i] for i in kept], idf, ranked), _features.tf_idf(counts, idf)

    def vectors(self, name: str, texts: Any) -> Any:
        documents = map(self.analyser, strings(name, texts))
        return _features.tf_idf(_features.count_known(documents, self.columns), self.idf)

    def nearest(self, texts: Any, documents: Any, count: int) -> tuple[Array, Array]:
        rows, others = self.vectors("texts", texts), self.vectors("documents", documents).T.tocsr()
        shape = rows.shape[0], min(count, others.shape[1])
        indices, cosines = np.empty(shape, np.int64), np.empty(shape, np.float32)
        step = 1 + _MOST_COSINES_AT_ONCE // (1 + others.shape[1])
        for start in range(0, rows.shape[0], step):
            part = slice(start, start + step)
            block = (rows[part] @ others).toarray()
            indices[part] = np.argsort(-block, axis=1, kind="stable")[:, :count]
            cosines[part] = np.take_along_axis(block, indices[part], axis=1)
        return indices, cosines.clip(max=1)

    def to_file(self) -> tuple[dict[str, Any], dict[str, Array]]:
        if callable(self.analyser.recipe.tokens):
            raise TypeError("tokens is a function, and a model file holds no code: use pickle")
        ranked = {f"ranked.{index}": columns for index, columns in enumerate(self.ranked)}
        config = {"recipe": self.analyser.recipe._asdict(), "terms": self.terms}
        return config, {"idf": self.idf, **ranked}

    @classmethod
    def from_file(cls, config: dict[str, Any], tensors: dict[str, Array], classes: int) -> Self:
        terms = strings("terms", config["terms"])
        if len(set(terms)) < len(terms):
            raise ValueError("its terms repeat")
        idf = _checks.reals("idf", tensors["idf"], np.dtype(np.float32))
        _checks.require_shape("idf", idf, (len(terms),))
        if not ((idf >= 1) & (idf < 100)).all():
            raise ValueError("idf must lie from 1 to 100")
        ranked = [tensors[f"ranked.{index}"] for index in range(classes)]
        for columns in ranked:
            is_list = columns.ndim == 1 and columns.dtype == np.int32
            if not (is_list and ((columns >= 0) & (columns < len(terms))).all()):
                raise ValueError("ranked must list the columns of its terms")
        return cls(Analyser(recipe_from_file(config["recipe"])), terms, idf, ranked)
