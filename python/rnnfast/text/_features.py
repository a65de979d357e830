"""Counts terms, selects them by mutual information, and weighs them by TF-IDF."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from rnnfast._checks import Array

SELECTIONS = ("weighted", "pointwise")


def _counts(documents: Iterable[Iterable[int]], columns: Mapping[str, int]) -> Any:
    """How often each document holds each column. `columns` may grow as they are read."""
    indices, counts = [np.empty(0, np.int32)], [np.empty(0, np.float32)]
    for document in map(Counter, documents):
        document.pop(None, None)  # type: ignore[call-overload]
        indices.append(np.fromiter(document, np.int32, len(document)))
        counts.append(np.fromiter(document.values(), np.float32, len(document)))
    starts = np.cumsum([len(row) for row in counts])
    return sparse.csr_matrix(
        (np.concatenate(counts), np.concatenate(indices), starts), (len(starts) - 1, len(columns))
    )


def count_all(documents: Iterable[list[str]]) -> tuple[Any, list[str]]:
    """The counts of every term, and the terms."""
    columns: defaultdict[str, int] = defaultdict(itertools.count().__next__)
    counts = _counts((map(columns.__getitem__, terms) for terms in documents), columns)
    return counts, list(columns)


def count_known(documents: Iterable[list[str]], columns: Mapping[str, int]) -> Any:
    return _counts((map(columns.get, terms) for terms in documents), columns)  # type: ignore[arg-type]


def mutual_information(counts: Any, classes: Array, selection: str) -> Iterable[Array]:
    """Each class's score for each term. `classes` holds each document's class, from 0."""

    def smoothed(rows: Any) -> Array:
        totals = 1 + np.bincount(rows.indices, rows.data, rows.shape[1])
        return np.asarray(totals / totals.sum())

    overall = smoothed(counts)
    for index in range(classes.max() + 1):
        within = smoothed(counts[classes == index])
        pointwise = np.log(within / overall)
        yield within * pointwise if selection == "weighted" else pointwise


def rankings(counts: Any, classes: Array, selection: str, most: int) -> list[Array]:
    ranked = []
    for index, scores in enumerate(mutual_information(counts, classes, selection)):
        # Smoothing gives a small class high scores for rare terms that it has never used.
        used = np.flatnonzero(counts[classes == index].getnnz(axis=0))
        ranked.append(used[np.argsort(-scores[used], kind="stable")[:most]])
    return ranked


def in_turn(ranked: list[Array], most: int) -> Array:
    """Each class's best term, then each one's second best, and so on, with no repeats."""
    places = np.concatenate([np.arange(len(terms)) for terms in ranked])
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
