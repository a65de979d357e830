"""Finds a table's separator and header, and picks its columns."""

from __future__ import annotations

import argparse
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rnnfast._data.tables import _columns
from rnnfast._data.tables._columns import Columns
from rnnfast._data.tables._delimited import SEPARATORS, Record, records, usual_width
from rnnfast._data.tables._json_lines import first_keys, json_rows
from rnnfast._data.text_files import name_of, read_text

FORMAT_OF_SUFFIX = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), "table"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
}
WORKBOOKS = (".xlsx", ".xls", ".ods")
_SAMPLE_ROWS = 200  # that show the separator, the header and the width


@dataclass
class Table:
    rows: list[Record]  # one field per role
    may_begin_with_header: bool  # neither the flags nor the first row tell


def add_columns(parser: argparse._ActionsContainer, roles: Sequence[str]) -> None:
    for role in roles:
        parser.add_argument(
            f"--{role}-column", metavar="C", help=f"a name, or a number from 1 (default: {role})"
        )
    parser.add_argument(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether a table whose columns are given by number has a header",
    )
    parser.add_argument(
        "--separator", choices=SEPARATORS, help="between fields (default: the one that fits)"
    )


def read_table(
    path: str, args: argparse.Namespace, roles: Sequence[str], kind: str | None = None
) -> Table:
    """`kind` is "table" or "jsonl". By default the file's suffix tells."""
    name, suffix = name_of(path), Path(path).suffix.lower()
    columns = {role: _columns.parse(role, getattr(args, f"{role}_column")) for role in roles}
    text = _text_of(path, args)
    if (kind or FORMAT_OF_SUFFIX.get(suffix)) == "jsonl":
        return Table(list(json_rows(text, columns, name)), may_begin_with_header=False)
    samples = _samples(text, suffix, args)
    header: Record | None
    if any(isinstance(column, str) for column in columns.values()):
        if args.header is False:
            raise ValueError(f"with --no-header, give a number for {_columns.flags(columns)}")
        separator, header = _find_header(samples, columns, name, text)
        doubt = False
    else:
        separator = _find_separator(samples, name)
        header = _header_over_numbers(samples[separator], columns, args.header)
        doubt = header is None and args.header is None
    width = _trimmed_width(header) if header else usual_width(samples[separator])[0]
    title = header.line - 1 if header else 0  # these lines need not keep the table's rules
    rows = records("\n" * title + text.split("\n", title)[-1], separator, name)
    return Table(list(_picked(rows, header, width, columns, name)), doubt)


def names_beside(path: str, args: argparse.Namespace, role: str, names: Sequence[str]) -> list[str]:
    """Those of `names` that the header has, where it is found by the column of `role`."""
    text, suffix = _text_of(path, args), Path(path).suffix.lower()
    column = _columns.parse(role, getattr(args, f"{role}_column"))
    if FORMAT_OF_SUFFIX.get(suffix) == "jsonl":
        headers = [first_keys(text, name_of(path))]
    else:
        headers = [
            row.fields
            for rows in _samples(text, suffix, args).values()
            for row in rows
            if isinstance(column, int) or _columns.matches(column, row.fields)
        ]
    found = ([name for name in names if _columns.matches(name, header)] for header in headers)
    return next(filter(None, found), [])


def _text_of(path: str, args: argparse.Namespace) -> str:
    if Path(path).suffix.lower() in WORKBOOKS:
        raise ValueError(f"{name_of(path)} is a workbook: save the sheet as CSV")
    return read_text(path, args).replace("\n\ufeff", "\n")  # as in files that were joined


def _samples(text: str, suffix: str, args: argparse.Namespace) -> dict[str, list[Record]]:
    usual = "," if suffix == ".csv" else "\t"
    separators = [SEPARATORS[args.separator]] if args.separator else [usual, *SEPARATORS.values()]
    return {separator: _sample(text, separator) for separator in dict.fromkeys(separators)}


def _sample(text: str, separator: str) -> list[Record]:
    """The first records. The wrong separator often seems to break the quoting."""
    return list(itertools.islice(records(text, separator, "", strict=False), _SAMPLE_ROWS))


def _find_header(
    samples: Mapping[str, list[Record]], columns: Columns, name: str, text: str
) -> tuple[str, Record]:
    """The first row that holds every name. What is above it is a title."""
    names = [column for column in columns.values() if isinstance(column, str)]
    found = [
        (separator, row)
        for separator, rows in samples.items()
        for row in rows
        if all(_columns.matches(column, row.fields) for column in names)
    ]
    if found:
        return min(found, key=lambda pair: pair[1].line)
    first = text.lstrip().partition("\n")[0]
    raise ValueError(
        f"{name} has no header with {' and '.join(map(repr, names))} (it begins {first[:60]!r}): "
        f"give {_columns.flags(columns)}, by name or as a number from 1"
    )


def _find_separator(samples: Mapping[str, list[Record]], name: str) -> str:
    """The one that cuts the most rows alike. The first, which the suffix implies, wins a tie."""
    widths = {separator: usual_width(rows) for separator, rows in samples.items()}
    shares = {separator: share * (width > 1) for separator, (width, share) in widths.items()}
    best = [separator for separator, share in shares.items() if share == max(shares.values())]
    if len(best) > 1 and best[0] != next(iter(samples)):
        raise ValueError(f"{name} can be cut at {best[0]!r} or at {best[1]!r}: give --separator")
    return best[0]


def _header_over_numbers(rows: list[Record], columns: Columns, said: bool | None) -> Record | None:
    width = usual_width(rows)[0]
    first = next((row for row in rows if _trimmed_width(row) >= min(width, 2)), None)
    if first is None or said is not None:
        return first if said else None
    chosen = {role: first.fields[int(at) : int(at) + 1] for role, at in columns.items()}
    return first if all(_columns.matches(role, field) for role, field in chosen.items()) else None


def _trimmed_width(row: Record) -> int:
    return max(index for index, field in enumerate(row.fields, 1) if field)


def _picked(
    rows: Iterator[Record], header: Record | None, width: int, columns: Columns, name: str
) -> Iterator[Record]:
    top, names = header or (0, [])
    positions = [_columns.position(c, names, f"{name}, line {top}") or 0 for c in columns.values()]
    if len(set(positions)) < len(positions):
        raise ValueError(f"{_columns.flags(columns)} must be different columns of {name}")
    for line, fields in rows:
        if fields == names:  # files that were joined repeat the header
            continue
        if any(fields[width:]):
            raise ValueError(
                f"{name}, line {line} has {len(fields)} fields, but the table has {width}: "
                "put a field that holds the separator in quotes"
            )
        for role, position in zip(columns, positions, strict=True):
            if position >= len(fields):
                raise ValueError(
                    f"{name}, line {line} ends before the {role}, in column {position + 1}: "
                    f"mend or remove the line, or check --{role}-column and --separator"
                )
        yield Record(line, [fields[position] for position in positions])
