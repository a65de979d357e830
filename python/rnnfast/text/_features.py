"""Counts terms, selects them by mutual information, and weighs them by TF-IDF."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from rnnfast._base.types import Array

SELECTIONS = ("weighted", "pointwise")
# The score of a single letter or digit is multiplied by this. Such terms mostly come from formulas
# or lists, which a few documents repeat hundreds of times, and would crowd out the words.
_LONE_CHARACTER_FACTOR = 0.1


def _count_arrays(
    documents: Iterable[list[str]], column_of: Callable[[str], int]
) -> tuple[Array, ...]:
    """Return the CSR arrays of the term counts. Only one document's terms are held at a time."""
    columns, counts = [np.empty(0, np.int32)], [np.empty(0, np.float32)]
    for document in map(Counter, documents):
        columns.append(np.fromiter(map(column_of, document), np.int32, len(document)))
        counts.append(np.fromiter(document.values(), np.float32, len(document)))
    return np.concatenate(counts), np.concatenate(columns), np.cumsum(list(map(len, counts)))


def count_all(
    documents: Iterable[list[str]], keep: Callable[[list[str]], list[str]]
) -> tuple[Any, list[str]]:
    """Return the documents' counts of each term that `keep` returns, and those terms."""
    columns: defaultdict[str, int] = defaultdict(itertools.count().__next__)
    arrays = _count_arrays(documents, columns.__getitem__)
    counts = sparse.csr_matrix(arrays, (len(arrays[2]) - 1, len(columns)))
    terms = keep(list(columns))
    return counts[:, [columns[term] for term in terms]], terms


def count_known(documents: Iterable[list[str]], columns: Mapping[str, int]) -> Any:
    """Return the documents' counts of the terms in `columns`. Other terms are ignored."""
    known = (list(filter(columns.__contains__, terms)) for terms in documents)
    arrays = _count_arrays(known, columns.__getitem__)
    return sparse.csr_matrix(arrays, (len(arrays[2]) - 1, len(columns)))


class Ranking(NamedTuple):
    """One class's terms, as columns of the counts, from the highest score down."""

    columns: Array  # every term that the class uses
    typical: Array  # the terms that it uses more often than the whole corpus does


def rankings(counts: Any, terms: list[str], classes: Array, selection: str) -> list[Ranking]:
    """Rank each class's terms by mutual information. `classes` numbers the classes from 0."""

    def totals(rows: Any) -> Array:
        return np.bincount(rows.indices, rows.data, len(terms))

    def smoothed(totals: Array) -> Array:
        return np.asarray((1 + totals) / (len(totals) + totals.sum()))

    overall = smoothed(totals(counts))
    is_lone = np.array([len(term) == 1 and term.isascii() for term in terms])
    ranked = []
    for index in range(classes.max() + 1):
        in_class = totals(counts[classes == index])
        # Smoothing would give a small class high scores for rare terms that it has never used.
        used = np.flatnonzero(in_class)
        within = smoothed(in_class)[used]
        scores = np.log(within / overall[used]) * (within if selection == "weighted" else 1)
        scores[is_lone[used]] *= _LONE_CHARACTER_FACTOR
        columns = used[np.argsort(-scores, kind="stable")]
        ranked.append(Ranking(columns, columns[: np.count_nonzero(scores > 0)]))
    return ranked


def round_robin(ranked: list[Array], count: int) -> Array:
    """Return `count` distinct terms: each class's best, then each one's second best, and so on."""
    positions = np.concatenate([np.arange(len(columns)) for columns in ranked])
    queue = np.concatenate(ranked)[np.argsort(positions, kind="stable")]
    return np.asarray(queue[np.sort(np.unique(queue, return_index=True)[1])[:count]])


def inverse_frequencies(counts: Any) -> Array:
    rarity = np.log((1 + counts.shape[0]) / (1 + counts.getnnz(axis=0)))
    return np.asarray(1 + rarity, np.float32)


def tf_idf(counts: Any, idf: Array) -> Any:
    """Return rows of (1 + log count) × idf, scaled to unit length."""
    rows = counts.sorted_indices()
    rows.data = (1 + np.log(rows.data)) * idf[rows.indices]
    return normalize(rows, copy=False) if rows.nnz else rows
