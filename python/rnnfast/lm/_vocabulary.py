"""Tokenises text into characters or words, and maps the tokens to ids.

A long text is processed a piece at a time, so that the temporary arrays and lists stay small.
"""

from __future__ import annotations

import itertools
import re
import reprlib
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rnnfast._base.types import Array

UNKNOWN = "<unk>"
LINE_END = "\n"  # the model also reads this before a text's first token
# Longer words are left out of the vocabulary, as they would swell the model's file. They are
# usually data, or whole sentences in a script without spaces.
MAX_WORD_LENGTH = 100
_PIECE_LENGTH = 2**20
_WORD = re.compile(r"\S+|\n")
_SPACE = re.compile(r"\s")


class Encoded(NamedTuple):
    """A text's token ids, and how many of its tokens the vocabulary lacks."""

    ids: Array  # their dtype is the narrowest unsigned one that fits
    unknown: int


def clean(name: str, text: object) -> str:
    """Drop byte-order marks, make line ends LF and compose accents. `name` is for the error."""
    if not isinstance(text, str):
        raise TypeError(f"{name} must be a str, got {type(text).__name__}: pass a file's contents")
    plain = text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")
    return unicodedata.normalize("NFC", plain)


def token_boundary(text: str, position: int, unit: str) -> int:
    """Return the first index, from `position` on, where a cut splits no token."""
    if unit == "char":
        return min(position, len(text))
    space = _SPACE.search(text, position)
    return space.start() if space else len(text)


def _pieces(text: str, unit: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        end = token_boundary(text, start + _PIECE_LENGTH, unit)
        yield text[start:end]
        start = end


def _code_points(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def count_tokens(text: str, unit: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    for piece in _pieces(text, unit):
        if unit == "word":
            counts.update(_WORD.findall(piece))
        else:
            tally = np.bincount(_code_points(piece))
            counts.update({chr(code): int(tally[code]) for code in np.flatnonzero(tally)})
    return counts


def commonest(
    counts: Counter[str], max_vocabulary: int, min_count: int, known: Sequence[str] = ()
) -> list[str]:
    """Return the vocabulary: all of `known`, UNKNOWN, LINE_END, then others by falling count."""
    first = dict.fromkeys([*known, UNKNOWN, LINE_END])
    kept = [
        token
        for token, count in counts.items()
        if count >= min_count and len(token) <= MAX_WORD_LENGTH and token not in first
    ]
    kept.sort(key=lambda token: (-counts[token], token))
    return [*first, *kept[: max(max_vocabulary - len(first), 0)]]


class Vocabulary:
    """Maps tokens to ids, in the order given. UNKNOWN and LINE_END are appended if missing."""

    def __init__(self, tokens: Iterable[str], unit: str) -> None:
        self.unit = unit
        self._ids: dict[str, int] = {}
        for token in tokens:
            self._require_token(token)
            self._ids[token] = len(self._ids)
        self.unknown_id = self._ids.setdefault(UNKNOWN, len(self._ids))
        self.line_end_id = self._ids.setdefault(LINE_END, len(self._ids))
        self.tokens = tuple(self._ids)
        if unit == "char":
            self._ids_by_code_point = self._code_point_table()

    def encode(self, text: str) -> Encoded:
        dtype = np.min_scalar_type(len(self.tokens) - 1)
        parts, unknown = [np.zeros(0, dtype)], 0
        for piece in _pieces(text, self.unit):
            ids = self._look_up(piece)
            missing = ids < 0
            unknown += int(np.count_nonzero(missing))
            ids[missing] = self.unknown_id
            parts.append(ids.astype(dtype))
        return Encoded(np.concatenate(parts), unknown)

    def extend(self, text: str, ids: Iterable[int]) -> str:
        """Return `text` followed by the tokens of `ids`, with a space between words."""
        parts = [text]
        for token in (self.tokens[index] for index in ids):
            if self.unit == "word" and token != LINE_END and parts[-1][-1:].strip():
                parts.append(" ")
            parts.append(token)
        return "".join(parts)

    def _require_token(self, token: object) -> None:
        if not isinstance(token, str):
            raise TypeError(f"tokens must be strings, got {reprlib.repr(token)}")
        single = _WORD.fullmatch(token) if self.unit == "word" else len(token) == 1
        if not single and token != UNKNOWN:
            raise ValueError(f"tokens holds {reprlib.repr(token)}, which is not one {self.unit}")
        if token in self._ids:
            raise ValueError(f"tokens holds {reprlib.repr(token)} twice")

    def _look_up(self, piece: str) -> Array:
        """Return the ids of the piece's tokens, with -1 for a token that has none."""
        if self.unit == "char":
            return self._ids_by_code_point.take(_code_points(piece), mode="clip")
        words = _WORD.findall(piece)
        return np.fromiter(map(self._ids.get, words, itertools.repeat(-1)), np.int32, len(words))

    def _code_point_table(self) -> Array:
        ids = {ord(token): index for token, index in self._ids.items() if token != UNKNOWN}
        table = np.full(max(ids) + 2, -1, np.int32)  # the last entry stands for all higher codes
        table[list(ids)] = list(ids.values())
        return table
