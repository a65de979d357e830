"""Checks users' strings, and folds the variant forms of each character into one."""

from __future__ import annotations

import functools
import re
import reprlib
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

import opencc

# Soft hyphens, zero-width marks and variation selectors would split words. Surrogates, which are
# halves of characters, have no UTF-8 form for OpenCC and rjieba to read.
_INVISIBLE = re.compile("[\xad\u200b-\u200f\u2060\ud800-\udfff\ufe00-\ufe0f\ufeff]")


def strings(name: str, values: Any) -> list[str]:
    """Return `values` as a list, after checking that it is a flat collection of strings."""
    is_table = isinstance(values, Mapping) or getattr(values, "ndim", 1) != 1
    if isinstance(values, str | bytes) or is_table or not isinstance(values, Iterable):
        found = f"shape {values.shape}" if hasattr(values, "shape") else reprlib.repr(values)
        raise TypeError(f"{name} must be a list of strings, got {found}")
    listed = list(values)
    for index, value in enumerate(listed):
        if not isinstance(value, str):
            raise TypeError(f"{name}[{index}] must be a string, got {reprlib.repr(value)}")
    return listed


@functools.cache
def _simplifier() -> Any:
    return opencc.OpenCC("t2s")


def fold(text: str) -> str:
    """Return the text in NFKC form, lower case and simplified Chinese."""
    if text.isascii():
        return text.lower()
    # These two emoji would be folded into punctuation, which is no word.
    for emoji in "\N{DOUBLE EXCLAMATION MARK}\N{EXCLAMATION QUESTION MARK}":
        if emoji in text:
            return emoji.join(map(fold, text.split(emoji)))
    # NFKC is done as NFKD and then NFC. That is faster, as Python's quick check usually finds that
    # the second step has nothing to do.
    decomposed = unicodedata.normalize("NFKD", _INVISIBLE.sub("", text))
    composed = unicodedata.normalize("NFC", decomposed.casefold().replace("’", "'"))
    return str(_simplifier().convert(composed))


def folded_words(name: str, words: Any) -> list[str]:
    """Return the words folded and sorted, without repeats, blanks or stray spaces."""
    return sorted({" ".join(fold(word).split()) for word in strings(name, words)} - {""})
