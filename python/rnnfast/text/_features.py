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
# A letter or digit alone is mostly a piece of a formula or a list, which a few documents repeat
# hundreds of times. At full score, these would crowd the words out of a short selection.
_LONE_CHARACTER_SHARE = 0.1


def _counts(documents: Iterable[list[str]], column_of: Callable[[str], int]) -> tuple[Array, ...]:
    """A CSR matrix's arrays. Documents are read one by one, so their terms never pile up."""
    columns, counts = [np.empty(0, np.int32)], [np.empty(0, np.float32)]
    for document in map(Counter, documents):
        columns.append(np.fromiter(map(column_of, document), np.int32, len(document)))
        counts.append(np.fromiter(document.values(), np.float32, len(document)))
    return np.concatenate(counts), np.concatenate(columns), np.cumsum(list(map(len, counts)))


def count_all(
    documents: Iterable[list[str]], keep: Callable[[list[str]], list[str]]
) -> tuple[Any, list[str]]:
    """How often each document holds each term that `keep` returns, and those terms."""
    columns: defaultdict[str, int] = defaultdict(itertools.count().__next__)
    arrays = _counts(documents, columns.__getitem__)
    counts = sparse.csr_matrix(arrays, (len(arrays[2]) - 1, len(columns)))
    terms = keep(list(columns))
    return counts[:, [columns[term] for term in terms]], terms


def count_known(documents: Iterable[list[str]], columns: Mapping[str, int]) -> Any:
    known = (list(filter(columns.__contains__, terms)) for terms in documents)
    arrays = _counts(known, columns.__getitem__)
    return sparse.csr_matrix(arrays, (len(arrays[2]) - 1, len(columns)))


class Ranking(NamedTuple):
    columns: Array  # that a class uses, best first
    typical: Array  # those that it uses more than the corpus does


def rankings(counts: Any, terms: list[str], classes: Array, selection: str) -> list[Ranking]:
    """One for each class. `classes` numbers the rows' classes from 0."""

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
        scores[is_lone[used]] *= _LONE_CHARACTER_SHARE
        columns = used[np.argsort(-scores, kind="stable")]
        ranked.append(Ranking(columns, columns[: np.count_nonzero(scores > 0)]))
    return ranked


def in_turn(ranked: list[Array], most: int) -> Array:
    """Each class's best term, then each one's second best, and so on, with no repeats."""
    places = np.concatenate([np.arange(len(columns)) for columns in ranked])
    queue = np.concatenate(ranked)[np.argsort(places, kind="stable")]
    return np.asarray(queue[np.sort(np.unique(queue, return_index=True)[1])[:most]])


def inverse_frequencies(counts: Any) -> Array:
    rarity = np.log((1 + counts.shape[0]) / (1 + counts.getnnz(axis=0)))
    return np.asarray(1 + rarity, np.float32)


def tf_idf(counts: Any, idf: Array) -> Any:
    """Rows of (1 + log count) × idf, at unit length."""
    rows = counts.sorted_indices()
    rows.data = (1 + np.log(rows.data)) * idf[rows.indices]
    return normalize(rows, copy=False) if rows.nnz else rows
