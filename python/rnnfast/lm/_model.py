"""`LanguageModel`, which joins a network to its vocabulary so as to score and sample text."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from rnnfast._base import checks
from rnnfast._base.docstrings import filled
from rnnfast._base.types import Seed
from rnnfast._tasks.cells import require_stored
from rnnfast._tasks.options import split_options
from rnnfast._tasks.shared_docs import LAYER_OPTIONS
from rnnfast.lm._corpus import EncodedText, Text
from rnnfast.lm._evaluation import Score, mean_loss
from rnnfast.lm._network import TokenNetwork
from rnnfast.lm._sampling import Sampler, draw_tokens
from rnnfast.lm._settings import EVALUATION_ROWS, SAMPLE_LENGTH, TEMPERATURE, Architecture
from rnnfast.lm._vocabulary import UNKNOWN, Vocabulary, clean

# The docstrings of both `LanguageModel` and `train` list these options.
MODEL_OPTIONS = """
unit : {"char", "word"}, default "char"
    What a token is: a Unicode code point, or a run between white space. A line end is a token
    in both.
cell : str or subclass of rnnfast.Cell, default "LSTM"
    The kind of recurrent layer: "RNN", "GRU", "LSTM", "HighwayLSTM", "ResidualLSTM", "RHN", the
    name of a class in `rnnfast.cells`, or a class of your own, whose options are then taken too.
hidden_size : int, default 256
    The width of each recurrent layer.
num_layers : int, default 2
    The number of recurrent layers.
embedding_size : int or None, default None
    The embedding's width. None means 64, or with `tied` the width of the top layer's output.
tied : bool, default False
    Whether the embedding's table is the output layer's weight.
skip : {None, "residual", "highway"}, default None
    The skip connection between the recurrent layers.
dropout : float, default 0.1
    The dropout rate of the embedding's output and each layer's, with a new mask at each step.
embedding_dropout : float, default 0.0
    The probability that a token is dropped wherever it occurs in a row's window.
output_dropout : float, default 0.0
    The dropout rate of the top layer's output, with one mask for all the steps of a window.
"""


@filled(model_options=MODEL_OPTIONS, layer_options=LAYER_OPTIONS)
class LanguageModel(TokenNetwork):
    r"""A recurrent model that predicts each token of a text from those before it.

    An embedding feeds a stack of recurrent layers, then a linear layer and a softmax. The
    constructor makes an untrained model, and `rnnfast.lm.train` a trained one. `rnnfast.save` and
    `rnnfast.load` store it with its vocabulary.

    Parameters
    ----------
    tokens : iterable of str
        The vocabulary, in the order of the ids: distinct characters or words, as `unit` says.
        `<unk>` and "\n" are appended if it lacks them.
    seed : int, numpy.random.Generator or None, default None
        The source of the initial weights. None takes fresh entropy.
    **options
        Any of those below. One that the chosen cell lacks is an error.

    Other Parameters
    ----------------
    $model_options
    $layer_options

    Attributes
    ----------
    embedding : rnnfast.training.Embedding
        The embedding. With `tied`, it looks up the rows of the output layer's weight.
    rnn : recurrent layer
        The stack of recurrent layers, such as an `rnnfast.LSTM`.
    output : rnnfast.training.Linear
        The layer that gives the logits.

    Examples
    --------
    >>> import rnnfast as rf
    >>> model = rf.lm.LanguageModel("abc", cell="GRU", hidden_size=16, seed=0)
    >>> model.tokens
    ('a', 'b', 'c', '<unk>', '\n')
    >>> model.evaluate("abcabc").tokens
    6
    """

    def __init__(self, tokens: Iterable[str], *, seed: Seed = None, **options: Any) -> None:
        architecture, layer_options = split_options(Architecture, options)
        self._vocabulary = Vocabulary(tokens, architecture.unit)
        super().__init__(len(self.tokens), architecture, layer_options, seed)

    @property
    def tokens(self) -> tuple[str, ...]:
        """The vocabulary, as a tuple of strings in the order of their ids."""
        return self._vocabulary.tokens

    @property
    def unit(self) -> str:
        """What a token is: "char" or "word"."""
        return self._vocabulary.unit

    def evaluate(self, text: str, *, batch_size: int = EVALUATION_ROWS) -> Score:
        """Score how well the model predicts a text.

        Every token is scored once. The first is predicted from a line end, and a token that the
        vocabulary lacks is read and scored as `<unk>`.

        Parameters
        ----------
        text : str
            The text itself, not a path. It must hold at least one token.
        batch_size : int, default 32
            For speed, a text is cut into up to this many rows that run side by side, one for each
            4,096 tokens. Each row but the first starts from the zero state 256 tokens before those
            that it scores. With 1, the text is scored in one unbroken pass.

        Returns
        -------
        Score
            It has the mean `loss` in nats, `bits_per_token`, `perplexity`, and the counts `tokens`
            and `unknown`.

        Examples
        --------
        >>> import rnnfast as rf
        >>> model = rf.lm.LanguageModel(["to", "be"], unit="word", hidden_size=16, seed=0)
        >>> score = model.evaluate("to be or not to be")
        >>> score.tokens, score.unknown
        (6, 2)
        """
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
        top_k: int | None = None,
        top_p: float | None = None,
        seed: Seed = None,
    ) -> str:
        """Continue a prompt with tokens that are drawn from the model.

        The model reads a line end and the prompt. It then draws each token from
        ``softmax(logits / temperature)``, and never draws `<unk>`.

        Parameters
        ----------
        prompt : str, default ""
            The text to continue. Tokens that the vocabulary lacks give a warning.
        length : int, default 400
            The number of tokens to draw.
        temperature : float, default 1.0
            A lower value favours the likelier tokens, and 0 always takes the likeliest.
        top_k : int, optional
            Draw only from this many tokens, the likeliest.
        top_p : float, optional
            Draw only from the fewest likeliest tokens that hold this share of the probability,
            which is above 0 and at most 1. It applies after `temperature` and `top_k`.
        seed : int, numpy.random.Generator or None, default None
            The source of the draws. None takes fresh entropy.

        Returns
        -------
        str
            The prompt followed by the new tokens, with a space between words.

        Examples
        --------
        >>> import rnnfast as rf
        >>> model = rf.lm.LanguageModel("abc", hidden_size=16, seed=0)
        >>> text = model.sample("ab", length=10, seed=0)
        >>> text[:2], len(text)
        ('ab', 12)
        """
        length = checks.integer("length", length, 0)
        sampler = Sampler(temperature, top_k, top_p)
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
        drawn = draw_tokens(self, context, vocabulary.unknown_id, sampler, rng)
        return vocabulary.extend(prompt, itertools.islice(drawn, length))

    def __repr__(self) -> str:
        return f"<LanguageModel of {len(self.tokens):,} {self.unit} tokens on {self.rnn!r}>"

    def _score(self, text: EncodedText, rows: int = EVALUATION_ROWS) -> Score:
        loss = mean_loss(self, text.ids, self._vocabulary.line_end_id, rows)
        return Score(loss, len(text.ids), text.unknown)

    def _config(self) -> dict[str, Any]:
        return self._options() | {"tokens": list(self.tokens)}

    @classmethod
    def _from_config(cls, config: dict[str, Any]) -> Self:
        require_stored(config.get("cell", Architecture.cell), config)
        return cls(**config)
