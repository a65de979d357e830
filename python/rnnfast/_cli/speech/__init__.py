"""`rnnfast speech`: recognisers, clip classifiers and frame taggers.

Most of `rnnfast.speech` needs an extra, so each subcommand imports those names only when it runs.
"""

from __future__ import annotations

import argparse
from typing import Any

from rnnfast._base.extras import require_extra
from rnnfast._cli._subcommands import Run, add_command_group
from rnnfast._cli.speech import evaluate, train, transcribe


def register(commands: Any) -> None:
    add_command_group(
        commands,
        "speech",
        "recognise speech and classify audio",
        {
            "train": ("train a model on transcribed or labelled audio", train),
            "eval": ("score a model on transcribed or labelled audio", evaluate),
            "transcribe": ("give the text or the label of recordings", transcribe),
        },
        _run,
    )


def _run(run: Run, args: argparse.Namespace) -> None:
    require_extra("speech")  # reported before any mistake in the files
    run(args)
