"""Samples text from a language model one token at a time, feeding each back in."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from rnnfast._base.types import Array
from rnnfast.lm._network import TokenNetwork


def draw_tokens(
    network: TokenNetwork,
    context: Array,
    excluded_id: int,
    temperature: float,
    rng: np.random.Generator,
) -> Iterator[int]:
    """Yield tokens without end after `context`, which is not empty, and never `excluded_id`."""
    block, state = network._block_steps(1), None
    while True:
        for first in range(0, len(context), block):
            hidden, state = network._hidden_states(context[first : first + block, None], state)
        logits = network.output(hidden[-1, 0]).astype(np.float64)
        if not np.isfinite(logits).all():
            raise FloatingPointError("the model's output is not finite: train it at a lower rate")
        logits[excluded_id] = -np.inf
        token = _draw(logits, temperature, rng)
        yield token
        context = np.array([token])


def _draw(logits: Array, temperature: float, rng: np.random.Generator) -> int:
    if temperature == 0:
        return int(logits.argmax())
    with np.errstate(over="ignore", under="ignore"):
        cumulative = np.exp((logits - logits.max()) / temperature).cumsum()
    return int(np.searchsorted(cumulative / cumulative[-1], rng.random(), side="right"))
