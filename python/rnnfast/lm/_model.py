"""The language model: a network and its vocabulary, which take and give text."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from rnnfast._base import checks
from rnnfast._base.types import Seed
from rnnfast._tasks.options import split_options
from rnnfast.lm._corpus import Text, Tokens
from rnnfast.lm._evaluation import Score, mean_loss
from rnnfast.lm._network import TokenNetwork
from rnnfast.lm._sampling import draw_tokens
from rnnfast.lm._settings import EVALUATION_ROWS, SAMPLE_LENGTH, TEMPERATURE, Architecture
from rnnfast.lm._vocabulary import UNKNOWN, Vocabulary, clean


class LanguageModel(TokenNetwork):
    """Predicts each token of a text from those before it. `rnnfast.lm.train` makes a trained one.

    `tokens` is the vocabulary; "<unk>" and "\\n" are appended if it lacks them. The options are
    described in docs/language-models.md.
    """

    def __init__(self, tokens: Iterable[str], *, seed: Seed = None, **options: Any) -> None:
        architecture, layer_options = split_options(Architecture, options)
        self._vocabulary = Vocabulary(tokens, architecture.unit)
        super().__init__(len(self.tokens), architecture, layer_options, seed)

    @property
    def tokens(self) -> tuple[str, ...]:
        """The vocabulary, in the order of the embedding's rows."""
        return self._vocabulary.tokens

    @property
    def unit(self) -> str:
        """What a token is: "char" or "word"."""
        return self._vocabulary.unit

    def evaluate(self, text: str, *, batch_size: int = EVALUATION_ROWS) -> Score:
        """Score every token. A long text runs as up to `batch_size` rows; 1 leaves it whole."""
        rows = checks.integer("batch_size", batch_size, 1)
        tokens = Text(clean("text", text)).encode(self._vocabulary)
        if len(tokens.ids) == 0:
            raise ValueError("text is empty: there is nothing to score")
        return self._score(tokens, rows)

    def sample(
        self,
        prompt: str = "",
        *,
        length: int = SAMPLE_LENGTH,
        temperature: float = TEMPERATURE,
        seed: Seed = None,
    ) -> str:
        """The prompt, followed by `length` new tokens. Temperature 0 always takes the likeliest."""
        length = checks.integer("length", length, 0)
        temperature = checks.number("temperature", temperature, 0)
        rng = np.random.default_rng(checks.draw_seed(seed))
        vocabulary = self._vocabulary
        prompt = clean("prompt", prompt)
        ids, unknown = vocabulary.encode(prompt)
        if unknown:
            warnings.warn(
                f"the vocabulary lacks {unknown:,} of the prompt's {len(ids):,} tokens: "
                f"the model reads {UNKNOWN} there",
                stacklevel=2,
            )
        context = np.insert(ids, 0, vocabulary.line_end_id)
        drawn = draw_tokens(self, context, vocabulary.unknown_id, temperature, rng)
        return vocabulary.extend(prompt, itertools.islice(drawn, length))

    def __repr__(self) -> str:
        return f"<LanguageModel of {len(self.tokens):,} {self.unit} tokens on {self.rnn!r}>"

    def _score(self, text: Tokens, rows: int = EVALUATION_ROWS) -> Score:
        loss = mean_loss(self, text.ids, self._vocabulary.line_end_id, rows)
        return Score(loss, len(text.ids), text.unknown)

    def _config(self) -> dict[str, Any]:
        return self._options() | {"tokens": list(self.tokens)}
