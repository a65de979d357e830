"""The output head of each task, which turns the recurrent layer's outputs into a result.

A head takes a recording's outputs chunk by chunk with `add`. `result` gives the best result so far,
from the number of frames so far, and `reset` starts the next recording.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np

from rnnfast._base.checks import items_of
from rnnfast._base.module import listed
from rnnfast._base.types import Array
from rnnfast.speech._settings import BEAM_SIZE
from rnnfast.speech._targets import encoded, normalised_text
from rnnfast.training import Decoder, Linear

Symbol: TypeAlias = str | int  # a character of the alphabet, or a label
Transcription: TypeAlias = str | int | Array  # a text, a clip's label or the frames' labels


def word_list(words: Iterable[str]) -> list[str]:
    return list(words) if isinstance(words, set | dict) else items_of("words", words, "a list")


def _spellings(words: Iterable[str], alphabet: Sequence[str]) -> set[str]:
    """Return the words that the alphabet can spell, normalised, and warn of the others."""
    given = word_list(words)
    if not all(isinstance(word, str) for word in given):
        raise TypeError("words must hold only strings")
    distinct, letters = (
        {part for word in given for part in normalised_text(word).split()},
        set(alphabet),
    )
    unspellable = {word for word in distinct if not letters.issuperset(word)}
    if unspellable == distinct:
        raise ValueError(f"no word in words can be spelt in the alphabet {''.join(alphabet)!r:.80}")
    if unspellable:
        warnings.warn(
            f"{len(unspellable):,} words have characters that the model lacks, and are left "
            f"out: {listed(unspellable)}",
            stacklevel=5,
        )
    return distinct - unspellable


def _separator(
    alphabet: Sequence[str], words: set[str], training_words: Sequence[str]
) -> int | None:
    """Return the class between two words: the space, the blank to join them, or None for one word.

    A script with letter case puts spaces between words. If such a model has no space, and the list
    is of its whole transcripts, it has heard only lone words, such as commands. A transcript that
    joins two words of a shorter list shows that it has not.
    """
    if " " in alphabet:
        return alphabet.index(" ") + 1
    letters = [letter for letter in alphabet if letter.isalpha()]
    has_case = letters and all(letter.lower() != letter.upper() for letter in letters)
    if not (has_case and training_words):
        return 0
    if words.issuperset(training_words):
        return None
    halves = ({text[:cut], text[cut:]} for text in training_words for cut in range(1, len(text)))
    return None if words.issubset(training_words) and not any(map(words.issuperset, halves)) else 0


class TextHead:
    """Decodes the CTC logits into text, greedily or by beam search."""

    def __init__(
        self,
        output: Linear,
        alphabet: Sequence[str],
        beam_size: int | None,
        words: Iterable[str] | None,
        training_words: Sequence[str],
    ) -> None:
        self._output, self._alphabet = output, alphabet
        if beam_size is None:
            beam_size = 1 if words is None else BEAM_SIZE
        spellings, separator = None, None
        if words is not None:
            spelt = _spellings(words, alphabet)
            spellings = encoded("text", sorted(spelt), alphabet)
            separator = _separator(alphabet, spelt, training_words)
        self._decoder = Decoder(
            len(alphabet) + 1, beam_size=beam_size, words=spellings, separator=separator
        )

    def reset(self) -> None:
        self._decoder.reset()

    def add(self, outputs: Array) -> None:
        self._decoder.advance(self._output(outputs))

    def result(self, _frames: int) -> str:
        characters = [self._alphabet[index - 1] for index in self._decoder.result()]
        return normalised_text("".join(characters))


class LabelHead:
    """Classifies a clip by the mean of its outputs over time."""

    def __init__(self, output: Linear, labels: Sequence[Symbol]) -> None:
        self._output, self._labels = output, labels
        self.reset()

    def reset(self) -> None:
        self._total, self._steps = np.zeros(self._output.in_features), 0

    def add(self, outputs: Array) -> None:
        self._total += outputs.sum(0, np.float64)
        self._steps += len(outputs)

    def result(self, _frames: int) -> Symbol:
        scores = self._output(self._total / max(self._steps, 1))
        return self._labels[int(scores.argmax())]


class FrameHead:
    """Gives each frame its likeliest label."""

    def __init__(self, output: Linear, labels: Sequence[Symbol]) -> None:
        self._output, self._labels = output, np.array(labels)
        self.reset()

    def reset(self) -> None:
        self._pieces = [self._labels[:0]]

    def add(self, outputs: Array) -> None:
        scores = self._output(outputs).reshape(-1, len(self._labels))
        self._pieces.append(self._labels[scores.argmax(1)])

    def result(self, frames: int) -> Array:
        # The last step may have been completed with padding, whose labels are dropped.
        return np.concatenate(self._pieces)[:frames]


Head: TypeAlias = TextHead | LabelHead | FrameHead
