"""Language models of characters or words, on any recurrent cell."""

from rnnfast.lm._corpus import ShortTextError as ShortTextError
from rnnfast.lm._evaluation import Score
from rnnfast.lm._model import LanguageModel
from rnnfast.lm._presets import PRESETS as PRESETS
from rnnfast.lm._settings import EMBEDDING_SIZE as EMBEDDING_SIZE
from rnnfast.lm._settings import EVALUATION_ROWS as EVALUATION_ROWS
from rnnfast.lm._settings import LEARNING_RATES as LEARNING_RATES
from rnnfast.lm._settings import SAMPLE_LENGTH as SAMPLE_LENGTH
from rnnfast.lm._settings import TEMPERATURE as TEMPERATURE
from rnnfast.lm._settings import UNITS as UNITS
from rnnfast.lm._settings import WEIGHT_DECAYS as WEIGHT_DECAYS
from rnnfast.lm._settings import Architecture as Architecture
from rnnfast.lm._settings import Recipe as Recipe
from rnnfast.lm._training import Result, train

__all__ = ["LanguageModel", "Result", "Score", "train"]


def __dir__() -> list[str]:
    return __all__
