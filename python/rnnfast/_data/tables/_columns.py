"""Columns as users give them: by number, or by name in any letter case."""

from __future__ import annotations

import unicodedata
from collections.abc import Mapping, Sequence

Columns = Mapping[str, str | int]  # by role: a name, or a position from 0


def parse(role: str, given: str | None) -> str | int:
    if given is None or not given.isdecimal():
        return role if given is None else given
    if int(given) < 1:
        raise ValueError(f"--{role}-column must be at least 1, as columns count from 1")
    return int(given) - 1


def flags(columns: Columns) -> str:
    return " and ".join(f"--{role}-column" for role in columns)


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def matches(name: str, names: Sequence[str]) -> list[int]:
    exact = [index for index, other in enumerate(names) if other == name]
    return exact or [index for index, other in enumerate(names) if _plain(other) == _plain(name)]


def position(column: str | int, names: Sequence[str], place: str) -> int | None:
    if isinstance(column, int):
        return column
    found = matches(column, names)
    if len(found) > 1:
        raise ValueError(f"{place}: {len(found)} columns are named {column!r}: rename one")
    return found[0] if found else None
