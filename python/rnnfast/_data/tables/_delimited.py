"""Splits CSV and TSV text into records."""

from __future__ import annotations

import contextlib
import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')


class Record(NamedTuple):
    line: int  # the number of the record's first line, from 1
    fields: list[str]


def records(text: str, separator: str, name: str, strict: bool = True) -> Iterator[Record]:
    """Yield the records that are not blank, without the white space around each field."""
    raw = (
        _list_records(text, separator, name)
        if separator in "\t|"
        else _csv_records(text, separator, name, strict)
    )
    for line, fields in raw:
        stripped = [field.strip() for field in fields]
        if any(stripped):
            yield Record(line, stripped)


def without_title(text: str, first_line: int) -> str:
    """Blank the lines above `first_line`, which need not parse. That keeps the numbering."""
    return "\n" * (first_line - 1) + text.split("\n", first_line - 1)[-1]


def too_many_fields(row: Record, width: int, name: str) -> ValueError:
    return ValueError(
        f"{name}, line {row.line} has {len(row.fields)} fields, but the table has {width}: "
        "put a field that holds the separator in quotes"
    )


def usual_width(rows: Sequence[Record]) -> tuple[int, float]:
    """Return the most common number of fields, and the share of the rows that have it."""
    counts = Counter(len(row.fields) for row in rows)
    width = max(counts, key=lambda width: (counts[width], width), default=0)
    return width, counts[width] / max(len(rows), 1)


def _csv_records(text: str, separator: str, name: str, strict: bool) -> Iterator[Record]:
    csv.field_size_limit(2**31 - 1)  # a long article exceeds the default limit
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


def _list_records(text: str, separator: str, name: str) -> Iterable[Record]:
    """Split at tabs or pipes, where quotes may or may not follow the rules of CSV.

    Spreadsheets quote such files as they do CSV, but in most corpora a quote is an ordinary
    character. If line 1 had a stray opening quote and line 3 a stray closing one, the rules of CSV
    would merge three rows.
    """
    lines = text.split("\n")
    # Every table is sampled with these separators, and without one each line is a row either way.
    if '"' in text and separator in text:
        with contextlib.suppress(ValueError):
            quoted = list(_csv_records(text, separator, name, strict=True))
            if not _are_quotes_stray(lines, quoted, separator):
                return quoted
    return (
        Record(number, [_unquoted(field.strip()) for field in line.split(separator)])
        for number, line in enumerate(lines, 1)
    )


def _are_quotes_stray(lines: list[str], quoted: list[Record], separator: str) -> bool:
    """Whether the lines make a better table than the records that the rules of CSV give."""
    width, share = usual_width([record for record in quoted if record.fields])
    starts = [record.line - 1 for record in quoted] + [len(lines)]
    spans = ([*filter(str.strip, lines[start:end])] for start, end in itertools.pairwise(starts))
    merged = [line for span in spans if span[1:] for line in span]
    if len({line.count(separator) for line in lines if line.strip()}) == 1:
        return bool(merged) or share < 1
    # The quotes are real if a line needs them to fit the table, or is too short to be a row.
    is_too_long = any(line.rstrip(separator).count(separator) >= width for line in lines)
    is_too_short = any(line.count(separator) + 1 < width for line in merged)
    return bool(merged) and width > 1 and not is_too_long and not is_too_short


def _unquoted(field: str) -> str:
    quoted = _QUOTED.fullmatch(field)
    return quoted[1].replace('""', '"') if quoted else field
