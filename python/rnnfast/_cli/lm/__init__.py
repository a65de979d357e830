"""`rnnfast lm`: language models."""

from __future__ import annotations

from typing import Any

from rnnfast._cli._subcommands import add_command_group
from rnnfast._cli.lm import evaluate, sample, train


def register(commands: Any) -> None:
    add_command_group(
        commands,
        "lm",
        "train, score and sample language models",
        {
            "train": ("train a model on a text", train),
            "eval": ("score a model on a text", evaluate),
            "sample": ("write new text", sample),
        },
    )
