"""The flags that say how to read a user's files, and the `ReadOptions` that they give."""

from __future__ import annotations

import argparse
import dataclasses
from collections.abc import Sequence

from rnnfast._cli._flags import flag_of
from rnnfast._data.messages import Spelling
from rnnfast._data.options import ENCODING_ERRORS, SEPARATORS, ReadOptions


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
        help="what to do with damaged bytes (default: strict, which stops)",
    )


def add_columns(parser: argparse._ActionsContainer, roles: Sequence[str]) -> None:
    for role in roles:
        parser.add_argument(
            f"--{role}-column",
            type=_name_or_number,
            metavar="C",
            help=f"a name, or a number from 1 (default: {role})",
        )
    parser.add_argument(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether a table whose columns are given by number has a header",
    )
    parser.add_argument(
        "--separator", choices=SEPARATORS, help="between fields (default: the one that fits)"
    )


def _name_or_number(given: str) -> str | int:
    return int(given) if given.isdecimal() else given


def read_options(args: argparse.Namespace) -> ReadOptions:
    """Collect the command's input flags, each of which has the name of its option."""
    names = {field.name for field in dataclasses.fields(ReadOptions)}
    given = {name: value for name, value in vars(args).items() if name in names}
    if given.get("separator") is not None:
        given["separator"] = SEPARATORS[given["separator"]]
    given["alignments"] = tuple(given.get("alignments") or ())
    return ReadOptions(**given, spelling=_FlagSpelling())
