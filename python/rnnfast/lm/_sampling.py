"""Draws tokens one at a time, feeding each back in."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from rnnfast._base.types import Array
from rnnfast.lm._network import TokenNetwork


def draw_tokens(
    network: TokenNetwork,
    context: Array,
    barred_id: int,
    temperature: float,
    rng: np.random.Generator,
) -> Iterator[int]:
    """The endless continuation of `context`, which holds at least one id."""
    block, state = network._block_steps(1), None
    while True:
        for first in range(0, len(context), block):
            hidden, state = network._read(context[first : first + block, None], state)
        logits = network.output(hidden[-1, 0]).astype(np.float64)
        if not np.isfinite(logits).all():
            raise FloatingPointError("the model's output is not finite: train it at a lower rate")
        logits[barred_id] = -np.inf
        token = _draw(logits, temperature, rng)
        yield token
        context = np.array([token])


def _draw(logits: Array, temperature: float, rng: np.random.Generator) -> int:
    if temperature == 0:
        return int(logits.argmax())
    with np.errstate(over="ignore", under="ignore"):
        totals = np.exp((logits - logits.max()) / temperature).cumsum()
    return int(np.searchsorted(totals / totals[-1], rng.random(), side="right"))
