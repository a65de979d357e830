"""Language models of characters or words, on any recurrent cell."""

from rnnfast.lm._evaluation import Score
from rnnfast.lm._model import LanguageModel
from rnnfast.lm._training import Result, train

__all__ = ["LanguageModel", "Result", "Score", "train"]
