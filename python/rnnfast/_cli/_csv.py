"""Writes a command's table as CSV that is safe to open in a spreadsheet."""

from __future__ import annotations

import csv
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

from rnnfast._cli._printing import one_line
from rnnfast._data.tables import WORKBOOKS
from rnnfast._io.atomic import replacing

Rows = Iterable[Sequence[object]]
_FORMULA_STARTS = tuple("=+-@＝＋－＠")
_NUMBER = re.compile(r"[+-]\d+(\.\d+)?")  # such as the label -1, which is not a formula


def require_csv_name(path: str | None) -> None:
    if path is not None and path.lower().endswith(WORKBOOKS):
        raise ValueError(f"{path} would hold CSV, not a workbook: end its name in .csv")


def save_csv(header: Sequence[str], rows: Rows, path: str) -> None:
    # Excel reads UTF-8 only after a byte-order mark. A file's name may be undecodable.
    with (
        replacing(path) as partial,
        partial.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file,
    ):
        print_csv(header, rows, file)


def print_csv(header: Sequence[str], rows: Rows, file: TextIO | None = None) -> None:
    writer = csv.writer(file or sys.stdout, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(map(_escaped, row) for row in rows)


def _escaped(value: object) -> str:
    """Put an apostrophe before a value that a spreadsheet would run as a formula."""
    cell = str(value)
    if not cell.isprintable():
        cell = one_line(cell)
    is_formula = cell.lstrip().startswith(_FORMULA_STARTS) and not _NUMBER.fullmatch(cell)
    return "'" + cell if is_formula else cell
