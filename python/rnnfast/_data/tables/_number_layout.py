"""Finds the separator, the title and the header of a table of numbers."""

from __future__ import annotations

import itertools
import re
import unicodedata
from collections.abc import Iterator

from rnnfast._base.warning import warn
from rnnfast._data.options import SEPARATORS, ReadOptions
from rnnfast._data.tables._delimited import Record, records, usual_width, without_title
from rnnfast._data.tables._table import trimmed_width

NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
# An amount with a currency, a percentage or grouped digits is meant as a number, but is not read.
# A date with dots is no amount.
_AMOUNT = re.compile(r"(?!\d\d?\.\d\d?\.\d{2,4}$)[-+($€£¥ ]*\d[\d.,' ]*[%€) ]*")
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "inf", "-inf")
_SPACES = " "  # as a separator, any run of white space
_SAMPLE_ROWS = 200


def plain(field: str) -> str:
    return field if field.isascii() else unicodedata.normalize("NFKC", field).replace("−", "-")


def _is_number(field: str) -> bool:
    return NUMBER.fullmatch(plain(field)) is not None


def _is_meant_as_number(field: str) -> bool:
    return _is_number(field) or _AMOUNT.fullmatch(plain(field)) is not None


def holds_numbers(fields: list[str]) -> bool:
    present = [field for field in fields if field.casefold() not in _MISSING]
    present = present[:: len(present) // _SAMPLE_ROWS + 1]
    return 2 * sum(map(_is_meant_as_number, present)) > len(present)


def _records(text: str, separator: str, name: str, strict: bool = True) -> Iterator[Record]:
    if separator != _SPACES:
        return records(text, separator, name, strict)
    lines = enumerate(text.split("\n"), 1)
    return (Record(number, line.split()) for number, line in lines if line.strip())


def _separator(text: str, given: str | None) -> str:
    """Return the separator that leaves the most characters in numbers, in rows of one width.

    So "1,5;2,5" is cut at the semicolon. "1,5" is cut at the comma, as nothing else cuts it.
    """
    if given:
        return given
    start = "\n".join(text.split("\n", _SAMPLE_ROWS)[:_SAMPLE_ROWS])

    def even_fields(separator: str) -> list[str]:
        rows = list(_records(start, separator, "", strict=False))
        width = usual_width(rows)[0]
        return [
            field
            for row in rows[1:] or rows
            if len(row.fields) == width > 1
            for field in row.fields
        ]

    def merit(separator: str) -> int:
        return sum(len(field) + 1 for field in even_fields(separator) if _is_number(field))

    # Spaces also stand between the words and numbers of a text field, so they are the last resort.
    best = max(SEPARATORS.values(), key=merit)
    if merit(_SPACES) > merit(best) and (
        not merit(best) or all(map(_is_number, even_fields(_SPACES)))
    ):
        return _SPACES
    return best if merit(best) else "\t"


def header_and_rows(
    text: str, name: str, options: ReadOptions
) -> tuple[Record | None, list[Record]]:
    separator = _separator(text, options.separator)
    sample = list(itertools.islice(_records(text, separator, "", strict=False), _SAMPLE_ROWS))
    header, first_line = _layout(sample, separator, name, options)
    rows = list(_records(without_title(text, first_line), separator, name))
    if header is not None:
        # Files that were concatenated repeat the header.
        rows = [
            row for row in rows[1:] if row.fields != rows[0].fields or _is_number(row.fields[-1])
        ]
    if not rows:
        raise ValueError(f"{name} has a header, but no rows")
    return header, rows


def _layout(
    sample: list[Record], separator: str, name: str, options: ReadOptions
) -> tuple[Record | None, int]:
    """Return the header, and the line on which it, or else the first row, follows any title.

    The header is the fullest line above the first row of numbers. Every line below it is a row.
    """
    width, spelling = usual_width(sample)[0], options.spelling
    body = [row.fields for row in sample if len(row.fields) == width]
    numeric = [i for i in range(width) if holds_numbers([row[i] for row in body[1:] or body])]

    def has_numbers(fields: list[str]) -> bool:
        found = sum(_is_meant_as_number(fields[i]) for i in numeric if i < len(fields))
        return found > 0 and len(fields) == width and sum(map(bool, fields)) >= min(len(numeric), 2)

    start = next((index for index, row in enumerate(sample) if has_numbers(row.fields)), None)
    if start is None:
        raise ValueError(f"{name} has no rows of numbers: check {spelling.option('separator')}")
    candidates = [
        _as_header(row, sample[start:], separator) for row in sample[: start + bool(options.header)]
    ]
    header = max(filter(None, candidates), key=_named_count, default=None)
    if header is not None:
        return None if options.header is False else header, header.line
    first = sample[start]
    if options.header is None and _is_counting(first.fields, sample[start + 1 :]):
        advice = spelling.setting("header", False)
        warn(f"{name}, line {first.line} is read as numbered columns: if it is not, give {advice}")
        return first, first.line
    is_under_one_name = (
        start and len(sample[start - 1].fields) == 1 and (separator, width) == (",", 2)
    )
    if is_under_one_name and not options.separator and all("." not in a + b for a, b in body):
        raise ValueError(
            f"{name} has 2 columns, or 1 with decimal commas: give {spelling.option('separator')}"
        )
    # Only a line that is clearly no row is skipped, so that a first row with gaps is reported.
    for row in sample[:start]:
        is_lone_text = trimmed_width(row) == 1 and 0 in numeric and len(row.fields) == width
        if _is_number(row.fields[0]) or (len(row.fields) == width and not is_lone_text):
            return None, row.line
    return None, first.line


def _named_count(row: Record) -> int:
    return sum(field.casefold() not in _MISSING for field in row.fields)


def _as_header(row: Record, below: list[Record], separator: str) -> Record | None:
    """Return the line with a name for each column, or None if it cannot name these rows'."""
    width, fields = trimmed_width(below[0]), row.fields
    if separator == _SPACES and fields[0] == "#":
        fields = fields[1:]
    if len(fields) == width - 1 > 1:
        # R and pandas write no name above the rows' own, which are text or count upwards.
        firsts = [other.fields[0] for other in below]
        numbers = [int(first[:18]) for first in firsts if first.isdecimal()]
        if not holds_numbers(firsts) or (numbers and numbers == sorted(set(numbers))):
            fields = ["", *fields]
    fits = len(fields) == width if separator == _SPACES else len(fields) >= width
    named = Record(row.line, fields)
    has_names = _named_count(named) >= min(width - (fields[:1] == [""]), 2) and _named_count(named)
    return named if fits and has_names else None


def _is_counting(fields: list[str], below: list[Record]) -> bool:
    """Whether a line is 0, 1, 2 and so on, as pandas names the columns of an array."""
    named = [field for field in fields if field]
    has_decimals = any("." in field for row in below for field in row.fields)
    is_long = len(named) > 2 or has_decimals
    return is_long and len(named) > 1 and named == [str(number) for number in range(len(named))]
