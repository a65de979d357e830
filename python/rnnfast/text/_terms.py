"""Chooses how to tokenise a corpus, and turns each document into its terms."""

from __future__ import annotations

import re
import reprlib
import statistics
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from rnnfast._base import checks
from rnnfast.text._folding import fold, folded_words, strings
from rnnfast.text._stop_words import FILTERS, remover, stop_list
from rnnfast.text._words import HAN, HAN_RUN, Segmenter

_MAX_NGRAM = 8
_SAMPLE_DOCUMENTS = 500  # tokens="auto" is decided from at most this many
_SHORT_DOCUMENT = 200  # characters
# Thai, Lao, Myanmar, Khmer and kana are written without spaces, and rjieba cannot cut them.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff"


class Recipe(NamedTuple):
    """The tokenising options, with every "auto" resolved.

    JSON can hold them, unless `tokens` is the user's own function.
    """

    tokens: str | Callable[[str], Iterable[str]]
    ngrams: tuple[int, int]
    user_words: list[str]
    stop_words: list[str]
    stop_filter: str
    chinese_only: bool

    @property
    def is_single_words(self) -> bool:
        return self.tokens not in ("chars", "both") and self.ngrams == (1, 1)


def _ngram_range(ngrams: Any) -> tuple[int, int]:
    if not isinstance(ngrams, tuple | list) or len(ngrams) != 2:
        raise TypeError(f"ngrams must be a pair (shortest, longest), got {reprlib.repr(ngrams)}")
    shortest = checks.integer("ngrams[0]", ngrams[0], 1, _MAX_NGRAM)
    return shortest, checks.integer("ngrams[1]", ngrams[1], shortest, _MAX_NGRAM)


def _suitable_tokens(texts: list[str]) -> str:
    """Return what tokens="auto" stands for, from the scripts and lengths of a sample of texts."""
    sample = texts[:: len(texts) // _SAMPLE_DOCUMENTS + 1]
    text = fold(" ".join(document[: 5 * _SHORT_DOCUMENT] for document in sample))
    letters = 1 + len(re.findall(r"\w", text))

    def fraction(characters: str) -> float:
        return len(re.findall(f"[{characters}]", text)) / letters

    if fraction(_UNSPACED) > 0.2:
        return "chars"
    # A short Chinese text may have few words that training saw, so its characters are added.
    is_short = statistics.median(map(len, sample)) < _SHORT_DOCUMENT
    return "both" if is_short and fraction(HAN) > 0.2 else "words"


def choose_recipe(
    texts: list[str],
    tokens: Any = "auto",
    ngrams: Any = "auto",
    user_words: Any = None,
    stop_words: Any = "auto",
    stop_filter: str = "auto",
    preset: str | None = None,
) -> Recipe:
    """Check `TextClassifier`'s tokenising arguments, and resolve each "auto" for these texts."""
    is_paper = checks.choice("preset", preset, (None, "paper")) == "paper"
    if not callable(tokens):
        checks.choice("tokens", tokens, ("auto", "words", "chars", "both"))
    if tokens == "auto":
        tokens = "words" if is_paper else _suitable_tokens(texts)
    has_characters = tokens in ("chars", "both")
    if ngrams is None or (isinstance(ngrams, str) and ngrams == "auto"):
        ngrams = (1, 2 if has_characters else 1)
    if isinstance(stop_words, str) and stop_words == "auto":
        if is_paper:
            stop_words = "zh"
        elif tokens != "words":
            stop_words = None
    if checks.choice("stop_filter", stop_filter, ("auto", *FILTERS)) == "auto":
        stop_filter = "bloom" if is_paper else "set"
    user_words = [] if user_words is None else folded_words("user_words", user_words)
    if user_words and callable(tokens):
        raise ValueError("user_words cannot reach a tokeniser of your own: leave one of them out")
    stop_words = stop_list(stop_words, exempt=user_words)
    return Recipe(tokens, _ngram_range(ngrams), user_words, stop_words, stop_filter, is_paper)


def recipe_from_file(saved: dict[str, Any]) -> Recipe:
    if not all(word.strip() for word in strings("user_words", saved["user_words"])):
        raise ValueError("user_words holds a blank word")
    return Recipe(
        checks.choice("tokens", saved["tokens"], ("words", "chars", "both")),
        _ngram_range(saved["ngrams"]),
        saved["user_words"],
        strings("stop_words", saved["stop_words"]),
        checks.choice("stop_filter", saved["stop_filter"], FILTERS),
        checks.flag("chinese_only", saved["chinese_only"]),
    )


class Analyser:
    """Turns a document into its terms, by a `Recipe`."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self._segment = Segmenter(recipe.user_words)
        self._without_stop_words = remover(recipe.stop_words, recipe.stop_filter)
        # Single words can be filtered once, in the corpus's vocabulary, which is faster than in
        # each document. N-grams cannot, because they depend on which words are dropped.
        self._filters_vocabulary = recipe.tokens == "words" and recipe.is_single_words

    def __reduce__(self) -> tuple[Any, ...]:
        # Neither rjieba's dictionary nor the Bloom filter can be pickled.
        return Analyser, (self.recipe,)

    def __call__(self, text: str) -> list[str]:
        recipe, text = self.recipe, fold(text)
        if recipe.tokens not in ("chars", "both"):
            return self._word_ngrams(self._filtered(self._words(text)))
        is_filtered = recipe.stop_words or recipe.chinese_only
        words = self._words(text) if is_filtered or recipe.tokens == "both" else []
        kept = self._filtered(words)
        pieces = self._between_dropped(text, words, set(kept)) if is_filtered else [text]
        return self._character_ngrams(pieces) + (kept if recipe.tokens == "both" else [])

    def candidates(self, text: str) -> list[str]:
        """Return the terms, perhaps mixed with stop words and separators for `terms_among`."""
        return self._segment.with_separators(fold(text)) if self._filters_vocabulary else self(text)

    def terms_among(self, candidates: list[str]) -> list[str]:
        """Return those of a corpus's distinct `candidates` that are terms."""
        if not self._filters_vocabulary:
            return candidates
        return self._filtered(self._segment.without_separators(candidates))

    def is_punctuation_free(self, term: str) -> bool:
        """Whether a term is made of words. Character n-grams also span punctuation and spaces."""
        words = self._segment(term)
        if self.recipe.tokens not in ("chars", "both"):
            return bool(words)
        return term == term.strip() and "".join(words).replace(" ", "") == term.replace(" ", "")

    def _words(self, text: str) -> list[str]:
        if callable(self.recipe.tokens):
            return strings("tokens(text)", self.recipe.tokens(text))
        return self._segment(text)

    def _filtered(self, words: list[str]) -> list[str]:
        words = self._without_stop_words(words)
        return list(filter(HAN_RUN.fullmatch, words)) if self.recipe.chinese_only else words

    def _between_dropped(self, text: str, words: list[str], kept: set[str]) -> list[str]:
        """Cut the text at each dropped word, so that no character n-gram spans one."""
        text = " ".join(text.split())
        pieces, start, end = [], 0, 0
        for word in words:
            at = text.index(word, end)
            end = at + len(word)
            if word not in kept:
                pieces.append(text[start:at])
                start = end
        pieces.append(text[start:])
        return HAN_RUN.findall(" ".join(pieces)) if self.recipe.chinese_only else pieces

    def _word_ngrams(self, words: list[str]) -> list[str]:
        shortest, longest = self.recipe.ngrams
        if longest == 1:
            return words
        sizes = range(shortest, longest + 1)
        return [" ".join(words[i : i + n]) for n in sizes for i in range(len(words) - n + 1)]

    def _character_ngrams(self, pieces: list[str]) -> list[str]:
        shortest, longest = self.recipe.ngrams
        ngrams = [
            piece[i : i + n]
            for piece in (" ".join(piece.split()) for piece in pieces)
            for n in range(shortest, longest + 1)
            for i in range(len(piece) - n + 1)
        ]
        # A lone space is dropped, or a text of two unknown words would seem to have a known term.
        return [ngram for ngram in ngrams if ngram != " "]
