"""`rnnfast text`: classifies and clusters text.

`rnnfast.text` needs an extra and is slow to load, so each subcommand imports it only when it runs.
"""

from __future__ import annotations

import argparse
from typing import Any

from rnnfast._base.extras import require
from rnnfast._cli._subcommands import Run, add_command_group
from rnnfast._cli.text import cluster, compare, evaluate, nearest, predict, terms, train


def register(commands: Any) -> None:
    add_command_group(
        commands,
        "text",
        "classify or cluster Chinese or English text",
        {
            "train": ("train a classifier on labelled documents", train),
            "eval": ("score a classifier on labelled documents", evaluate),
            "predict": ("classify documents", predict),
            "terms": ("list each class's top terms", terms),
            "nearest": ("find the documents most like a text", nearest),
            "cluster": ("group documents that have no labels", cluster),
            "compare": ("compare RBF networks, an MLP and a linear SVM", compare),
        },
        _run,
    )


def _run(run: Run, args: argparse.Namespace) -> None:
    # This reports a missing extra first, and loads the BLAS libraries that are limited below.
    import rnnfast.text  # noqa: F401

    with require("threadpoolctl", "text").threadpool_limits(args.threads):
        run(args)
