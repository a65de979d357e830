"""`rnnfast text`: text classification.

`rnnfast.text` needs an extra and is slow to load, so each command imports it only when it runs.
"""

from __future__ import annotations

import argparse
import functools
from collections.abc import Callable
from typing import Any

from rnnfast import set_num_threads
from rnnfast._extras import require
from rnnfast.cli import _common
from rnnfast.cli.text import compare, evaluate, nearest, predict, terms, train


def register(commands: Any) -> None:
    summary = "classify Chinese or English text"
    parser = commands.add_parser("text", help=summary, description=summary)
    actions = parser.add_subparsers(title="commands", required=True)
    for name, summary, command in (
        ("train", "train a classifier on labelled documents", train),
        ("eval", "score a classifier on labelled documents", evaluate),
        ("predict", "classify documents", predict),
        ("terms", "list each class's top terms", terms),
        ("nearest", "find the documents most like a text", nearest),
        ("compare", "compare RBF networks, an MLP and a linear SVM", compare),
    ):
        action = actions.add_parser(name, help=summary, description=summary)
        command.add_arguments(action)
        _common.add_threads(action)
        _common.add_json(action)
        action.set_defaults(run=functools.partial(_run, command.run))


def _run(run: Callable[[argparse.Namespace], None], args: argparse.Namespace) -> None:
    set_num_threads(args.threads)
    import rnnfast.text  # noqa: F401  (a missing extra is told before any file is read)

    with require("threadpoolctl", "text").threadpool_limits(args.threads):
        run(args)
