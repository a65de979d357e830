"""Decodes a user's text file, or the standard input."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TextIO

from rnnfast._data.options import ReadOptions

STDIN = "-"
_NUL_REPLACEMENTS = {"replace": "\N{REPLACEMENT CHARACTER}", "ignore": ""}
_ENCODINGS = "such as gb18030, cp1252, utf-16 or utf-16-le"


def name_of(path: str | Path) -> str:
    return "stdin" if path == STDIN else str(path)


def names_of(paths: Sequence[str]) -> str:
    """Name the data that these inputs make together."""
    return " + ".join(map(name_of, paths))


def decode(
    path: str | Path,
    options: ReadOptions,
    read: Callable[[TextIO], str] | None = None,
    *,
    is_word_list: bool = False,
) -> str:
    """Return the file's text, with \\n for every line end and no byte-order mark.

    `read` takes the open file and returns the part that is wanted; the default is all of it. A
    word list has an encoding of its own, and is always decoded strictly.
    """
    spelling = options.spelling
    if is_word_list:
        option, encoding, errors = "words_encoding", options.words_encoding, "strict"
    else:
        option, encoding, errors = "encoding", options.encoding, options.encoding_errors

    def undecodable(reason: object) -> ValueError:
        advice = f"name its encoding with {spelling.option(option)} ({_ENCODINGS})"
        if not is_word_list:
            advice += f", or get past damage with {spelling.setting('encoding_errors', 'replace')}"
        return ValueError(f"{name_of(path)} is not {encoding} text ({reason}): {advice}")

    source = sys.stdin.fileno() if path == STDIN else path
    try:
        with open(source, encoding=encoding, errors=errors, closefd=path != STDIN) as file:
            text = (file.read() if read is None else read(file)).removeprefix("\ufeff")
    except LookupError as error:
        setting = spelling.setting(option, encoding)
        raise ValueError(f"{setting} is not a known text encoding") from error
    except UnicodeError as error:
        reason = getattr(error, "reason", error)
        # Only a read of the whole file leaves all the bytes before the damage in the error.
        if isinstance(error, UnicodeDecodeError) and read is None:
            line = error.object[: error.start].decode(encoding, "ignore").count("\n") + 1
            reason = f"line {line}: {reason}"
        raise undecodable(reason) from error
    # UTF-16 without a byte-order mark can be valid UTF-8, with a NUL beside each letter.
    if "\0" in text:
        if errors == "strict":
            raise undecodable("it holds NULs")
        text = text.replace("\0", _NUL_REPLACEMENTS[errors])
    return text


def read_text(path: str, options: ReadOptions, limit: int | None = None) -> str:
    """Return the file's text, or its first `limit` characters, ending in exactly one newline."""
    text = decode(path, options, None if limit is None else lambda file: file.read(limit))
    if is_blank(text):
        raise blank_file_error(path)
    return with_one_final_newline(text)


def is_blank(text: str) -> bool:
    return not text or text.isspace()


def blank_file_error(path: str) -> ValueError:
    return ValueError(f"{name_of(path)} is empty, or only white space")


def with_one_final_newline(text: str) -> str:
    """Add or remove final newlines to leave one. A text of only newlines becomes empty."""
    if text.count("\n") == len(text):
        return ""
    if text.endswith("\n") and not text.endswith("\n\n"):
        return text  # avoids two copies of a large text
    return text.rstrip("\n") + "\n"
