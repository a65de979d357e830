"""Cuts folded text into words: Chinese by rjieba, and other scripts at spaces and punctuation."""

from __future__ import annotations

import itertools
import re
import unicodedata

import rjieba

HAN = "\u3007\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U000323af"
HAN_RUN = re.compile(f"[{HAN}]+")
# \w leaves out combining marks, such as the vowels of Hindi.
_MARKS = "".join(c for c in map(chr, range(0x300, 0x2000)) if unicodedata.category(c)[0] == "M")
_LETTER = rf"[^\W_{HAN}]"
_EMOJI = "[\u2600-\u27bf\U0001f300-\U0001faff]"
# A word may contain combining marks, the apostrophe of "don't" and the point of "3.5". It may end
# as "c++" and "c#" do.
_INSIDE_WORD = rf"[{_MARKS}]+|'(?={_LETTER})|(?<=\d)\.(?=\d)"
_WORD = rf"{_LETTER}+(?:(?:{_INSIDE_WORD}){_LETTER}*)*(?:(?<=[a-z])(?:\+\+|#)(?![a-z\d]))?"
# rjieba ends a word at each of these, so one call to it can cut many clauses.
_SEPARATORS = ",。、;:?!()《》“” \r\n"
_PIECES = re.compile(f"([{HAN}][{HAN}{_SEPARATORS}]*)|({_WORD}|{_EMOJI})")


def _phrase_pattern(phrase: str) -> str:
    """Return a pattern for the phrase that does not match inside a longer non-Chinese word."""
    before = f"(?<!{_LETTER})" if re.match(_LETTER, phrase[0]) else ""
    after = f"(?!{_LETTER})" if re.match(_LETTER, phrase[-1]) else ""
    return before + r"\s+".join(map(re.escape, phrase.split())) + after


class Segmenter:
    """Cuts folded text into words, and keeps each of `user_words` whole."""

    def __init__(self, user_words: list[str]) -> None:
        chinese = set(filter(HAN_RUN.fullmatch, user_words))
        # Words are added to a private dictionary, because the whole process shares rjieba's own.
        jieba = rjieba.Jieba() if chinese else rjieba
        # A new word gets just enough frequency to beat its parts, so shorter words must go first.
        for word in sorted(chinese, key=lambda word: (len(word), word)):
            jieba.add_word(word, None, None)
        self._cut = jieba.cut
        # rjieba sees only Chinese, so entries like "a股" and "new york" are found first.
        phrases = sorted(set(user_words) - chinese, key=len, reverse=True)
        self._phrases = (
            re.compile(f"({'|'.join(map(_phrase_pattern, phrases))})") if phrases else None
        )
        self._separators = {*_SEPARATORS, "\r\n"}.difference(phrases)

    def __call__(self, text: str) -> list[str]:
        return self.without_separators(self.with_separators(text))

    def without_separators(self, words: list[str]) -> list[str]:
        return list(itertools.filterfalse(self._separators.__contains__, words))

    def with_separators(self, text: str) -> list[str]:
        """Return the words, mixed with the punctuation and spaces that rjieba passes through."""
        words: list[str] = []
        for index, part in enumerate(self._phrases.split(text) if self._phrases else [text]):
            if index % 2:
                words.append(" ".join(part.split()))
                continue
            for chinese, other in _PIECES.findall(part):
                if chinese:
                    words += self._cut(chinese)
                else:
                    words.append(other)
        return words
