"""Language models of characters or words, on any recurrent cell."""

from rnnfast.lm._corpus import ShortTextError as ShortTextError
from rnnfast.lm._evaluation import Score
from rnnfast.lm._model import LanguageModel
from rnnfast.lm._presets import PRESETS as PRESETS
from rnnfast.lm._settings import DEFAULTS as DEFAULTS
from rnnfast.lm._settings import UNITS as UNITS
from rnnfast.lm._training import Result, train
from rnnfast.lm._vocabulary import clean as clean

__all__ = ["LanguageModel", "Result", "Score", "train"]


def __dir__() -> list[str]:
    return __all__
