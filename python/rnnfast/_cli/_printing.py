"""The forms of the commands' output."""

from __future__ import annotations

import json
import math
import re
import sys
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

MISTAKE_STATUS = 2
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def tell(message: str) -> None:
    """One line on stderr."""
    from tqdm import tqdm

    # tqdm lifts any progress bar out of the way.
    tqdm.write("rnnfast: " + " ".join(message.splitlines()), file=sys.stderr)


def print_json(result: Mapping[str, Any]) -> None:
    """JSON has no NaN or infinity: they become null."""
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
    """`align` has < or > for each column. A Chinese character fills two cells of a terminal."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = []
        for cell, width, side in zip(row, widths, align, strict=True):
            padding = " " * (width - _width(cell))
            padded.append(cell + padding if side == "<" else padding + cell)
        print("  ".join(padded).rstrip())


def one_line(text: str) -> str:
    """With no control characters, which a terminal would obey."""
    return " ".join(_CONTROL.sub(" ", text).split())


def shortened(text: str, length: int) -> str:
    line = one_line(text)
    return line if len(line) <= length else line[: length - 1] + "…"


def _width(text: str) -> int:
    return sum(
        1 + (unicodedata.east_asian_width(character) in "WF")
        for character in text
        if unicodedata.category(character) not in ("Mn", "Me", "Cf")
    )
