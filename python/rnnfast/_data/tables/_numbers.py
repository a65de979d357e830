"""Reads the columns of numbers in a user's table."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rnnfast._base.types import Array
from rnnfast._base.warning import warn
from rnnfast._data.options import ReadOptions
from rnnfast._data.tables._columns import position
from rnnfast._data.tables._delimited import Record, too_many_fields, usual_width
from rnnfast._data.tables._number_layout import NUMBER, header_and_rows, holds_numbers, plain
from rnnfast._data.tables._table import text_of, trimmed_width
from rnnfast._data.text_files import name_of

_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_TOTALS = ("total", "totals", "grand total", "sum", "合计", "总计")
_ROW_NAMES = ("", "id", "index", "unnamed: 0")


class Numbers(NamedTuple):
    values: Array  # (rows, columns), in float64
    names: list[str]  # of the columns
    ids: list[str] | None  # the fields of `options.id_column`


def read_numbers(path: str, options: ReadOptions, columns: Sequence[str | int] = ()) -> Numbers:
    """Read these columns, or else all that hold numbers and do not name the rows."""
    name, text = name_of(path), text_of(path, options)
    header, rows = header_and_rows(text, name, options)
    width = max(trimmed_width(row) for row in [*rows[:1], header or rows[0]])
    width = max(width, usual_width(rows)[0]) if header is None else width
    names = (header.fields if header else []) + [""] * width
    for row in rows:
        if any(row.fields[width:]):
            raise too_many_fields(row, width, name)
        row.fields.extend([""] * (width - len(row.fields)))
    first = options.spelling.first_column
    titles = [names[index] or f"column {index + first}" for index in range(width)]

    def index_of(column: str | int) -> int:
        index = position(str(column), names, name)
        if (
            isinstance(column, int) and column - first < width
        ):  # A larger one, like 2020, is a name.
            index = column - first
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
            if holds_numbers([row.fields[index] for row in rows])
            and not (header and names[index].casefold() in _ROW_NAMES)
        ]
        if not chosen:
            raise ValueError(
                f"{name} has no column of numbers: check {options.spelling.option('separator')}"
            )
        if left_out := [titles[index] for index in filled if index not in chosen]:
            warn(f"{name}: these columns hold text or ids, and are left out: {', '.join(left_out)}")
    has_commas = any("," in row.fields[index] for index in chosen for row in rows)
    parsed = (_parsed(rows, index, titles[index], has_commas, name, options) for index in chosen)
    values = np.column_stack(list(parsed))
    if _ends_in_totals(rows, values):
        warn(f"{name}, line {rows[-1].line} is a row of totals, and is left out")
        rows, values = rows[:-1], values[:-1]
    ids = None if id_index is None else [row.fields[id_index] for row in rows]
    return Numbers(values, [titles[i] for i in chosen], ids)


def _ends_in_totals(rows: list[Record], values: Array) -> bool:
    if len(rows) < 3:
        return False
    with np.errstate(over="ignore"):
        is_sum = np.isclose(values[-1], values[:-1].sum(0), 5e-3, 0)
        stands_out = abs(values[-1]) > 2 * abs(values[:-1]).max(0)
    is_named = any(field.casefold().rstrip(":：") in _TOTALS for field in rows[-1].fields)
    return bool((is_sum & (stands_out | is_named)).any())


def _parsed(
    rows: list[Record], index: int, title: str, has_commas: bool, name: str, options: ReadOptions
) -> Array:
    fields = [plain(row.fields[index]) for row in rows]

    def refuse(row: int, fault: str) -> ValueError:
        found = rows[row].fields[index][:40]
        return ValueError(f"{name}, line {rows[row].line} has {found!r} in {title}, {fault}")

    wrong = next((row for row, field in enumerate(fields) if not NUMBER.fullmatch(field)), None)
    if wrong is not None:
        advice = f"mend the row, or choose other {options.spelling.option('columns')}"
        if wrong == 0 and options.header is None:
            advice += f", or give {options.spelling.setting('header', True)} if it names them"
        raise refuse(wrong, f"which is not a plain number: {advice}")
    commas = [row for row, field in enumerate(fields) if "," in field]
    if commas and all(_THOUSANDS.fullmatch(fields[row]) for row in commas):
        raise refuse(commas[0], "whose comma may mark thousands or decimals: use plain numbers")
    if has_commas:
        if points := [row for row, field in enumerate(fields) if "." in field]:
            raise refuse(points[0], "but other numbers have a comma: use one decimal mark only")
        fields = [field.replace(",", ".") for field in fields]
    values = np.array(fields, float)
    if not np.isfinite(values).all():
        raise refuse(int(np.isinf(values).argmax()), "which is too large")
    return values
