"""Finds documents that are on both sides of a split, and makes splits that have none."""

from __future__ import annotations

import hashlib
import warnings
from collections import defaultdict
from collections.abc import Collection

import numpy as np

from rnnfast._data.documents import Documents

FINGERPRINT_BYTES = 8


def fingerprints(documents: Documents) -> list[bytes]:
    """Equal for texts that differ only in white space. Model files hold them: never change this."""
    return [
        hashlib.blake2b("".join(text.split()).encode(), digest_size=FINGERPRINT_BYTES).digest()
        for text in documents.texts
    ]


def warn_of_overlap(documents: Documents, trained_on: Collection[bytes]) -> int:
    """Returns the number of documents that were trained on."""
    known = set(trained_on)
    marks = fingerprints(documents)
    repeats = [source for source, m in zip(documents.sources, marks, strict=True) if m in known]
    if repeats:
        warnings.warn(
            f"the training data holds {len(repeats):,} of the {len(marks):,} documents to score, "
            f"such as {repeats[0]}, so the scores may be too high",
            stacklevel=1,
        )
    return len(repeats)


def hold_out(documents: Documents, share: float, seed: int) -> tuple[Documents, Documents]:
    """The rest, and about that share of each class. Copies of a document stay together."""
    marks = fingerprints(documents)
    by_class = defaultdict(list)
    for mark, label in dict(zip(marks, documents.labels, strict=True)).items():
        by_class[label].append(mark)
    random = np.random.default_rng(seed)
    held: set[bytes] = set()
    for distinct in by_class.values():
        count = min(round(share * len(distinct)), len(distinct) - 1)
        held.update(distinct[index] for index in random.permutation(len(distinct))[:count])
    return (
        documents.subset([row for row, mark in enumerate(marks) if mark not in held]),
        documents.subset([row for row, mark in enumerate(marks) if mark in held]),
    )
