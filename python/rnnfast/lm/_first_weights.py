"""Sets the weights from which a language model starts to train."""

from __future__ import annotations

from collections import Counter

import numpy as np

from rnnfast._base.types import Array
from rnnfast.lm._model import LanguageModel


def _counts_by_id(model: LanguageModel, counts: Counter[str], unknown: int) -> Array:
    """Return each token's count. That of "<unk>" includes the `unknown` tokens read as it."""
    found = np.array([counts[token] for token in model.tokens], np.float64)
    found[model._vocabulary.unknown_id] += unknown
    return found


def init_output_bias(model: LanguageModel, counts: Counter[str], unknown: int) -> None:
    """Set the output's bias to the tokens' log frequencies, saving the steps to learn them."""
    bias = np.log(_counts_by_id(model, counts, unknown) + 1)
    model.output.load_state_dict(model.output.state_dict() | {"bias": bias - bias.mean()})


def init_uniform(
    model: LanguageModel, twin: LanguageModel, scale: float, rng: np.random.Generator
) -> None:
    """Draw every random initial weight from U(-scale, scale).

    Constants, such as layer norm's gains and a set forget bias, must stay. They are found as the
    values that `twin`, which is drawn from another seed, has too.
    """
    redrawn = twin._parameters()
    model.load_state_dict(
        {
            name: np.where(
                weight == redrawn[name], weight, rng.uniform(-scale, scale, weight.shape)
            )
            for name, weight in model._parameters().items()
        }
    )


def init_from(
    model: LanguageModel, pretrained: LanguageModel, counts: Counter[str], unknown: int
) -> None:
    """Take the weights of `pretrained`, whose tokens are the first of `model`'s.

    That model read each further token as "<unk>". So these start as copies of it, and share its
    probability by their counts with the tokens that are still unknown. The probability of every
    other token stays as it was.
    """
    known, unknown_id = len(pretrained.tokens), pretrained._vocabulary.unknown_id
    rows = np.arange(len(model.tokens))
    rows[known:] = unknown_id
    weights = {
        name: weight if name.startswith("rnn.") else weight[rows]
        for name, weight in pretrained._parameters().items()
    }
    is_sharing = rows == unknown_id
    shares = np.where(is_sharing, _counts_by_id(model, counts, unknown), 1)
    shares[unknown_id] += 1  # Its probability must not be zero.
    shares[is_sharing] /= shares[is_sharing].sum()
    model.load_state_dict(weights | {"output.bias": weights["output.bias"] + np.log(shares)})
