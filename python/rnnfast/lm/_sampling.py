"""Samples text from a language model one token at a time, feeding each back in."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rnnfast._base import checks
from rnnfast._base.types import Array
from rnnfast.lm._network import TokenNetwork


@dataclass(frozen=True)
class Sampler:
    """The rule by which a token is drawn from its logits."""

    temperature: float
    top_k: int | None
    top_p: float | None

    def __post_init__(self) -> None:
        vars(self).update(temperature=checks.number("temperature", self.temperature, 0))
        if self.top_k is not None:
            vars(self).update(top_k=checks.integer("top_k", self.top_k, 1))
        if self.top_p is not None:
            vars(self).update(top_p=checks.rate("top_p", checks.positive("top_p", self.top_p)))

    def draw(self, logits: Array, rng: np.random.Generator) -> int:
        if self.temperature == 0:
            return int(logits.argmax())
        with np.errstate(over="ignore", under="ignore"):
            weights = np.exp((logits - logits.max()) / self.temperature)
        if self.top_k is not None or self.top_p is not None:
            weights[self._unlikely(logits, weights)] = 0
        cumulative = weights.cumsum()
        return int(np.searchsorted(cumulative / cumulative[-1], rng.random(), side="right"))

    def _unlikely(self, logits: Array, weights: Array) -> Array:
        """Return the ids that `top_k` and then `top_p` rule out. Of equals, the lower id stays."""
        order = np.argsort(-logits, kind="stable")
        cumulative = weights[order[: self.top_k]].cumsum()
        last = np.searchsorted(cumulative, (self.top_p or 1) * cumulative[-1])
        return order[last + 1 :]


def draw_tokens(
    network: TokenNetwork,
    context: Array,
    excluded_id: int,
    sampler: Sampler,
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
        token = sampler.draw(logits, rng)
        yield token
        context = np.array([token])
