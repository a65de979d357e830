"""`rnnfast speech`: recognisers, clip classifiers and frame taggers.

Most of `rnnfast.speech` needs an extra, so each command imports it only when it runs.
"""

from __future__ import annotations

import argparse
import functools
from typing import Any

from rnnfast._cli import _common
from rnnfast._cli.speech import evaluate, train, transcribe


def register(commands: Any) -> None:
    summary = "recognise speech and classify audio"
    actions = (
        ("train", "train a model on transcribed or labelled audio", train),
        ("eval", "score a model on transcribed or labelled audio", evaluate),
        ("transcribe", "give the text or the label of recordings", transcribe),
    )
    wrapped = (
        (
            name,
            purpose,
            functools.partial(_add_arguments, command.add_arguments),
            functools.partial(_run, command.run),
        )
        for name, purpose, command in actions
    )
    _common.add_group(commands, "speech", summary, wrapped)


def _add_arguments(add_own: _common.AddArguments, parser: argparse.ArgumentParser) -> None:
    add_own(parser)
    _common.add_quiet(parser)


def _run(run: _common.Run, args: argparse.Namespace) -> None:
    from rnnfast.speech import AcousticModel  # noqa: F401  (a missing extra is told first)

    run(args)
