"""Finds the columns that a user gives by number, or by name in any letter case."""

from __future__ import annotations

import unicodedata
from collections.abc import Mapping, Sequence

from rnnfast._data.options import ReadOptions

Columns = Mapping[str, str | int]  # by role: a name, or a position from 0


def column_for(role: str, options: ReadOptions) -> str | int:
    """Return the name of the column that has this role, or its position from 0."""
    given, first = options.column(role), options.spelling.first_column
    if given is None:
        return role
    if isinstance(given, str):
        return given
    if given < first:
        option = options.spelling.columns(role)
        raise ValueError(f"{option} must be at least {first}, as columns count from {first}")
    return given - first


def _normalized(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def matches(name: str, names: Sequence[str]) -> list[int]:
    """Return the positions of `name`. Case and width are ignored only if nothing is equal to it."""
    exact = [index for index, other in enumerate(names) if other == name]
    return exact or [
        index for index, other in enumerate(names) if _normalized(other) == _normalized(name)
    ]


def position(column: str | int, names: Sequence[str], origin: str) -> int | None:
    """Return the column's position among `names`, which come from the file and line `origin`."""
    if isinstance(column, int):
        return column
    found = matches(column, names)
    if len(found) > 1:
        raise ValueError(f"{origin}: {len(found)} columns are named {column!r}: rename one")
    return found[0] if found else None
