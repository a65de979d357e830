"""Stop lists, and three ways to look words up in one."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Any

import rbloom
import stopwordsiso

from rnnfast import _checks
from rnnfast.text._folding import folded_words

FILTERS = ("set", "bloom", "list")
_BLOOM_ERROR_RATE = 0.01
_NEGATION_OR_DIGIT = re.compile(r"[不没无非未别否莫勿毋\d]")


def stop_list(stop_words: Any) -> list[str]:
    """The folded words of "auto", a language code, a list or None."""
    if isinstance(stop_words, str):
        _checks.choice("stop_words", stop_words, ("auto", *sorted(stopwordsiso.langs())))
        if stop_words == "auto":
            # The English list is left out, as it holds words like "computer" and "interest".
            return [word for word in stop_list("zh") if not _NEGATION_OR_DIGIT.search(word)]
        stop_words = stopwordsiso.stopwords(stop_words)
    return [] if stop_words is None else folded_words("stop_words", stop_words)


def remover(stop_words: list[str], kind: str) -> Callable[[Iterable[str]], list[str]]:
    """A function that drops the stop words from a document's words. All kinds agree."""
    exact = list(stop_words) if kind == "list" else frozenset(stop_words)
    if kind != "bloom":
        return lambda words: [word for word in words if word not in exact]
    bloom = rbloom.Bloom(max(len(exact), 1), _BLOOM_ERROR_RATE)
    bloom.update(exact)
    # A hit may be false, so it is confirmed.
    return lambda words: [word for word in words if word not in bloom or word not in exact]
