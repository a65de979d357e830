"""Stop lists, and three ways to look words up in one."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable
from typing import Any

import rbloom
import stopwordsiso

from rnnfast._base import checks
from rnnfast.text._folding import folded_words

FILTERS = ("set", "bloom", "list")
_BLOOM_ERROR_RATE = 0.01
_NEGATION_OR_NUMBER = re.compile(r"[不没无非未别否莫勿毋]|^[\d零一二三四五六七八九]$")
# Short words that can decide a class: good, big, small, many, very, most, only, but, up, down.
_JUDGEMENTS = "好大小多很最只但上下"
# The published English list holds words like "computer", "good" and "interest".
_ENGLISH = "an and are as at be by for from in is of on or that the this to was were with"


def stop_list(stop_words: Any, spared: Collection[str] = ()) -> list[str]:
    """The folded words of "auto", a language code, a list or None.

    `spared` words are taken out of a stock list, but not out of the user's own.
    """
    if not isinstance(stop_words, str):
        return [] if stop_words is None else folded_words("stop_words", stop_words)
    if checks.choice("stop_words", stop_words, ("auto", *sorted(stopwordsiso.langs()))) == "auto":
        chinese = {word for word in stop_list("zh") if not _NEGATION_OR_NUMBER.search(word)}
        words = chinese.difference(_JUDGEMENTS).union(_ENGLISH.split())
    else:
        words = set(stop_list(stopwordsiso.stopwords(stop_words)))
    return sorted(words.difference(spared))


def remover(stop_words: list[str], kind: str) -> Callable[[Iterable[str]], list[str]]:
    """A function that drops the stop words from a document's words. All kinds agree."""
    exact = list(stop_words) if kind == "list" else frozenset(stop_words)
    if kind != "bloom":
        return lambda words: [word for word in words if word not in exact]
    bloom = rbloom.Bloom(max(len(exact), 1), _BLOOM_ERROR_RATE)
    bloom.update(exact)
    # A hit may be false, so it is confirmed.
    return lambda words: [word for word in words if word not in bloom or word not in exact]
