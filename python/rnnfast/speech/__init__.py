"""Acoustic models, from audio files to transcripts or labels.

`read_corpus` lists a corpus's recordings and targets, and `train` fits an `AcousticModel` to them.
All need the `speech` extra.
"""

from typing import TYPE_CHECKING

from rnnfast._base import extras
from rnnfast._base.lazy import lazy_getattr
from rnnfast.speech._settings import ARGUMENTS as ARGUMENTS
from rnnfast.speech._settings import BEAM_SIZE as BEAM_SIZE
from rnnfast.speech._settings import DEFAULTS as DEFAULTS
from rnnfast.speech._settings import UNITS as UNITS

__all__ = ["AcousticModel", "Result", "Utterances", "read_corpus", "train"]

if TYPE_CHECKING:
    from rnnfast.speech._audio import AudioError as AudioError
    from rnnfast.speech._audio import seconds_of as seconds_of
    from rnnfast.speech._cache import UnreadableError as UnreadableError
    from rnnfast.speech._model import AcousticModel
    from rnnfast.speech._read_corpus import Utterances, read_corpus
    from rnnfast.speech._targets import TooLongWarning as TooLongWarning
    from rnnfast.speech._training import Result, train
else:
    # These are imported on first use, so that the commands can show their help without the extra.
    __getattr__ = lazy_getattr(
        __name__,
        {
            "AcousticModel": "_model",
            "AudioError": "_audio",
            "Result": "_training",
            "TooLongWarning": "_targets",
            "UnreadableError": "_cache",
            "Utterances": "_read_corpus",
            "read_corpus": "_read_corpus",
            "seconds_of": "_audio",
            "train": "_training",
        },
        extra="speech",
    )


def __dir__() -> list[str]:
    return __all__ if extras.is_installed("speech") else []
