"""Cuts CSV and TSV into records."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

SEPARATORS = {"comma": ",", "tab": "\t", "semicolon": ";", "pipe": "|"}
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')


class Record(NamedTuple):
    line: int  # where it begins, from 1
    fields: list[str]


def records(text: str, separator: str, name: str, strict: bool = True) -> Iterator[Record]:
    """Those that are not blank, with the white space around each field removed."""
    raw = _tabbed(text, name) if separator == "\t" else _quoted(text, separator, name, strict)
    for line, fields in raw:
        stripped = [field.strip() for field in fields]
        if any(stripped):
            yield Record(line, stripped)


def usual_width(rows: Sequence[Record]) -> tuple[int, float]:
    """The commonest number of fields, and the share of the rows that have it."""
    counts = Counter(len(row.fields) for row in rows)
    width = max(counts, key=lambda width: (counts[width], width), default=0)
    return width, counts[width] / max(len(rows), 1)


def _quoted(text: str, separator: str, name: str, strict: bool) -> Iterator[Record]:
    csv.field_size_limit(2**31 - 1)  # the default is less than a long article
    reader = csv.reader(
        io.StringIO(text), delimiter=separator, strict=strict, skipinitialspace=True
    )
    line = 1
    try:
        for fields in reader:
            yield Record(line, fields)
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"{name}, line {line}: a quoted field does not end where it should ({error}): "
            'put the whole field in quotes, and write each quote inside it as ""'
        ) from error


def _tabbed(text: str, name: str) -> Iterable[Record]:
    """Spreadsheets quote TSV as they do CSV, but in most corpora a quote is only a character.

    Where each line is a whole row, reading quotes as CSV does would join the rows between two.
    """
    lines = text.split("\n")
    if '"' in text and len({line.count("\t") for line in lines if line.strip()}) > 1:
        try:
            return list(_quoted(text, "\t", name, strict=True))
        except ValueError:
            pass
    return (
        Record(number, [_unquoted(field) for field in line.split("\t")])
        for number, line in enumerate(lines, 1)
    )


def _unquoted(field: str) -> str:
    quoted = _QUOTED.fullmatch(field)
    return quoted[1].replace('""', '"') if quoted else field
