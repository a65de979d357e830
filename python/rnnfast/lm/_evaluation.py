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
    """How well a language model predicts a text, as `LanguageModel.evaluate` returns it.

    Attributes
    ----------
    loss : float
        The mean cross-entropy of a token, in nats.
    tokens : int
        The number of tokens that were scored.
    unknown : int
        How many of them the vocabulary lacks. They were scored as `<unk>`.

    Examples
    --------
    >>> import math
    >>> import rnnfast as rf
    >>> score = rf.lm.Score(loss=math.log(8), tokens=1000, unknown=0)
    >>> round(score.bits_per_token, 3), round(score.perplexity, 3)
    (3.0, 8.0)
    """

    loss: float
    tokens: int
    unknown: int

    @property
    def bits_per_token(self) -> float:
        """The loss in bits, ``loss / log(2)``."""
        return self.loss / math.log(2)

    @property
    def perplexity(self) -> float:
        """The perplexity, ``exp(loss)``, which is infinite if that overflows."""
        try:
            return math.exp(self.loss)
        except OverflowError:
            return math.inf


def mean_loss(network: TokenNetwork, ids: ShardedArray, start_id: int, max_rows: int) -> float:
    """Return the mean cross-entropy of the tokens `ids`, predicting the first from `start_id`.

    One unbroken pass has a batch of one row, which is slow. So a long text is cut into up to
    `max_rows` rows that run side by side, one for each MIN_ROW_TOKENS tokens. A row that started
    from the zero state in mid-text would score badly at first. So every row but the first warms
    up on the last WARM_UP_TOKENS tokens of the row before, without scoring them.

    For example, 10,000 tokens make 2 rows of 5,128 steps, which start 4,872 apart. Row 0 scores
    tokens 0 to 5,127. Row 1 warms up on tokens 4,872 to 5,127, and scores 5,128 to 9,999.

    The rows advance a block of steps at a time, so that the logits' memory stays bounded.
    """
    count = len(ids)
    rows = max(1, min(max_rows, count // MIN_ROW_TOKENS))
    overlap = WARM_UP_TOKENS if rows > 1 else 0
    stride = math.ceil((count - overlap) / rows)
    own_rows = ids.own_rows(rows)
    starts = stride * np.arange(own_rows.start, own_rows.stop)
    origin = max(stride * own_rows.start - 1, 0)  # a row's first input is the token before it
    span = ids[origin : stride * own_rows.stop + overlap]
    length = stride + overlap if len(starts) else 0
    block = network._block_steps(rows)
    total, state = 0.0, None
    for first in range(0, length, block):
        steps = np.arange(first, min(first + block, length))[:, None]
        positions = starts + steps
        inputs = np.where(positions > 0, span.take(positions - origin - 1, mode="clip"), start_id)
        scored = (positions < count) & ((steps >= overlap) | (starts == 0))
        targets = np.where(scored, span.take(positions - origin, mode="clip").astype(np.int64), -1)
        hidden, state = network._hidden_states(inputs, state)
        total += cross_entropy(network.output(hidden), targets, reduction="sum", gradient=False)[0]
    return float(ids.sum(total)) / count
