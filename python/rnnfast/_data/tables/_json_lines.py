"""Reads JSON Lines: one object a line."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from rnnfast._data.tables._columns import Columns, position
from rnnfast._data.tables._delimited import Record


def json_rows(text: str, columns: Columns, name: str) -> Iterator[Record]:
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line:
            place = f"{name}, line {number}"
            row = _object(line, place)
            yield Record(number, [_field(row, *column, place) for column in columns.items()])


def first_keys(text: str, name: str) -> list[str]:
    rest = text.lstrip()
    number = text.count("\n", 0, len(text) - len(rest)) + 1
    return list(_object(rest.partition("\n")[0].strip(), f"{name}, line {number}"))


def _object(line: str, place: str) -> dict[str, Any]:
    cure = "JSON Lines has one whole object on each line"
    try:
        row = json.loads(line, strict=False)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{place} is not JSON ({getattr(error, 'msg', error)}): {cure}") from error
    if not isinstance(row, dict):
        raise ValueError(f"{place} is not a JSON object: {cure}")
    return row


def _field(row: dict[str, Any], role: str, column: str | int, place: str) -> str:
    keys = list(row)
    if isinstance(column, int):  # an object's keys have no order to count in
        if str(column + 1) not in row:
            raise ValueError(f"{place}: --{role}-column must be one of the keys {keys[:10]}")
        column = str(column + 1)
    index = position(column, keys, place)
    if index is None:
        raise ValueError(f"{place} has no key {column!r}, only {keys[:10]}: check --{role}-column")
    value = row[keys[index]]
    if isinstance(value, list | dict):
        raise ValueError(f"{place}: {column!r} must be one string or number, not several")
    if isinstance(value, float) and value.is_integer():
        value = int(value)  # pandas writes 1.0 in a column of integers that has a gap
    if not isinstance(value, str):
        return "" if value is None or value != value else json.dumps(value)
    # An emoji that was cut in two leaves an escape that is no character.
    return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace").strip()
