"""`AcousticModel`, which joins a network to its features and symbols to transcribe audio."""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from tqdm import tqdm

from rnnfast._base import checks
from rnnfast._base.checks import items_of
from rnnfast._base.docstrings import filled
from rnnfast._base.types import Array, Seed
from rnnfast._tasks.cells import CellLike, require_stored
from rnnfast._tasks.network import Layout, SequenceNetwork
from rnnfast.speech._audio import Source
from rnnfast.speech._cache import cached_features
from rnnfast.speech._encoder import ChunkedEncoder
from rnnfast.speech._features import Features
from rnnfast.speech._heads import (
    FrameHead,
    Head,
    LabelHead,
    Symbol,
    TextHead,
    Transcription,
    word_list,
)
from rnnfast.speech._metrics import metrics
from rnnfast.speech._settings import ARGUMENTS
from rnnfast.speech._targets import checked_targets
from rnnfast.speech._transcriber import Transcriber

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_CHUNK_FRAMES = 2000  # cached frames are run in chunks, to bound the memory of their scores

# Each model's idle heads are kept, with their beam size and words, because a large list takes
# longer to prepare than a file takes to transcribe. A call removes its head while it uses it, so no
# two threads share one. A head that referred to its model would keep it alive.
_cached_heads: weakref.WeakKeyDictionary[AcousticModel, tuple[object, list[Head]]]
_cached_heads = weakref.WeakKeyDictionary()

_DECODING_PARAMETERS = """
beam_size : int, optional
    For a model of text, the number of hypotheses in the beam search. The default is 1, which is
    greedy, or 16 with `words`.
words : iterable of str, optional
    For a model of text, the only words that may come out, such as `model.words`. Those with a
    character outside the alphabet are left out with a warning. If the alphabet has no space, the
    words follow one another directly, as in Chinese. But if its letters also have case, as Latin
    ones do, and the list has all of `model.words` or only those, at most one word comes out.
"""
EXAMPLE_AUDIO = """
>>> import numpy as np
>>> import rnnfast as rf
>>> time = np.arange(2000) / 8000
>>> low, high = ((0.3 * np.sin(2 * np.pi * pitch * time), 8000) for pitch in (300, 1500))
>>> options = dict(hidden_size=16, num_layers=1, lr=0.03, holdout=0, seed=0, progress=False)
"""


def _checked_symbols(task: str, symbols: Iterable[Any]) -> tuple[Any, ...]:
    given = checks.sequence("symbols", symbols)
    kinds = {type(symbol) for symbol in given}
    allowed: dict[str, set[type]] = {"text": {str}, "label": {str, int}, "frames": {int}}
    is_alphabet = task != "text" or all(isinstance(s, str) and len(s) == 1 for s in given)
    if len(kinds) != 1 or kinds - allowed[task] or not is_alphabet or len(set(given)) != len(given):
        raise ValueError(f"symbols does not hold the distinct symbols of a {task!r} model")
    return given


@filled(audio=EXAMPLE_AUDIO)
class AcousticModel(SequenceNetwork):
    """A speech recogniser, a clip classifier or a frame tagger.

    Get one from `rnnfast.speech.train` or `rnnfast.load`, which call the constructor for you. The
    model turns audio into log mel frames, normalises and stacks them, and runs them through
    recurrent layers and a linear layer. `rnnfast.save` stores it with its symbols, feature
    settings and normalisation.

    Parameters
    ----------
    task : {"text", "label", "frames"}
        What the model gives: a transcript, a label for the clip, or a label for each frame.
    symbols : iterable of str or of int
        The alphabet, or the labels.
    words : iterable of str
        The words of the training transcripts.
    features : Features
        The sample rate and the number of mel bins.
    stack : int
        The number of frames that are joined into one step.
    cell : str or subclass of rnnfast.Cell
        The recurrent layer's class or its name, such as "LSTM".
    options : dict
        That class's arguments, except `input_size` and `seed`.
    seed : int, numpy.random.Generator or None, default 0
        The source of the initial weights.

    Attributes
    ----------
    input : layer
        The normalisation, by each feature's mean and standard deviation over the training set.
    rnn : recurrent layer
        The stack of recurrent layers, such as an `rnnfast.LSTM`.
    output : rnnfast.training.Linear
        The layer that gives the logits.

    Examples
    --------
    $audio
    >>> model = rf.speech.train([low, high], labels=["low", "high"], **options).model
    >>> rf.save(model, "tones.safetensors")
    >>> loaded = rf.load("tones.safetensors")
    >>> loaded.task, loaded.symbols
    ('label', ('high', 'low'))
    """

    def __init__(
        self,
        task: str,
        symbols: Iterable[Symbol],
        words: Iterable[str],
        features: Features,
        stack: int,
        cell: CellLike,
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
        """What the model gives: "text", a "label", or a label for each of the "frames"."""
        return self._task

    @property
    def symbols(self) -> tuple[Symbol, ...]:
        """The alphabet, without CTC's blank, or the labels, as a sorted tuple."""
        return self._symbols

    @property
    def words(self) -> tuple[str, ...]:
        """The distinct words of the training transcripts. A model of labels has none."""
        return self._words

    @filled(decoding=_DECODING_PARAMETERS, audio=EXAMPLE_AUDIO)
    def transcribe(
        self, audio: Source, *, beam_size: int | None = None, words: Iterable[str] | None = None
    ) -> Transcription:
        """Return one recording's text, its label, or the labels of its frames.

        A file is read piece by piece, so memory does not grow with its length. A bidirectional
        model reads a recording of over 66 seconds in windows of 60, with 6 seconds of context on
        each side.

        Parameters
        ----------
        audio : path, (samples, sample_rate) or ndarray
            An audio file, such as WAV, FLAC, Ogg or MP3. Or samples of shape (n,) or (n, channels)
            with their rate: floats in [-1, 1], or full-scale int16 or int32. Channels are averaged
            and the rate is converted. Or ready features of shape (frames, width), which are all
            that a model trained on them takes.
        $decoding

        Returns
        -------
        str, int or ndarray
            By the model's `task`: the text, the clip's label, or an integer label for each 10 ms
            frame.

        Raises
        ------
        ValueError
            If the recording is missing, damaged or shorter than one frame of 25 ms.

        Examples
        --------
        $audio
        >>> model = rf.speech.train([low, high], labels=["low", "high"], **options).model
        >>> model.transcribe(high)
        'high'
        """
        blocks = self._features.blocks(audio)
        if words is None:
            return self._decode(blocks, self._new_head(beam_size, None))
        settings = beam_size, word_list(words)
        cached_settings, idle = _cached_heads.get(self, (None, []))
        if cached_settings != settings:
            _, idle = _cached_heads[self] = settings, []
        try:
            head = idle.pop()
        except IndexError:
            head = self._new_head(*settings)
        result = self._decode(blocks, head)
        idle.append(head)
        return result

    @filled(decoding=_DECODING_PARAMETERS, audio=EXAMPLE_AUDIO)
    def transcriber(
        self, sample_rate: int, *, beam_size: int | None = None, words: Iterable[str] | None = None
    ) -> Transcriber:
        """Return a transcriber for live audio, which takes it chunk by chunk.

        Parameters
        ----------
        sample_rate : int
            The rate of the samples that it will be given, in Hz.
        $decoding

        Returns
        -------
        Transcriber
            Its ``accept(samples)`` takes a chunk, and ``partial()`` gives the result so far.
            ``finish()`` gives what `transcribe` would, and begins a new recording.

        Raises
        ------
        ValueError
            If the model is bidirectional, or was trained on ready features.

        Examples
        --------
        $audio
        >>> result = rf.speech.train([low, high], labels=[0, 1], bidirectional=False, **options)
        >>> samples, sample_rate = high
        >>> transcriber = result.model.transcriber(sample_rate)
        >>> for chunk in np.array_split(samples, 5):
        ...     transcriber.accept(chunk)
        >>> transcriber.finish()
        1
        """
        return Transcriber(self, self._features, self._new_head(beam_size, words), sample_rate)

    @filled(decoding=_DECODING_PARAMETERS, audio=EXAMPLE_AUDIO)
    def evaluate(
        self,
        audio: Iterable[Source],
        targets: Iterable[Symbol | ArrayLike],
        *,
        beam_size: int | None = None,
        words: Iterable[str] | None = None,
        progress: bool = False,
    ) -> dict[str, float]:
        """Transcribe recordings, and score the results against their targets.

        Parameters
        ----------
        audio : iterable of recordings
            Each is a path, ``(samples, sample_rate)`` or ready features, as `transcribe` takes.
        targets : iterable
            Each recording's transcript, label, or array of frame labels, by the model's `task`.
        $decoding
        progress : bool, default False
            Whether to show progress bars, if stderr is a terminal.

        Returns
        -------
        dict of str to float
            For text, the word and character error rates "wer" and "cer", as fractions. Otherwise
            the "accuracy" over the clips or the frames, and for clips the "macro_f1" too.

        Raises
        ------
        ValueError
            If any recordings cannot be used. The one error lists them.

        Examples
        --------
        $audio
        >>> alignments = [[0] * 23, [1] * 23]  # a quarter of a second has 23 frames
        >>> model = rf.speech.train([low, high], alignments=alignments, **options).model
        >>> model.evaluate([low, high], alignments)
        {'accuracy': 1.0}
        """
        sources = items_of("audio", audio, "a list of recordings")
        checked = checked_targets(self.task, targets, len(sources))
        if not sources:
            raise ValueError("audio is empty: there is nothing to score")
        head = self._new_head(beam_size, words)
        with cached_features(sources, self._features, progress=progress) as frames:
            bar = tqdm(frames, "scoring", leave=False, disable=None if progress else True)
            return metrics(self.task, checked, self._decode_all(bar, head))

    def __repr__(self) -> str:
        return f"<AcousticModel of {len(self.symbols):,} {self.task} symbols on {self.rnn!r}>"

    def _new_head(self, beam_size: int | None, words: Iterable[str] | None) -> Head:
        if self.task == "text":
            return TextHead(self.output, self._symbols, beam_size, words, self._words)
        if beam_size is not None or words is not None:
            raise ValueError("beam_size and words apply only to a model that was trained on texts")
        if self.task == "label":
            return LabelHead(self.output, self._symbols)
        return FrameHead(self.output, self._symbols)

    def _decode(self, chunks: Iterable[Array], head: Head) -> Transcription:
        """Return the result of one recording, whose frames come in `chunks`."""
        encoder = ChunkedEncoder(self)
        head.reset()
        for frames in chunks:
            head.add(encoder.push(frames))
        head.add(encoder.finish())
        return head.result(encoder.frame_count)

    def _decode_all(self, recordings: Iterable[Array], head: Head) -> list[Transcription]:
        return [
            self._decode(np.array_split(frames, len(frames) // _CHUNK_FRAMES + 1), head)
            for frames in recordings
        ]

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
        require_stored(config["cell"], config["options"])
        arguments: dict[str, Any] = config | {"features": Features(**config["features"])}
        return cls(**arguments)
