"""Trains the character RHN of `rnnfast demo`, within a fixed budget of arithmetic."""

from __future__ import annotations

import math
import re
from typing import Any

from rnnfast._base.types import Seed
from rnnfast.lm import DEFAULTS, LanguageModel, Result, clean, train

BUDGET_FLOP = 1e12
MAX_CHARACTERS = 2_000_000  # more than the budget ever covers
ROWS = 32
WINDOW = 32
_MAX_EPOCHS = 20  # a short text is memorised long before the budget is spent
_LR = 1e-2
_RULE = re.compile(r"[-=*]{5}")  # a line in a table, or under a heading
_INDENT = re.compile(r"^ +", re.MULTILINE)
_MODEL: dict[str, Any] = {
    "cell": "RHN",
    "hidden_size": 128,
    "num_layers": 1,
    "depth": 3,
    "embedding_size": 32,
    "dropout": 0.0,
}


def python_manual() -> str:
    """Return the prose of the language reference that every CPython carries for `help()`."""
    from pydoc_data.topics import topics

    paragraphs = (part for topic in topics.values() for part in topic.split("\n\n"))
    # Rules and indents are so easy to predict that they would improve the score and fill samples.
    prose = (_INDENT.sub("", part).strip() for part in paragraphs if not _RULE.search(part))
    # Topics quote one another at length. Repeats would put the held-out text in the training text.
    return "\n\n".join(dict.fromkeys(filter(None, prose))) + "\n"


def plan(text: str) -> tuple[str, int]:
    """Return as much of the text as the budget covers, and the number of epochs."""
    text = clean("text", text[:MAX_CHARACTERS])
    # Only the vocabulary's size matters here. The model adds the line end and the unknown token.
    tokens = sorted(set(text) - {"\n"})[: DEFAULTS["max_vocabulary"] - 2]
    # A weight costs a multiply and an add per token: once forward, and twice backward.
    characters = int(BUDGET_FLOP / (6 * LanguageModel(tokens, **_MODEL).num_parameters))
    text = text[:characters]
    return text, min(math.floor(characters / len(text) + 0.5), _MAX_EPOCHS)


def train_demo(text: str, epochs: int, seed: Seed, progress: bool) -> Result:
    return train(
        text,
        epochs=epochs,
        batch_size=ROWS,
        window=WINDOW,
        lr=_LR,
        seed=seed,
        progress=progress,
        **_MODEL,
    )
