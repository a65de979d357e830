"""Reads a user's text file."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TextIO

from rnnfast._ranks import ALONE, Ranks

STDIN = "-"
_BLOCK_CHARACTERS = 2**13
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
    return _ended(decode(path, args.encoding, args.encoding_errors, read=read), path, ALONE)


def read_part(path: str, args: argparse.Namespace, ranks: Ranks) -> str:
    """This rank's lines of `read_text`. A pipe can be read once, so the first rank takes it all."""
    text, is_shared = "", ranks.first(ranks.size > 1 and path != STDIN and Path(path).is_file())
    with ranks.together():
        size = Path(path).stat().st_size if is_shared else 0
    ranks.require_same({f"the size of {ranks.first(path)}": size})
    with ranks.together():
        if is_shared or ranks.is_first:
            read = (lambda file: _own_lines(file, size, ranks)) if is_shared else None
            text = decode(path, args.encoding, args.encoding_errors, read=read)
    return _ended(text, path, ranks)


def _own_lines(file: TextIO, size: int, ranks: Ranks) -> str:
    """Not every encoding can be read from its middle, so the earlier ranks' lines are read too."""
    own, blocks = ranks.even_share(size), []
    while (position := file.buffer.tell()) < own.stop or ranks.rank == ranks.size - 1:
        if not (block := file.read(_BLOCK_CHARACTERS) + file.readline()):
            break
        if position >= own.start:
            blocks.append(block)
    return "".join(blocks)


def _ended(text: str, path: str, ranks: Ranks) -> str:
    if all(ranks.gather(not text or text.isspace())):
        raise ValueError(f"{name_of(path)} is empty, or only white space")
    has_text = ranks.gather(text.count("\n") < len(text))
    if any(has_text[ranks.rank + 1 :]):
        return text
    if not has_text[ranks.rank]:
        return ""
    if text.endswith("\n") and not text.endswith("\n\n"):
        return text  # spares a large text two copies
    return text.rstrip("\n") + "\n"
