"""Turns a recording into a model's result, piece by piece."""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from rnnfast._base import checks
from rnnfast._base.checks import items_of
from rnnfast._base.module import listed
from rnnfast._base.types import Array
from rnnfast.speech._reading import Reader
from rnnfast.speech._settings import BEAM_SIZE
from rnnfast.speech._targets import encoded, tidy
from rnnfast.training import Decoder

if TYPE_CHECKING:
    from rnnfast.speech._model import AcousticModel


def _word_list(words: Any) -> list[Any]:
    return list(words) if isinstance(words, set | dict) else items_of("words", words, "a list")


def _spellings(words: Iterable[str], alphabet: tuple[str, ...]) -> list[Array]:
    given = _word_list(words)
    if not all(isinstance(word, str) for word in given):
        raise TypeError("words must hold only strings")
    distinct, letters = {part for word in given for part in tidy(word).split()}, set(alphabet)
    lost = {word for word in distinct if not letters.issuperset(word)}
    if lost == distinct:
        raise ValueError(f"no word in words can be spelt in the alphabet {''.join(alphabet)!r:.80}")
    if lost:
        warnings.warn(
            f"{len(lost):,} words have characters that the model lacks, and are left out: "
            f"{listed(lost)}",
            stacklevel=5,
        )
    return encoded("text", sorted(distinct - lost), alphabet)


class _Text:
    def __init__(self, model: AcousticModel, beam_size: int | None, words: Any) -> None:
        alphabet = model.symbols
        self._output, self._alphabet = model.output, alphabet  # not the model: see `_spare`
        if beam_size is None:
            beam_size = 1 if words is None else BEAM_SIZE
        self._decoder = Decoder(
            len(alphabet) + 1,
            beam_size=beam_size,
            words=None if words is None else _spellings(words, alphabet),
            separator=alphabet.index(" ") + 1 if words is not None and " " in alphabet else None,
        )
        self.reset = self._decoder.reset

    def add(self, outputs: Array) -> None:
        self._decoder.advance(self._output(outputs))

    def result(self, _frames: int) -> str:
        return tidy("".join([self._alphabet[index - 1] for index in self._decoder.result()]))


class _Label:
    def __init__(self, model: AcousticModel) -> None:
        self._model = model
        self.reset()

    def reset(self) -> None:
        self._total, self._steps = np.zeros(self._model.rnn.output_size), 0

    def add(self, outputs: Array) -> None:
        self._total += outputs.sum(0, np.float64)
        self._steps += len(outputs)

    def result(self, _frames: int) -> Any:
        return self._model.symbols[self._model.output(self._total / max(self._steps, 1)).argmax()]


class _Frames:
    def __init__(self, model: AcousticModel) -> None:
        self._model, self._labels = model, np.array(model.symbols)
        self.reset()

    def reset(self) -> None:
        self._pieces = [self._labels[:0]]

    def add(self, outputs: Array) -> None:
        scores = self._model.output(outputs).reshape(-1, len(self._labels))
        self._pieces.append(self._labels[scores.argmax(1)])

    def result(self, frames: int) -> Array:
        return np.concatenate(self._pieces)[:frames]


Collector = _Text | _Label | _Frames


def collector_for(model: AcousticModel, beam_size: int | None, words: Any) -> Collector:
    if model.task == "text":
        return _Text(model, beam_size, words)
    if beam_size is not None or words is not None:
        raise ValueError("beam_size and words apply only to a model that was trained on texts")
    return _Label(model) if model.task == "label" else _Frames(model)


def read_whole(model: AcousticModel, collector: Collector, blocks: Iterable[Array]) -> Any:
    reader = Reader(model)
    collector.reset()
    for frames in blocks:
        collector.add(reader.push(frames))
    collector.add(reader.finish())
    return collector.result(reader.frames_read)


# The last search with a word list, for each model: a dictionary takes longer to prepare than a file
# takes to transcribe. A call takes it out, so no two threads share one.
_spare: weakref.WeakKeyDictionary[AcousticModel, tuple[Any, Collector]]
_spare = weakref.WeakKeyDictionary()


def transcribe(model: AcousticModel, audio: Any, beam_size: int | None, words: Any) -> Any:
    blocks = model._features.blocks(audio)
    if words is None:
        return read_whole(model, collector_for(model, beam_size, None), blocks)
    settings = beam_size, _word_list(words)
    kept, collector = _spare.pop(model, (None, None))
    if collector is None or kept != settings:
        collector = collector_for(model, *settings)
    result = read_whole(model, collector, blocks)
    _spare[model] = settings, collector
    return result


class Transcriber:
    """Live audio through a unidirectional model, made by `model.transcriber()`."""

    def __init__(self, model: AcousticModel, collector: Collector, sample_rate: int) -> None:
        if model.rnn.bidirectional:
            raise ValueError(
                "a bidirectional model needs the whole recording: train with bidirectional=False"
            )
        self._model, self._collector = model, collector
        self._sample_rate = checks.integer("sample_rate", sample_rate, 1)
        self._start()

    def accept(self, samples: Any) -> None:
        """Take the next samples, (n,) or (n, channels)."""
        self._collector.add(self._reader.push(self._extractor.accept(samples)))

    def partial(self) -> Any:
        """The best result so far."""
        return self._collector.result(self._reader.frames_read)

    def finish(self) -> Any:
        """The result, as `transcribe` gives it. The next samples begin a new recording."""
        self._collector.add(self._reader.push(self._extractor.finish()))
        self._collector.add(self._reader.finish())
        result = self.partial()
        self._start()
        return result

    def _start(self) -> None:
        self._extractor = self._model._features.extractor(self._sample_rate)
        self._reader = Reader(self._model)
        self._collector.reset()
