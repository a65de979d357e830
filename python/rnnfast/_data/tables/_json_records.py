"""Reads JSON as a table: an object on each line (JSON Lines), or one array of objects."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from rnnfast._data.messages import Spelling
from rnnfast._data.tables._columns import Columns, position
from rnnfast._data.tables._delimited import Record

_ADVICE = "the file must have one whole object on each line, or be one array of objects"
_ARRAY_START = re.compile(r"\s*\[\s*")
_AFTER_ITEM = re.compile(r"\s*(?:,\s*|(\]\s*\Z))")
_DECODER = json.JSONDecoder(strict=False)


def json_rows(
    text: str, columns: Columns, optional: Sequence[str], name: str, spelling: Spelling
) -> Iterator[Record]:
    for number, row in _objects(text, name):
        origin, keys = f"{name}, line {number}", list(row)
        chosen: list[str | None] = [_key(keys, *column, origin, spelling) for column in columns]
        for column in optional:
            index = position(column, keys, origin)
            chosen.append(None if index is None else keys[index])
        yield Record(number, ["" if key is None else _field(row, key, origin) for key in chosen])


def first_keys(text: str, name: str) -> list[str]:
    """Return the keys of the first object, which serve as a header."""
    return next((list(row) for _, row in _objects(text, name)), [])


def _objects(text: str, name: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each object, with the line on which it begins."""
    start = _ARRAY_START.match(text)
    for number, row in _array_items(text, start.end(), name) if start else _lines(text, name):
        if not isinstance(row, dict):
            raise ValueError(f"{name}, line {number} is not a JSON object: {_ADVICE}")
        yield number, row


def _lines(text: str, name: str) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line:
            try:
                yield number, _DECODER.decode(line)
            except (ValueError, RecursionError) as error:
                raise _not_json(name, number, error) from error


def _array_items(text: str, start: int, name: str) -> Iterator[tuple[int, Any]]:
    if text[start : start + 1] == "]" and not text[start + 1 :].strip():
        return
    number = 1 + text.count("\n", 0, start)
    while True:
        try:
            item, end = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise _not_json(name, getattr(error, "lineno", number), error) from error
        yield number, item
        if not (after := _AFTER_ITEM.match(text, end)):
            line = 1 + text.count("\n", 0, end)
            raise _not_json(name, line, "a comma or the array's end must follow an object")
        if after[1]:
            return
        number += text.count("\n", start, after.end())
        start = after.end()


def _not_json(name: str, line: int, error: object) -> ValueError:
    return ValueError(
        f"{name}, line {line} is not JSON ({getattr(error, 'msg', error)}): {_ADVICE}"
    )


def _key(keys: list[str], role: str, column: str | int, origin: str, spelling: Spelling) -> str:
    if isinstance(column, int):
        # An object's keys have no order, so the number that the caller gave can only be a key.
        column = str(column + spelling.first_column)
        if column not in keys:
            raise ValueError(
                f"{origin}: {spelling.columns(role)} must be one of the keys {keys[:10]}"
            )
    index = position(column, keys, origin)
    if index is None:
        raise ValueError(
            f"{origin} has no key {column!r}, only {keys[:10]}: check {spelling.columns(role)}"
        )
    return keys[index]


def _field(row: dict[str, Any], key: str, origin: str) -> str:
    """Return a value as text. It is empty for null and NaN."""
    value = row[key]
    if isinstance(value, list | dict):
        raise ValueError(f"{origin}: {key!r} must be one string or number, not several")
    if isinstance(value, float) and value.is_integer():
        value = int(value)  # pandas writes 1.0 in a column of integers that has a gap
    if not isinstance(value, str):
        return "" if value is None or value != value else json.dumps(value)
    # Truncating a text inside an emoji leaves a lone surrogate, which this replaces with U+FFFD.
    return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace").strip()
