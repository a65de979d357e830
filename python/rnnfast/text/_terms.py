"""Turns a document into its terms, in a way that suits the corpus."""

from __future__ import annotations

import dataclasses
import re
import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rnnfast import _checks
from rnnfast.text._folding import fold, folded_words, strings
from rnnfast.text._stop_words import FILTERS, remover, stop_list
from rnnfast.text._words import HAN, HAN_RUN, Segmenter

LONGEST_NGRAM = 8
_SAMPLE = 500  # documents that decide the defaults
_SHORT = 200  # characters


@dataclasses.dataclass
class Analysis:
    """The settings, with nothing left to choose. JSON can hold them, bar a user's tokeniser."""

    tokens: str | Callable[[str], Iterable[str]]
    ngrams: Sequence[int]
    user_words: list[str]
    stop_words: list[str]
    stop_filter: str
    chinese_only: bool


class Analyser:
    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        self._segment = (
            analysis.tokens if callable(analysis.tokens) else Segmenter(analysis.user_words)
        )
        self._without_stop_words = remover(analysis.stop_words, analysis.stop_filter)

    def __reduce__(self) -> tuple[Any, ...]:
        return Analyser, (self.analysis,)

    def __call__(self, text: str) -> list[str]:
        low, high = self.analysis.ngrams
        text = fold(text)
        if self.analysis.tokens == "chars":
            return [text[i : i + n] for n in range(low, high + 1) for i in range(len(text) - n + 1)]
        words = self._without_stop_words(self._segment(text))
        if self.analysis.chinese_only:
            words = list(filter(HAN_RUN.fullmatch, words))
        return words


def choose_analysis(texts, tokens, ngrams, user_words, stop_words, stop_filter, preset) -> Analysis:
    if tokens == "auto":
        sample = texts[:: len(texts) // _SAMPLE + 1]
        short = statistics.median(map(len, sample)) < _SHORT and HAN_RUN.search("".join(sample))
        tokens = "chars" if short and not preset else "words"
    return Analysis(
        tokens,
        (1, 2) if tokens == "chars" else (1, 1),
        folded_words("user_words", user_words or []),
        stop_list(stop_words),
        "set" if stop_filter == "auto" else stop_filter,
        preset == "paper",
    )
