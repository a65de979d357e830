"""Sets the weights from which a language model starts to train."""

from __future__ import annotations

from collections import Counter

import numpy as np

from rnnfast.lm._model import LanguageModel


def init_output_bias(model: LanguageModel, counts: Counter[str], unknown: int) -> None:
    """Set the output's bias to the tokens' log frequencies, saving the steps to learn them."""
    smoothed = np.array([counts[token] + 1 for token in model.tokens], np.float64)
    smoothed[model._vocabulary.unknown_id] += unknown
    bias = np.log(smoothed)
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


def init_from(model: LanguageModel, pretrained: LanguageModel, counts: Counter[str]) -> None:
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
    shares = np.ones(len(rows))
    shares[known:] = [counts[token] for token in model.tokens[known:]]
    shares[unknown_id] += counts.total() - sum(
        counts[token] for index, token in enumerate(model.tokens) if index != unknown_id
    )
    is_sharing = rows == unknown_id
    shares[is_sharing] /= shares[is_sharing].sum()
    model.load_state_dict(weights | {"output.bias": weights["output.bias"] + np.log(shares)})
