"""The flags that say how to read the text commands' documents."""

from __future__ import annotations

import argparse

from rnnfast._cli._input_flags import add_columns, add_encoding
from rnnfast._data.options import TABLE_FORMATS

DATA_HELP = "folders with a folder for each class, or CSV, TSV or JSON files, or - for stdin"


def add_input_flags(
    parser: argparse.ArgumentParser, *, labelled: bool, with_id: bool = False
) -> None:
    group = parser.add_argument_group("input")
    if labelled:
        formats, roles, default = [*TABLE_FORMATS], ["text", "label"], "by its suffix"
    else:
        formats, roles = [*TABLE_FORMATS, "lines", "document"], ["text"]
        default = "by its suffix; else one document, and stdin one a line"
    group.add_argument("--format", choices=formats, help=f"what a file holds (default: {default})")
    add_columns(group, [*roles, "id"] if with_id else roles)
    add_encoding(group)
