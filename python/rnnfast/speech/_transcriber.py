"""Transcribes live audio, chunk by chunk."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rnnfast._base import checks
from rnnfast._tasks.network import SequenceNetwork
from rnnfast.speech._encoder import ChunkedEncoder
from rnnfast.speech._features import Features
from rnnfast.speech._heads import Head, Transcription

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Transcriber:
    """Runs live audio through a unidirectional model. `AcousticModel.transcriber` makes one.

    Give it each chunk with `accept`, read the result so far with `partial`, and end the recording
    with `finish`. The final result does not depend on how the audio was cut into chunks.
    `help(rnnfast.speech.AcousticModel.transcriber)` has an example.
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

    def accept(self, samples: ArrayLike) -> None:
        """Take the next chunk of audio.

        Parameters
        ----------
        samples : array of shape (n,) or (n, channels)
            Floats in [-1, 1], or full-scale int16 or int32, at the transcriber's sample rate.
            Channels are averaged.
        """
        self._head.add(self._encoder.push(self._extractor.accept(samples)))

    def partial(self) -> Transcription:
        """Return the best result so far, which later audio may still change.

        Returns
        -------
        str, int or ndarray
            The text, the label or each frame's label, as `AcousticModel.transcribe` gives them.
        """
        return self._head.result(self._encoder.frame_count)

    def finish(self) -> Transcription:
        """End the recording and return its result. The next samples begin a new recording.

        Returns
        -------
        str, int or ndarray
            What `AcousticModel.transcribe` gives for the whole recording.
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
