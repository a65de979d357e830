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
# These are Unicode's pictographic characters, except those that folding turns into letters.
_PICTOGRAPHS = (
    "\xa9\xae\u203c\u2049\u20e3\u2194-\u2199\u21a9\u21aa\u231a\u231b\u2328\u23cf\u23e9-\u23f3"
    "\u23f8-\u23fa\u25aa\u25ab\u25b6\u25c0\u25fb-\u25fe\u2600-\u27bf\u2934\u2935\u2b05-\u2b07"
    "\u2b1b\u2b1c\u2b50\u2b55\u3030\u303d\U0001f000-\U0001faff"
)
# A country's flag is two regional indicators, and a region's is a black flag with tag characters.
_FLAG = "[\U0001f1e6-\U0001f1ff]{2}|\U0001f3f4[\U000e0020-\U000e007f]+"
_KEYCAP = "[#*0-9]\u20e3"
# A word may contain combining marks, the apostrophe of "don't" and the point of "3.5". It may end
# as "c++" and "c#" do.
_INSIDE_WORD = rf"[{_MARKS}]+|'(?={_LETTER})|(?<=\d)\.(?=\d)"
_WORD = rf"{_LETTER}+(?:(?:{_INSIDE_WORD}){_LETTER}*)*(?:(?<=[a-z])(?:\+\+|#)(?![a-z\d\u20e3]))?"
# rjieba ends a word at each of these, so one call to it can cut many clauses.
_SEPARATORS = ",。、;:?!()《》“” \r\n"
_PIECES = re.compile(f"([{HAN}][{HAN}{_SEPARATORS}]*)|({_KEYCAP}|{_WORD}|{_FLAG}|[{_PICTOGRAPHS}])")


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
        self._jieba_cut, self._chinese = jieba.cut, chinese
        self._cut = self._cut_around_user_words if chinese else jieba.cut
        self._lengths: dict[str, list[int]] = {}  # by first character, from the longest down
        for length, first in sorted({(len(word), word[0]) for word in chinese}, reverse=True):
            self._lengths.setdefault(first, []).append(length)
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

    def _cut_around_user_words(self, text: str) -> list[str]:
        """Cut with rjieba, and mend each place where that divides a user's word.

        rjieba weighs a user's word against its neighbours, so with 快手 it still cuts 快手上传 as
        快/手上/传. A user's word may lie inside a longer word, as 人民 does in 人民币. Of two that
        overlap, the one that rjieba chose stays, or else the first.
        """
        words: list[str] = self._jieba_cut(text)
        # For each character, this holds the number of its word.
        owners = [number for number, word in enumerate(words) for _ in word]
        mended: list[str] = []
        done = 0
        for start, character in enumerate(text):
            for length in self._lengths.get(character, ()) if start >= done else ():
                end = start + length
                if end > len(text) or text[start:end] not in self._chinese:
                    continue
                if owners[start] == owners[end - 1]:
                    break
                spills_left = start > done and owners[start - 1] == owners[start]
                spills_right = end < len(text) and owners[end] == owners[end - 1]
                if (spills_left and words[owners[start]] in self._chinese) or (
                    spills_right and words[owners[end]] in self._chinese
                ):
                    continue
                mended += [*self._cut_part(text[done:start]), text[start:end]]
                done = end
                break
        return mended + self._cut_part(text[done:]) if mended else words

    def _cut_part(self, text: str) -> list[str]:
        # Without its neighbour, the rest may be cut differently, and so divide another user's word.
        return self._cut_around_user_words(text) if text else []
