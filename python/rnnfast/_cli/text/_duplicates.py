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
    """Hash each text without its white space. Model files hold these, so they must not change."""
    return [
        hashlib.blake2b("".join(text.split()).encode(), digest_size=FINGERPRINT_BYTES).digest()
        for text in documents.texts
    ]


def warn_of_overlap(documents: Documents, trained_on: Collection[bytes]) -> int:
    """Warn of documents that were trained on, and return their number."""
    known = set(trained_on)
    hashes = fingerprints(documents)
    repeats = [
        source for source, digest in zip(documents.sources, hashes, strict=True) if digest in known
    ]
    if repeats:
        warnings.warn(
            f"the training data holds {len(repeats):,} of the {len(hashes):,} documents to score, "
            f"such as {repeats[0]}, so the scores may be too high",
            stacklevel=1,
        )
    return len(repeats)


def hold_out(documents: Documents, share: float, seed: int) -> tuple[Documents, Documents]:
    """Split into training and test sets, the latter with about `share` of each class.

    Copies of a document stay on the same side.
    """
    hashes = fingerprints(documents)
    by_class = defaultdict(list)
    for digest, label in dict(zip(hashes, documents.labels, strict=True)).items():
        by_class[label].append(digest)
    random = np.random.default_rng(seed)
    held: set[bytes] = set()
    for distinct in by_class.values():
        count = min(round(share * len(distinct)), len(distinct) - 1)
        held.update(distinct[index] for index in random.permutation(len(distinct))[:count])
    return (
        _subset(documents, [row for row, digest in enumerate(hashes) if digest not in held]),
        _subset(documents, [row for row, digest in enumerate(hashes) if digest in held]),
    )


def _subset(documents: Documents, rows: list[int]) -> Documents:
    columns = documents.texts, documents.labels, documents.sources
    return Documents(*([column[row] for row in rows] for column in columns))
