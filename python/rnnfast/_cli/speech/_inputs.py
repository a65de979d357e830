"""The flags that say how to read the speech commands' manifests and Kaldi directories."""

from __future__ import annotations

import argparse

from rnnfast._cli._input_flags import add_columns, add_encoding


def add_input_flags(
    parser: argparse.ArgumentParser, *, targets: bool
) -> argparse._ActionsContainer:
    """Add the flags in a group, and return it so that a command can add more."""
    group = parser.add_argument_group("input")
    add_columns(group, ("path", "text", "label") if targets else ("path",))
    if targets:
        group.add_argument(
            "--alignments",
            action="append",
            metavar="FILE",
            help="labels for the frames of every Kaldi directory given; may be repeated "
            "(default: each one's ali.*)",
        )
    add_encoding(group)
    return group
