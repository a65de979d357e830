"""Reads the columns of numbers in a user's table."""

from __future__ import annotations

import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rnnfast._base.types import Array
from rnnfast._base.warning import warn
from rnnfast._data.options import SEPARATORS, ReadOptions
from rnnfast._data.tables._columns import position
from rnnfast._data.tables._delimited import Record, records, usual_width
from rnnfast._data.tables._table import text_of, trimmed_width
from rnnfast._data.text_files import name_of

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
# An amount with a currency, a percentage or grouped digits is meant as a number, but is not read.
_AMOUNT = re.compile(r"[-+($€£¥ ]*\d[\d.,' ]*[%€) ]*")
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "inf", "-inf")
_ROW_NAMES = ("", "id", "index", "unnamed: 0")
_SPACES = " "  # as a separator, any run of white space
_SAMPLE_ROWS = 200


class Numbers(NamedTuple):
    values: Array  # (rows, columns), in float64
    names: list[str]  # of the columns
    ids: list[str] | None  # the fields of `options.id_column`


def read_numbers(path: str, options: ReadOptions, columns: Sequence[str | int] = ()) -> Numbers:
    """Read these columns, or else all that hold numbers and do not name the rows."""
    name, text = name_of(path), text_of(path, options)
    header, rows = _header_and_rows(text, name, options)
    width = max(trimmed_width(row) for row in [*rows[:1], header or rows[0]])
    width = max(width, usual_width(rows)[0]) if header is None else width
    names = (header.fields if header else []) + [""] * width
    for line, fields in rows:
        if any(fields[width:]):
            raise ValueError(
                f"{name}, line {line} has {len(fields)} fields, but the table has {width}: "
                "put a field that holds the separator in quotes"
            )
        fields += [""] * (width - len(fields))
    first = options.spelling.first_column
    titles = [names[index] or f"column {index + first}" for index in range(width)]

    def index_of(column: str | int) -> int:
        index = position(column, names, name) if isinstance(column, str) else column - first
        if index is None or not 0 <= index < width:
            raise ValueError(f"{name} has no column {column!r}, only {', '.join(titles[:20])}")
        return index

    id_index = None if options.id_column is None else index_of(options.id_column)
    chosen = list(dict.fromkeys(map(index_of, columns)))
    if not chosen:
        filled = [i for i in range(width) if i != id_index and any(row.fields[i] for row in rows)]
        chosen = [
            index
            for index in filled
            if _holds_numbers([row.fields[index] for row in rows])
            and not (header and names[index].casefold() in _ROW_NAMES)
        ]
        if not chosen:
            raise ValueError(
                f"{name} has no column of numbers: check {options.spelling.option('separator')}"
            )
        if left_out := [titles[index] for index in filled if index not in chosen]:
            warn(f"{name}: these columns hold text or ids, and are left out: {', '.join(left_out)}")
    values = np.column_stack([_parsed(rows, i, titles[i], name, options) for i in chosen])
    if len(rows) > 4 and values[-1].any() and np.allclose(values[-1], values[:-1].sum(0), 1e-6, 0):
        warn(f"{name}, line {rows[-1].line} is the sum of the other rows, and is left out")
        rows, values = rows[:-1], values[:-1]
    ids = None if id_index is None else [row.fields[id_index] for row in rows]
    return Numbers(values, [titles[i] for i in chosen], ids)


def _plain(field: str) -> str:
    return field if field.isascii() else unicodedata.normalize("NFKC", field).replace("−", "-")


def _is_number(field: str) -> bool:
    return _NUMBER.fullmatch(_plain(field)) is not None


def _holds_numbers(fields: list[str]) -> bool:
    present = [_plain(field) for field in fields if field.casefold() not in _MISSING]
    present = present[:: len(present) // _SAMPLE_ROWS + 1]
    return 2 * sum(bool(_NUMBER.fullmatch(f) or _AMOUNT.fullmatch(f)) for f in present) > len(
        present
    )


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

    def merit(separator: str) -> int:
        rows = list(_records(start, separator, "", strict=False))
        width = usual_width(rows)[0]
        even = (row.fields for row in rows if len(row.fields) == width > 1)
        return sum(len(field) + 1 for fields in even for field in fields if _is_number(field))

    # Spaces also stand between the words and numbers of a text field, so they are the last resort.
    best = max(SEPARATORS.values(), key=merit)
    if 2 * merit(best) < merit(_SPACES):
        return _SPACES
    return best if merit(best) else "\t"


def _header_and_rows(
    text: str, name: str, options: ReadOptions
) -> tuple[Record | None, list[Record]]:
    """Skip any title. The first wide row is a header if it has no number where the others do."""
    separator = _separator(text, options.separator)
    sample = list(itertools.islice(_records(text, separator, "", strict=False), _SAMPLE_ROWS))
    width = usual_width(sample)[0]
    body = [row.fields for row in sample if len(row.fields) == width]
    numeric = [i for i in range(width) if _holds_numbers([row[i] for row in body[1:] or body])]

    def is_data(row: Record) -> bool:
        is_wide = trimmed_width(row) >= min(len(numeric), 2)
        is_title = (
            separator == _SPACES and len(row.fields) != width and not _is_number(row.fields[0])
        )
        fields = (row.fields[i] for i in numeric if i < len(row.fields))
        return is_wide and not is_title and any(map(_is_number, fields))

    start = next((index for index, row in enumerate(sample) if is_data(row)), None)
    if start is None:
        raise ValueError(
            f"{name} has no rows of numbers: check {options.spelling.option('separator')}"
        )
    # A first row with gaps must be reported, not taken for a title.
    while start and all(
        _is_number(f) or f.casefold() in _MISSING for f in sample[start - 1].fields
    ):
        start -= 1
    above = sample[start - 1] if start else None
    is_under_one_name = above and len(above.fields) == 1 and (separator, width) == (",", 2)
    if is_under_one_name and not options.separator and all("." not in a + b for a, b in body):
        option = options.spelling.option("separator")
        raise ValueError(f"{name} has two columns, or one with decimal commas: give {option}")
    header = above if above and trimmed_width(above) >= min(width, 2) else None
    if header and separator == _SPACES and len(header.fields) != width:
        header = None
    # pandas names the columns 0, 1, 2 and so on.
    named = [field for field in sample[start].fields if field]
    is_counting = width > 2 and named == [str(number) for number in range(len(named))]
    if header is None and (is_counting if options.header is None else options.header):
        header, start = sample[start], start + 1
    elif header and options.header is False:
        header, start = None, start - 1
    first_line = sample[start].line if start < len(sample) else text.count("\n") + 1
    rest = "\n" * (first_line - 1) + text.split("\n", first_line - 1)[-1]
    rows = [
        row for row in _records(rest, separator, name) if not header or row.fields != header.fields
    ]
    if not rows:
        raise ValueError(f"{name} has a header, but no rows")
    return header, rows


def _parsed(rows: list[Record], index: int, title: str, name: str, options: ReadOptions) -> Array:
    fields = [_plain(row.fields[index]) for row in rows]

    def refuse(row: int, fault: str) -> ValueError:
        found = rows[row].fields[index][:40]
        return ValueError(f"{name}, line {rows[row].line} has {found!r} in {title}, {fault}")

    wrong = next((row for row, field in enumerate(fields) if not _NUMBER.fullmatch(field)), None)
    if wrong is not None:
        advice = f"mend the row, or choose other {options.spelling.option('columns')}"
        if wrong == 0 and options.header is None:
            advice += f", or give {options.spelling.setting('header', True)} if it names them"
        raise refuse(wrong, f"which is not a plain number: {advice}")
    if commas := [row for row, field in enumerate(fields) if "," in field]:
        if any("." in f for f in fields) or all(_THOUSANDS.fullmatch(fields[r]) for r in commas):
            raise refuse(commas[0], "whose comma may mark thousands or decimals: use plain numbers")
        fields = [field.replace(",", ".") for field in fields]
    values = np.array(fields, float)
    if not np.isfinite(values).all():
        raise refuse(int(np.isinf(values).argmax()), "which is too large")
    return values
