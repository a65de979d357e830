"""Reads a user's text file."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TextIO

STDIN = "-"
_NUL_STANDS_FOR = {"replace": "\N{REPLACEMENT CHARACTER}", "ignore": ""}
_ENCODINGS = "such as gb18030, cp1252, utf-16 or utf-16-le"


def add_encoding(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--encoding", default="utf-8", metavar="NAME", help="such as gb18030 (default: utf-8)"
    )
    parser.add_argument(
        "--encoding-errors",
        choices=("strict", *_NUL_STANDS_FOR),
        default="strict",
        help="what to do with damaged bytes (default: strict, which stops)",
    )


def name_of(path: str | Path) -> str:
    return "stdin" if path == STDIN else str(path)


def decode(
    path: str | Path,
    encoding: str,
    errors: str | None,
    flag: str = "--encoding",
    read: Callable[[TextIO], str] | None = None,
) -> str:
    """What `read` takes from the file, or all, with \\n for every line end and no byte-order mark.

    `errors` is None for a file that --encoding-errors does not apply to.
    """
    cure = f"name its encoding with {flag} ({_ENCODINGS})"
    if errors is not None:
        cure += ", or get past damage with --encoding-errors replace"
    refusal = f"{name_of(path)} is not {encoding} text"
    source = sys.stdin.fileno() if path == STDIN else path
    try:
        with open(source, encoding=encoding, errors=errors, closefd=path != STDIN) as file:
            text = (file.read() if read is None else read(file)).removeprefix("\ufeff")
    except LookupError as error:
        raise ValueError(f"{flag} {encoding} is not a known text encoding") from error
    except UnicodeError as error:
        fault = getattr(error, "reason", error)
        if isinstance(error, UnicodeDecodeError) and read is None:  # so the error holds every byte
            line = error.object[: error.start].decode(encoding, "ignore").count("\n") + 1
            fault = f"line {line}: {fault}"
        raise ValueError(f"{refusal} ({fault}): {cure}") from error
    # UTF-16 without a byte-order mark can be valid UTF-8, with a NUL beside each letter.
    if "\0" in text:
        if errors not in _NUL_STANDS_FOR:
            raise ValueError(f"{refusal} (it holds NULs): {cure}")
        text = text.replace("\0", _NUL_STANDS_FOR[errors])
    return text


def read_text(path: str, args: argparse.Namespace, limit: int | None = None) -> str:
    """The file's first `limit` characters, or all. However it ends, this ends in one newline."""
    read = None if limit is None else lambda file: file.read(limit)
    text = decode(path, args.encoding, args.encoding_errors, read=read)
    if is_blank(text):
        raise blank_file_error(path)
    return with_one_final_newline(text)


def is_blank(text: str) -> bool:
    return not text or text.isspace()


def blank_file_error(path: str) -> ValueError:
    return ValueError(f"{name_of(path)} is empty, or only white space")


def with_one_final_newline(text: str) -> str:
    """A text that is only line ends gives an empty one."""
    if text.count("\n") == len(text):
        return ""
    if text.endswith("\n") and not text.endswith("\n\n"):
        return text  # spares a large text two copies
    return text.rstrip("\n") + "\n"
