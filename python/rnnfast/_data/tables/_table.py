"""Detects a table's separator and header, and selects its columns."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rnnfast._data.messages import Spelling
from rnnfast._data.options import SEPARATORS, ReadOptions
from rnnfast._data.tables._columns import Columns, column_for, matches, position
from rnnfast._data.tables._delimited import Record, records, usual_width
from rnnfast._data.tables._json_lines import first_keys, json_rows
from rnnfast._data.text_files import name_of, read_text

FORMAT_OF_SUFFIX = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), "table"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
}
WORKBOOKS = (".xlsx", ".xls", ".ods")
_SAMPLE_ROWS = 200  # from which the separator, the header and the width are detected

_Samples = Mapping[str, list[Record]]  # the first records, as each candidate separator splits them


@dataclass
class Table:
    rows: list[Record]  # each has one field for each role
    may_begin_with_header: bool  # true if neither the options nor the first row decide it


def read_table(path: str, options: ReadOptions, roles: Sequence[str]) -> Table:
    """Read the columns that have these roles. Without `options.format`, the suffix gives it."""
    name, suffix, spelling = name_of(path), Path(path).suffix.lower(), options.spelling
    columns = {role: column_for(role, options) for role in roles}
    text = _text_of(path, options)
    if (options.format or FORMAT_OF_SUFFIX.get(suffix)) == "jsonl":
        return Table(list(json_rows(text, columns, name, spelling)), may_begin_with_header=False)
    samples = _samples(text, suffix, options.separator)
    header: Record | None
    if any(isinstance(column, str) for column in columns.values()):
        if options.header is False:
            raise ValueError(
                f"with {spelling.setting('header', False)}, "
                f"give a number for {spelling.columns(*columns)}"
            )
        separator, header = _header_with_names(samples, columns, name, text, spelling)
    else:
        separator = _detect_separator(samples, name, spelling)
        header = _header_for_positions(samples[separator], columns, options.header)
    width = _trimmed_width(header) if header else usual_width(samples[separator])[0]
    # A title above the header need not parse. Its lines are blanked, which keeps the numbering.
    title_lines = header.line - 1 if header else 0
    rows = records("\n" * title_lines + text.split("\n", title_lines)[-1], separator, name)
    return Table(
        list(_selected(rows, header, width, columns, name, spelling)),
        may_begin_with_header=header is None and options.header is None,
    )


def names_in_header(path: str, options: ReadOptions, role: str, names: Sequence[str]) -> list[str]:
    """Return those of `names` that are in the header, which is found by the column of `role`."""
    text, suffix = _text_of(path, options), Path(path).suffix.lower()
    column = column_for(role, options)
    if FORMAT_OF_SUFFIX.get(suffix) == "jsonl":
        headers = [first_keys(text, name_of(path))]
    else:
        headers = [
            row.fields
            for rows in _samples(text, suffix, options.separator).values()
            for row in rows
            if isinstance(column, int) or matches(column, row.fields)
        ]
    found = ([name for name in names if matches(name, header)] for header in headers)
    return next(filter(None, found), [])


def _text_of(path: str, options: ReadOptions) -> str:
    if Path(path).suffix.lower() in WORKBOOKS:
        raise ValueError(f"{name_of(path)} is a workbook: save the sheet as CSV")
    # Files that were concatenated have byte-order marks in the middle.
    return read_text(path, options).replace("\n\ufeff", "\n")


def _samples(text: str, suffix: str, given: str | None) -> _Samples:
    """Try the separator that was given, or else each one, starting with the suffix's."""
    usual = "," if suffix == ".csv" else "\t"
    separators = [given] if given else [usual, *SEPARATORS.values()]
    # The parsing is lenient, because a wrong separator often makes the quoting look broken.
    return {
        separator: list(itertools.islice(records(text, separator, "", strict=False), _SAMPLE_ROWS))
        for separator in dict.fromkeys(separators)
    }


def _header_with_names(
    samples: _Samples, columns: Columns, name: str, text: str, spelling: Spelling
) -> tuple[str, Record]:
    """Return the separator and the first row that holds every named column."""
    names = [column for column in columns.values() if isinstance(column, str)]
    found = [
        (separator, row)
        for separator, rows in samples.items()
        for row in rows
        if all(matches(column, row.fields) for column in names)
    ]
    if found:
        return min(found, key=lambda pair: pair[1].line)
    first = text.lstrip().partition("\n")[0]
    raise ValueError(
        f"{name} has no header with {' and '.join(map(repr, names))} (it begins {first[:60]!r}): "
        f"give {spelling.columns(*columns)}, {spelling.ways_to_give_a_column()}"
    )


def _detect_separator(samples: _Samples, name: str, spelling: Spelling) -> str:
    """Return the separator that gives the largest share of rows the same width, of two or more.

    The separator that the suffix implies wins a tie, and any other tie is an error. So "a;1,5" is
    split at the comma in a .csv file, and is refused in a .txt file, which implies a tab.
    """
    widths = {separator: usual_width(rows) for separator, rows in samples.items()}
    shares = {separator: share if width > 1 else 0 for separator, (width, share) in widths.items()}
    best = [separator for separator, share in shares.items() if share == max(shares.values())]
    if len(best) > 1 and best[0] != next(iter(samples)):
        raise ValueError(
            f"{name} can be cut at {best[0]!r} or at {best[1]!r}: "
            f"give {spelling.option('separator')}"
        )
    return best[0]


def _header_for_positions(
    rows: list[Record], columns: Columns, has_header: bool | None
) -> Record | None:
    """Return the header, if there is one, of a table whose columns are all given by position.

    The candidate is the first row that is wider than a title of one field. If `has_header` is None,
    it counts as a header only if it holds each role's name at that role's position.
    """
    width = usual_width(rows)[0]
    first = next((row for row in rows if _trimmed_width(row) >= min(width, 2)), None)
    if first is None or has_header is not None:
        return first if has_header else None
    chosen = {role: first.fields[int(at) : int(at) + 1] for role, at in columns.items()}
    return first if all(matches(role, field) for role, field in chosen.items()) else None


def _trimmed_width(row: Record) -> int:
    """Count the fields, without the empty ones at the end."""
    return max(index for index, field in enumerate(row.fields, 1) if field)


def _selected(
    rows: Iterator[Record],
    header: Record | None,
    width: int,
    columns: Columns,
    name: str,
    spelling: Spelling,
) -> Iterator[Record]:
    """Yield the chosen fields of each row but the header, and check the row's width."""
    header_line, names = header or (0, [])
    positions = [position(c, names, f"{name}, line {header_line}") or 0 for c in columns.values()]
    if len(set(positions)) < len(positions):
        raise ValueError(f"{spelling.columns(*columns)} must be different columns of {name}")
    for line, fields in rows:
        if fields == names:  # files that were concatenated repeat the header
            continue
        if any(fields[width:]):
            raise ValueError(
                f"{name}, line {line} has {len(fields)} fields, but the table has {width}: "
                "put a field that holds the separator in quotes"
            )
        for role, index in zip(columns, positions, strict=True):
            if index >= len(fields):
                raise ValueError(
                    f"{name}, line {line} ends before the {role}, in column "
                    f"{index + spelling.first_column}: mend or remove the line, or check "
                    f"{spelling.columns(role)} and {spelling.option('separator')}"
                )
        yield Record(line, [fields[index] for index in positions])
