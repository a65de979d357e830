"""Builds stop lists, and removes their words by looking them up in a set, Bloom filter or list."""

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
_MEANINGFUL_WORDS = "好大小多很最只但上下"
# stopwordsiso's English list is too broad: it holds "computer", "good" and "interest".
_ENGLISH = "an and are as at be by for from in is of on or that the this to was were with"


def stop_list(stop_words: Any, exempt: Collection[str] = ()) -> list[str]:
    """Return the folded stop words for "auto", a language code, a list or None.

    `exempt` words are removed from a built-in list, but not from the user's own.
    """
    if not isinstance(stop_words, str):
        return [] if stop_words is None else folded_words("stop_words", stop_words)
    if checks.choice("stop_words", stop_words, ("auto", *sorted(stopwordsiso.langs()))) == "auto":
        chinese = {word for word in stop_list("zh") if not _NEGATION_OR_NUMBER.search(word)}
        words = chinese.difference(_MEANINGFUL_WORDS).union(_ENGLISH.split())
    else:
        words = set(stop_list(stopwordsiso.stopwords(stop_words)))
    return sorted(words.difference(exempt))


def remover(stop_words: list[str], kind: str) -> Callable[[Iterable[str]], list[str]]:
    """Return a function that drops the stop words from a document. `kind` changes only speed."""
    exact = list(stop_words) if kind == "list" else frozenset(stop_words)
    if kind != "bloom":
        return lambda words: [word for word in words if word not in exact]
    bloom = rbloom.Bloom(max(len(exact), 1), _BLOOM_ERROR_RATE)
    bloom.update(exact)
    # A Bloom filter has false positives, so each hit is confirmed in the set.
    return lambda words: [word for word in words if word not in bloom or word not in exact]
