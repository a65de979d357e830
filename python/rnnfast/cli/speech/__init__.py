"""`rnnfast speech`: recognisers, clip classifiers and frame taggers.

Most of `rnnfast.speech` needs an extra, so each command imports it only when it runs.
"""

from __future__ import annotations

import argparse
import functools
from collections.abc import Callable
from typing import Any

from rnnfast import set_num_threads
from rnnfast.cli import _common
from rnnfast.cli.speech import evaluate, train, transcribe


def register(commands: Any) -> None:
    summary = "recognise speech and classify audio"
    parser = commands.add_parser("speech", help=summary, description=summary)
    actions = parser.add_subparsers(title="commands", required=True)
    for name, summary, command in (
        ("train", "train a model on transcribed or labelled audio", train),
        ("eval", "score a model on transcribed or labelled audio", evaluate),
        ("transcribe", "give the text or the label of recordings", transcribe),
    ):
        action = actions.add_parser(name, help=summary, description=summary)
        command.add_arguments(action)
        _common.add_quiet(action)
        _common.add_threads(action)
        _common.add_json(action)
        action.set_defaults(run=functools.partial(_run, command.run))


def _run(run: Callable[[argparse.Namespace], None], args: argparse.Namespace) -> None:
    set_num_threads(args.threads)
    from rnnfast.speech import AcousticModel  # noqa: F401  (a missing extra is told first)

    run(args)
