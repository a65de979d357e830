"""The flags that say how to read a user's files, and the `ReadOptions` that they give."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any

from rnnfast._cli._flags import flag_of
from rnnfast._cli._repeats import Store, Switch
from rnnfast._data.messages import Spelling
from rnnfast._data.options import ENCODING_ERRORS, SEPARATORS, ReadOptions
from rnnfast._data.tables import named_columns
from rnnfast._io.tensor_file import open_tensors

_COLUMNS_KEY = "columns"


class _FlagSpelling(Spelling):
    """Writes an option in a message as its flag."""

    first_column = 1

    def option(self, name: str) -> str:
        return flag_of(name)

    def setting(self, name: str, value: object) -> str:
        if isinstance(value, bool):
            return flag_of(name if value else f"no_{name}")
        return f"{flag_of(name)} {value}"


def add_encoding(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--encoding", default="utf-8", metavar="NAME", help="such as gb18030 (default: utf-8)"
    )
    parser.add_argument(
        "--encoding-errors",
        choices=ENCODING_ERRORS,
        default="strict",
        help="stop at damaged bytes and NULs, read them as U+FFFD or drop them (default: strict)",
    )


def add_columns(parser: argparse._ActionsContainer, roles: Sequence[str]) -> None:
    for role in roles:
        joining = "; repeat it to join columns" if role == "text" else ""
        default = "copied to the output" if role == "id" else f"default: {role}, or a model's own"
        parser.add_argument(
            f"--{role}-column",
            type=name_or_number,
            action="append" if role == "text" else Store,
            metavar="C",
            help=f"a name, or a number from 1{joining} ({default})",
        )
    parser.add_argument(
        "--header",
        action=Switch,
        help="whether a table whose columns are given by number has a header",
    )
    parser.add_argument(
        "--separator", choices=SEPARATORS, help="between fields (default: the one that fits)"
    )


def name_or_number(given: str) -> str | int:
    return int(given) if given.isdecimal() else given


def read_options(args: argparse.Namespace) -> ReadOptions:
    """Collect the command's input flags, each of which has the name of its option."""
    names = {field.name for field in dataclasses.fields(ReadOptions)}
    given = {name: value for name, value in vars(args).items() if name in names}
    if given.get("separator") is not None:
        given["separator"] = SEPARATORS[given["separator"]]
    given["alignments"] = tuple(given.get("alignments") or ())
    return ReadOptions(**given, spelling=_FlagSpelling())


def columns_note(args: argparse.Namespace) -> dict[str, object]:
    """Return the entry of a model file's header that records the columns that it was trained on."""
    options = read_options(args)
    columns = options.given_columns()
    # The command's reader reports any fault in the file.
    with contextlib.suppress(ValueError, OSError):
        columns = named_columns(args.data[0], options) if columns else {}
    return {_COLUMNS_KEY: columns} if columns else {}


def columns_note_in(path: str) -> dict[str, Any]:
    """Return that entry from a model file, if it has one."""
    with open_tensors(path) as (header, _):
        columns = {role: tuple(given) for role, given in header.get(_COLUMNS_KEY, {}).items()}
        for role, given in columns.items():
            is_several = len(given) > 1 and role != "text"
            if is_several or not all(isinstance(column, str | int) for column in given):
                raise ValueError(f"its {role} column is neither a name nor a number")
    return {_COLUMNS_KEY: columns} if columns else {}


def read_options_of_model(args: argparse.Namespace) -> ReadOptions:
    """Collect the input flags, with the columns that the command's model was trained on."""
    columns = columns_note_in(args.model).get(_COLUMNS_KEY, {})
    return dataclasses.replace(read_options(args), trained_columns=columns)
