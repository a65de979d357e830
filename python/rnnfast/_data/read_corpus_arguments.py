"""Checks and documents the arguments that the `read_corpus` functions share."""

from __future__ import annotations

import numbers
import os
import reprlib
from collections.abc import Iterable

from rnnfast._base import checks
from rnnfast._data.options import ENCODING_ERRORS, SEPARATORS, ReadOptions
from rnnfast._data.text_files import STDIN

HEADER_AND_SEPARATOR_DOC = """
    header : bool, optional
        Whether a table whose columns are all given by position begins with a header. By default
        it does if its first row holds the columns' default names. None does not mean "no header",
        as it does in pandas.
    separator : str, optional
        The one character between a table's fields, or "comma", "tab", "semicolon" or "pipe". By
        default it is the one of those four that reveals the named columns or, for positions, that
        gives most of the first 200 rows the same number of fields.
"""
ENCODING_DOC = """
    encoding : str, default "utf-8"
        The encoding of the text files, such as "gb18030". A byte-order mark is dropped.
    encoding_errors : {"strict", "replace", "ignore"}, default "strict"
        Whether bytes that cannot be decoded raise an error, become U+FFFD or are dropped.
"""


def _checked_path(name: str, value: object) -> str:
    path = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(path, str):
        raise TypeError(f"{name} must be a str or an os.PathLike, got {reprlib.repr(value)}")
    if not path or "\0" in path:
        raise ValueError(f"{name} must name a file or a folder, got {reprlib.repr(path)}")
    # Only on a command line does "-" mean the standard input.
    return f"./{path}" if path == STDIN else path


def checked_paths(name: str, given: object) -> tuple[str, ...]:
    """Check one path or several."""
    if isinstance(given, str | bytes | os.PathLike) or not isinstance(given, Iterable):
        return (_checked_path(name, given),)
    paths = tuple(_checked_path(f"each of {name}", path) for path in given)
    if not paths:
        raise ValueError(f"{name} must name at least one file")
    return paths


def checked_options(
    *,
    path_column: object = None,
    text_column: object,
    label_column: object,
    header: object,
    separator: object,
    encoding: object,
    encoding_errors: str,
) -> ReadOptions:
    several = text_column if isinstance(text_column, list | tuple) else [text_column]
    if not several:
        raise ValueError("text_column must name at least one column")
    texts = [_checked_column("text_column", column) for column in several]
    return ReadOptions(
        path_column=_checked_column("path_column", path_column),
        text_column=[column for column in texts if column is not None] or None,
        label_column=_checked_column("label_column", label_column),
        header=None if header is None else checks.flag("header", header),
        separator=None if separator is None else _checked_separator(separator),
        encoding=_checked_encoding(encoding),
        encoding_errors=checks.choice("encoding_errors", encoding_errors, ENCODING_ERRORS),
    )


def _checked_column(name: str, value: object) -> str | int | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a name or a position from 0, got {reprlib.repr(value)}")
    return checks.integer(name, value, 0)


def _checked_separator(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"separator must be a str, got {reprlib.repr(value)}")
    separator = SEPARATORS.get(value, value)
    if len(separator) != 1 or separator in '"\r\n':
        raise ValueError(
            "separator must be one character other than a quote or a line end, "
            f"got {reprlib.repr(value)}"
        )
    return separator


def _checked_encoding(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"encoding must be a str, got {reprlib.repr(value)}")
    try:
        "".encode(value)
    except (LookupError, ValueError) as error:
        raise ValueError(
            f"encoding must be a known text encoding, got {reprlib.repr(value)}"
        ) from error
    return value
