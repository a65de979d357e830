"""Reads word lists, jieba's dictionaries and pronouncing dictionaries."""

from __future__ import annotations

import re
from collections.abc import Sequence

from rnnfast._data.options import ReadOptions
from rnnfast._data.text_files import decode

# A line of a jieba dictionary is "word frequency tag", and the last two are optional. A tag with no
# frequency is recognised only after a CJK character, so that "new york" keeps its second word.
_FREQUENCY_AND_TAG = re.compile(r"\s+\d+(\s+[A-Za-z]+)?$|(?<=[^\x00-\u2e7f])\s+[a-z]{1,4}$")
_NUMBERED = re.compile(r"(?<=.)\(\d+\)$")  # Sphinx's second pronunciation of A is A(2)


def read_words(paths: Sequence[str], options: ReadOptions) -> list[str]:
    """Read one word from each line. No line is a comment, as published lists hold # as a word."""
    words = []
    for path in paths:
        lines = decode(path, options, is_word_list=True).replace("\ufeff", "").split("\n")
        found = [word for word in map(str.strip, lines) if word]
        if not found:
            raise ValueError(f"{path} holds no words")
        if len(found) == 1 and len(re.findall(r"[^\s,，、;；]+", found[0])) > 3:
            raise ValueError(f"{path} has all its words on one line: put each on its own")
        words += found
    return list(dict.fromkeys(words))


def read_dictionary(paths: Sequence[str], options: ReadOptions) -> list[str]:
    """Read the words of jieba dictionaries, without their frequencies and tags."""
    entries = read_words(paths, options)
    return list(dict.fromkeys(_FREQUENCY_AND_TAG.sub("", entry) for entry in entries))


def read_headwords(path: str, options: ReadOptions) -> list[str]:
    """Read each line's first field, so that a pronouncing dictionary serves as a word list."""
    entries = [entry for entry in read_words([path], options) if not entry.startswith(";;;")]
    return list(dict.fromkeys(_NUMBERED.sub("", entry.split()[0]) for entry in entries))
