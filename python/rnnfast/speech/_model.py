"""The acoustic model: feature settings, a network and its symbols, from audio to a result."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from tqdm import tqdm

from rnnfast._base import checks
from rnnfast._base.checks import items_of
from rnnfast._base.types import Array, Seed
from rnnfast._tasks.network import Layout, SequenceNetwork
from rnnfast.speech._cache import cached_features
from rnnfast.speech._features import Features
from rnnfast.speech._scores import score
from rnnfast.speech._settings import ARGUMENTS
from rnnfast.speech._targets import checked_targets
from rnnfast.speech._transcriber import (
    Collector,
    Transcriber,
    collector_for,
    read_whole,
    transcribe,
)

_PIECE_FRAMES = 2000  # bounds a long recording's scores


def _checked_symbols(task: str, symbols: Iterable[Any]) -> tuple[Any, ...]:
    given = checks.sequence("symbols", symbols)
    kinds = {type(symbol) for symbol in given}
    allowed: dict[str, set[type]] = {"text": {str}, "label": {str, int}, "frames": {int}}
    is_alphabet = task != "text" or all(isinstance(s, str) and len(s) == 1 for s in given)
    if len(kinds) != 1 or kinds - allowed[task] or not is_alphabet or len(set(given)) != len(given):
        raise ValueError(f"symbols does not hold the distinct symbols of a {task!r} model")
    return given


class AcousticModel(SequenceNetwork):
    """A recogniser, a clip classifier or a frame tagger. `rnnfast.speech.train` makes one."""

    def __init__(
        self,
        task: str,
        symbols: Iterable[Any],
        words: Iterable[str],
        features: Features,
        stack: int,
        cell: str,
        options: Mapping[str, Any],
        seed: Seed = 0,
    ) -> None:
        self._task = checks.choice("task", task, ARGUMENTS)
        self._symbols = _checked_symbols(task, symbols)
        self._words = checks.sequence("words", words)
        self._features = features
        count, stack = len(self._symbols), checks.integer("stack", stack, 1)
        layout = Layout(
            features=features.bins,
            outputs={"text": count + 1, "label": count, "frames": count * stack}[task],
            stack=stack,
            pooling="mean" if task == "label" else None,
        )
        super().__init__(layout, cell, options, seed)

    @property
    def task(self) -> str:
        """What it gives: "text", a "label", or a label for each of the "frames"."""
        return self._task

    @property
    def symbols(self) -> tuple[Any, ...]:
        """The alphabet, or the labels."""
        return self._symbols

    @property
    def words(self) -> tuple[str, ...]:
        """The words of the transcripts that it was trained on."""
        return self._words

    def transcribe(
        self, audio: Any, *, beam_size: int | None = None, words: Iterable[str] | None = None
    ) -> Any:
        """The text, label or frame labels of a file, or of (samples, sample_rate)."""
        return transcribe(self, audio, beam_size, words)

    def transcriber(
        self, sample_rate: int, *, beam_size: int | None = None, words: Iterable[str] | None = None
    ) -> Transcriber:
        """For audio that comes in chunks. The model must be unidirectional."""
        return Transcriber(self, collector_for(self, beam_size, words), sample_rate)

    def evaluate(
        self,
        audio: Iterable[Any],
        targets: Iterable[Any],
        *,
        beam_size: int | None = None,
        words: Iterable[str] | None = None,
        progress: bool = False,
    ) -> dict[str, float]:
        """`wer` and `cer` for text; otherwise `accuracy`, with `macro_f1` for clips."""
        sources = items_of("audio", audio, "a list of recordings")
        wanted = checked_targets(self.task, targets, len(sources))
        if not sources:
            raise ValueError("audio is empty: there is nothing to score")
        collector = collector_for(self, beam_size, words)
        with cached_features(sources, self._features, progress=progress) as frames:
            shown = tqdm(frames, "scoring", leave=False, disable=None if progress else True)
            return score(self.task, wanted, self._read_all(shown, collector))

    def __repr__(self) -> str:
        return f"<AcousticModel of {len(self.symbols):,} {self.task} symbols on {self.rnn!r}>"

    def _read_all(self, frames: Iterable[Array], collector: Collector) -> list[Any]:
        pieces = (np.array_split(each, len(each) // _PIECE_FRAMES + 1) for each in frames)
        return [read_whole(self, collector, each) for each in pieces]

    def _config(self) -> dict[str, Any]:
        network = self._description()
        return {
            "task": self.task,
            "symbols": list(self.symbols),
            "words": list(self.words),
            "features": dataclasses.asdict(self._features),
            "stack": self._shape.stack,
            "cell": network["cell"],
            "options": network["options"],
        }

    @classmethod
    def _from_config(cls, config: dict[str, Any]) -> Self:
        arguments: dict[str, Any] = config | {"features": Features(**config["features"])}
        return cls(**arguments)
