"""Reads JSON Lines, which has one object on each line, as a table."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from rnnfast._data.messages import Spelling
from rnnfast._data.tables._columns import Columns, position
from rnnfast._data.tables._delimited import Record


def json_rows(text: str, columns: Columns, name: str, spelling: Spelling) -> Iterator[Record]:
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line:
            origin = f"{name}, line {number}"
            row = _parse_object(line, origin)
            fields = [_field(row, *column, origin, spelling) for column in columns.items()]
            yield Record(number, fields)


def first_keys(text: str, name: str) -> list[str]:
    """Return the keys of the first object, which serve as a header."""
    rest = text.lstrip()
    number = text.count("\n", 0, len(text) - len(rest)) + 1
    return list(_parse_object(rest.partition("\n")[0].strip(), f"{name}, line {number}"))


def _parse_object(line: str, origin: str) -> dict[str, Any]:
    advice = "JSON Lines has one whole object on each line"
    try:
        row = json.loads(line, strict=False)
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"{origin} is not JSON ({getattr(error, 'msg', error)}): {advice}"
        ) from error
    if not isinstance(row, dict):
        raise ValueError(f"{origin} is not a JSON object: {advice}")
    return row


def _field(
    row: dict[str, Any], role: str, column: str | int, origin: str, spelling: Spelling
) -> str:
    """Return the value of a column as text. It is empty for null and NaN."""
    keys = list(row)
    if isinstance(column, int):
        # An object's keys have no order, so the number that the caller gave can only be a key.
        column = str(column + spelling.first_column)
        if column not in row:
            raise ValueError(
                f"{origin}: {spelling.columns(role)} must be one of the keys {keys[:10]}"
            )
    index = position(column, keys, origin)
    if index is None:
        raise ValueError(
            f"{origin} has no key {column!r}, only {keys[:10]}: check {spelling.columns(role)}"
        )
    value = row[keys[index]]
    if isinstance(value, list | dict):
        raise ValueError(f"{origin}: {column!r} must be one string or number, not several")
    if isinstance(value, float) and value.is_integer():
        value = int(value)  # pandas writes 1.0 in a column of integers that has a gap
    if not isinstance(value, str):
        return "" if value is None or value != value else json.dumps(value)
    # Truncating a text inside an emoji leaves a lone surrogate, which this replaces with U+FFFD.
    return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace").strip()
