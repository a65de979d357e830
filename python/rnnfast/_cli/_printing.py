"""Prints the commands' notices, tables and JSON."""

from __future__ import annotations

import json
import math
import re
import sys
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

USER_ERROR_STATUS = 2
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def print_notice(message: str) -> None:
    """Print one line on stderr."""
    from tqdm import tqdm

    # tqdm clears any progress bar first, and redraws it afterwards.
    tqdm.write("rnnfast: " + " ".join(message.splitlines()), file=sys.stderr)


def print_json(result: Mapping[str, Any]) -> None:
    """Print one object. Its NaNs and infinities become null, as JSON has neither."""
    finite = {
        key: None if isinstance(value, float) and not math.isfinite(value) else value
        for key, value in result.items()
    }
    print(json.dumps(finite))


def print_table(rows: Mapping[str, object]) -> None:
    width = max(map(len, rows))
    for label, value in rows.items():
        print(f"{label:<{width}}  {value}")


def print_columns(rows: Sequence[Sequence[str]], align: str) -> None:
    """Print rows in aligned columns. `align` has "<" (left) or ">" (right) for each column."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = []
        for cell, width, side in zip(row, widths, align, strict=True):
            padding = " " * (width - _width(cell))
            padded.append(cell + padding if side == "<" else padding + cell)
        print("  ".join(padded).rstrip())


def one_line(text: str) -> str:
    """Collapse white space, and remove the control characters that a terminal would obey."""
    return " ".join(_CONTROL.sub(" ", text).split())


def shortened(text: str, length: int) -> str:
    line = one_line(text)
    return line if len(line) <= length else line[: length - 1] + "…"


def _width(text: str) -> int:
    """Count a terminal's cells: two for a wide character, and none for a combining mark."""
    return sum(
        2 if unicodedata.east_asian_width(character) in "WF" else 1
        for character in text
        if unicodedata.category(character) not in ("Mn", "Me", "Cf")
    )
