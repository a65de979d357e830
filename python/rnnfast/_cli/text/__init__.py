"""`rnnfast text`: text classification.

`rnnfast.text` needs an extra and is slow to load, so each command imports it only when it runs.
"""

from __future__ import annotations

import argparse
import functools
from typing import Any

from rnnfast._base.extras import require
from rnnfast._cli import _common
from rnnfast._cli.text import compare, evaluate, nearest, predict, terms, train


def register(commands: Any) -> None:
    summary = "classify Chinese or English text"
    actions = (
        ("train", "train a classifier on labelled documents", train),
        ("eval", "score a classifier on labelled documents", evaluate),
        ("predict", "classify documents", predict),
        ("terms", "list each class's top terms", terms),
        ("nearest", "find the documents most like a text", nearest),
        ("compare", "compare RBF networks, an MLP and a linear SVM", compare),
    )
    wrapped = (
        (name, purpose, command.add_arguments, functools.partial(_run, command.run))
        for name, purpose, command in actions
    )
    _common.add_group(commands, "text", summary, wrapped)


def _run(run: _common.Run, args: argparse.Namespace) -> None:
    import rnnfast.text  # noqa: F401  (a missing extra is told before any file is read)

    with require("threadpoolctl", "text").threadpool_limits(args.threads):
        run(args)
