"""Counts terms, selects them by mutual information, and weighs them by TF-IDF."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from rnnfast._base.types import Array
from rnnfast._base.workers import in_parallel, worker_count

SELECTIONS = ("weighted", "pointwise")
# The score of a single letter or digit is multiplied by this. Such terms mostly come from formulas
# or lists, which a few documents repeat hundreds of times, and would crowd out the words.
_LONE_CHARACTER_FACTOR = 0.1
_CHARACTERS_PER_PROCESS = 100_000  # These take several times as long as starting it.


def _count_arrays(
    documents: Iterable[list[str]], column_of: Callable[[str], int]
) -> tuple[Array, ...]:
    """Return the CSR arrays of the term counts. Only one document's terms are held at a time."""
    columns, counts = [np.empty(0, np.int32)], [np.empty(0, np.float32)]
    for document in map(Counter, documents):
        columns.append(np.fromiter(map(column_of, document), np.int32, len(document)))
        counts.append(np.fromiter(document.values(), np.float32, len(document)))
    return np.concatenate(counts), np.concatenate(columns), np.cumsum(list(map(len, counts)))


def _in_parts(count: Callable[[list[str]], Any], texts: list[str]) -> Iterator[Any]:
    """Yield the counts of consecutive parts of the texts, one for each process that can work."""
    ends = np.cumsum([0, *map(len, texts)])
    parts = np.clip(ends[-1] // _CHARACTERS_PER_PROCESS, 1, worker_count(holds_gil=True))
    cuts = [0, *ends.searchsorted(ends[-1] * np.arange(1, parts) / parts), len(texts)]
    return in_parallel(count, [texts[a:b] for a, b in itertools.pairwise(cuts)], holds_gil=True)


def _matrix(parts: list[tuple[Array, ...]], width: int) -> Any:
    matrices = [sparse.csr_matrix(arrays, (len(arrays[2]) - 1, width)) for arrays in parts]
    return matrices[0] if len(parts) == 1 else sparse.vstack(matrices, "csr")


def count_all(
    texts: list[str], analyse: Callable[[str], list[str]], keep: Callable[[list[str]], list[str]]
) -> tuple[Any, list[str]]:
    """Return the texts' counts of each term that `keep` returns, and those terms."""

    def count(part: list[str]) -> tuple[tuple[Array, ...], list[str]]:
        own: defaultdict[str, int] = defaultdict(itertools.count().__next__)
        return _count_arrays(map(analyse, part), own.__getitem__), list(own)

    columns: defaultdict[str, int] = defaultdict(itertools.count().__next__)
    parts: list[tuple[Array, ...]] = []
    for (values, indices, starts), found in _in_parts(count, texts):
        renumbered = np.fromiter(map(columns.__getitem__, found), np.int32, len(found))
        parts.append((values, renumbered[indices], starts))
    terms = keep(list(columns))
    return _matrix(parts, len(columns))[:, [columns[term] for term in terms]], terms


def count_known(
    texts: list[str], analyse: Callable[[str], list[str]], columns: Mapping[str, int]
) -> Any:
    """Return the texts' counts of the terms in `columns`. Other terms are ignored."""

    def count(part: list[str]) -> tuple[Array, ...]:
        known = (list(filter(columns.__contains__, analyse(text))) for text in part)
        return _count_arrays(known, columns.__getitem__)

    return _matrix(list(_in_parts(count, texts)), len(columns))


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
