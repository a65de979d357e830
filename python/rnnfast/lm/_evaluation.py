"""Scores every token of a text once, in bounded memory."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from rnnfast._distributed import ShardedArray
from rnnfast.lm._network import TokenNetwork
from rnnfast.training import cross_entropy

MIN_ROW_TOKENS = 4096
WARM_UP_TOKENS = 256


@dataclass(frozen=True)
class Score:
    """`loss` is the mean over `tokens`, in nats. `unknown` of them were not in the vocabulary."""

    loss: float
    tokens: int
    unknown: int

    @property
    def bits_per_token(self) -> float:
        return self.loss / math.log(2)

    @property
    def perplexity(self) -> float:
        try:
            return math.exp(self.loss)
        except OverflowError:
            return math.inf


def mean_loss(network: TokenNetwork, ids: ShardedArray, start_id: int, max_rows: int) -> float:
    """A long text is cut into rows that run side by side, each carrying its state along.

    Rows overlap: all but the first begin by reading, unscored, the end of the row before.
    """
    count = len(ids)
    rows = max(1, min(max_rows, count // MIN_ROW_TOKENS))
    overlap = WARM_UP_TOKENS if rows > 1 else 0
    stride = math.ceil((count - overlap) / rows)
    own = ids.own_rows(rows)
    starts, origin = stride * np.arange(own.start, own.stop), max(stride * own.start - 1, 0)
    span = ids[origin : stride * own.stop + overlap]
    length = stride + overlap if len(starts) else 0
    block = network._block_steps(rows)
    total, state = 0.0, None
    for first in range(0, length, block):
        steps = np.arange(first, min(first + block, length))[:, None]
        positions = starts + steps
        inputs = np.where(positions > 0, span.take(positions - origin - 1, mode="clip"), start_id)
        scored = (positions < count) & ((steps >= overlap) | (starts == 0))
        targets = np.where(scored, span.take(positions - origin, mode="clip").astype(np.int64), -1)
        hidden, state = network._read(inputs, state)
        total += cross_entropy(network.output(hidden), targets, reduction="sum", gradient=False)[0]
    return float(ids.sum(total)) / count
