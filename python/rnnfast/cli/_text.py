"""Reads a user's text file."""

from __future__ import annotations

import argparse
from pathlib import Path

_NUL_STANDS_FOR = {"replace": "\N{REPLACEMENT CHARACTER}", "ignore": ""}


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


def read_text(path: str, args: argparse.Namespace, limit: int = -1) -> str:
    """The file's first `limit` characters, or all. Every line ends in "\\n", the last one too."""
    cure = (
        "name its encoding with --encoding (such as gb18030, cp1252, utf-16 or utf-16-le), "
        "or get past damage with --encoding-errors replace"
    )
    try:
        with Path(path).open(encoding=args.encoding, errors=args.encoding_errors) as file:
            text = file.read(limit).removeprefix("\ufeff")
    except LookupError as error:
        raise ValueError(f"--encoding {args.encoding} is not a known text encoding") from error
    except UnicodeError as error:
        fault = getattr(error, "reason", error)
        raise ValueError(f"{path} is not {args.encoding} text ({fault}): {cure}") from error
    # UTF-16 without a byte-order mark can be valid UTF-8, with a NUL beside each letter.
    if "\0" in text:
        if args.encoding_errors == "strict":
            raise ValueError(f"{path} is not {args.encoding} text (it holds NULs): {cure}")
        text = text.replace("\0", _NUL_STANDS_FOR[args.encoding_errors])
    if not text or text.isspace():
        raise ValueError(f"{path} is empty, or only white space")
    return text if text.endswith("\n") else text + "\n"
