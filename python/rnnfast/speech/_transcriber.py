"""Transcribes live audio, chunk by chunk."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rnnfast._base import checks
from rnnfast._base.docstrings import filled
from rnnfast._tasks.network import SequenceNetwork
from rnnfast.speech._encoder import ChunkedEncoder
from rnnfast.speech._features import Features
from rnnfast.speech._heads import Head, Transcription

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_EXAMPLE = """
>>> import numpy as np
>>> import rnnfast as rf
>>> tone = np.sin(np.arange(2000) / 3) / 4
>>> options = dict(bidirectional=False, hidden_size=4, epochs=1, holdout=0, progress=False)
>>> model = rf.speech.train([(tone, 8000)], alignments=[np.arange(23) % 2], **options).model
>>> transcriber = model.transcriber(8000)
"""


@filled(transcriber=_EXAMPLE)
class Transcriber:
    """Runs live audio through a unidirectional model. `AcousticModel.transcriber` makes one.

    Give it each chunk with `accept`, read the result so far with `partial`, and end the recording
    with `finish`. The final result does not depend on how the audio was cut into chunks.

    Examples
    --------
    $transcriber
    >>> for chunk in np.split(tone, 4):
    ...     transcriber.accept(chunk)
    >>> len(transcriber.finish())
    23
    """

    def __init__(
        self, network: SequenceNetwork, features: Features, head: Head, sample_rate: int
    ) -> None:
        if network.rnn.bidirectional:
            raise ValueError(
                "a bidirectional model needs the whole recording: train with bidirectional=False"
            )
        self._network, self._features, self._head = network, features, head
        self._sample_rate = checks.integer("sample_rate", sample_rate, 1)
        self._start()

    @filled(transcriber=_EXAMPLE)
    def accept(self, samples: ArrayLike) -> None:
        """Take the next chunk of audio.

        Parameters
        ----------
        samples : array of shape (n,) or (n, channels)
            Floats in [-1, 1], or full-scale int16 or int32, at the transcriber's sample rate.
            Channels are averaged.

        Examples
        --------
        $transcriber
        >>> transcriber.accept(np.stack([tone, tone], axis=1))  # stereo
        >>> len(transcriber.finish())
        23
        """
        self._head.add(self._encoder.push(self._extractor.accept(samples)))

    @filled(transcriber=_EXAMPLE)
    def partial(self) -> Transcription:
        """Return the best result so far, which later audio may still change.

        Returns
        -------
        str, int or ndarray
            The text, the label or each frame's label, as `AcousticModel.transcribe` gives them.

        Examples
        --------
        $transcriber
        >>> transcriber.accept(tone[:1000])
        >>> 0 < len(transcriber.partial()) < 23
        True
        """
        return self._head.result(self._encoder.frame_count)

    @filled(transcriber=_EXAMPLE)
    def finish(self) -> Transcription:
        """End the recording and return its result. The next samples begin a new recording.

        Returns
        -------
        str, int or ndarray
            What `AcousticModel.transcribe` gives for the whole recording.

        Examples
        --------
        $transcriber
        >>> transcriber.accept(tone)
        >>> np.array_equal(transcriber.finish(), model.transcribe((tone, 8000)))
        True
        """
        self._head.add(self._encoder.push(self._extractor.finish()))
        self._head.add(self._encoder.finish())
        result = self.partial()
        self._start()
        return result

    def _start(self) -> None:
        self._extractor = self._features.extractor(self._sample_rate)
        self._encoder = ChunkedEncoder(self._network)
        self._head.reset()
