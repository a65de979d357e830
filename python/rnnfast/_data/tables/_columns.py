"""Finds the columns that a user gives by number, or by name in any letter case."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence

from rnnfast._base.warning import warn
from rnnfast._data.options import ReadOptions

Columns = list[tuple[str, str | int]]  # each has a role, and a name or a position from 0


def columns_for(role: str, options: ReadOptions, headers: Sequence[Sequence[str]]) -> Columns:
    """Return the columns that have this role. One of `headers` may be the table's header."""
    given, first = options.columns(role), options.spelling.first_column
    if not given and (trained := options.trained_columns.get(role)):
        names = [column for column in trained if isinstance(column, str)]
        has_trained = names and any(has_all(names, header) for header in headers)
        if has_trained or not any(matches(role, header) for header in headers):
            given = tuple(trained)
        elif any(matches(name, header) for name in names if name != role for header in headers):
            warn(f"the model was trained on the columns {names}, but only {role!r} is read here")
    if any(isinstance(column, int) and column < first for column in given):
        option = options.spelling.columns(role)
        raise ValueError(f"{option} must be at least {first}, as columns count from {first}")
    return [(role, c if isinstance(c, str) else c - first) for c in given or (role,)]


def roles_of(columns: Columns) -> list[str]:
    return list(dict.fromkeys(role for role, _ in columns))


def has_all(wanted: Sequence[str], names: Sequence[str]) -> bool:
    return all(matches(name, names) for name in wanted)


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
