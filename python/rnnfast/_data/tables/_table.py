"""Detects a table's separator and header, and selects its columns."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rnnfast._base.warning import warn
from rnnfast._data.messages import Spelling
from rnnfast._data.options import SEPARATORS, ReadOptions
from rnnfast._data.tables._columns import Columns, columns_for, has_all, matches, position, roles_of
from rnnfast._data.tables._delimited import (
    Record,
    records,
    too_many_fields,
    usual_width,
    without_title,
)
from rnnfast._data.tables._json_records import first_keys, json_rows
from rnnfast._data.text_files import name_of, read_text

FORMAT_OF_SUFFIX = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), "table"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
}
WORKBOOKS = (".xlsx", ".xls", ".ods")
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')
_SAMPLE_ROWS = 200  # from which the separator, the header and the width are detected

_Samples = Mapping[str, list[Record]]  # the first records, as each candidate separator splits them


@dataclass
class Table:
    rows: list[Record]  # each has one field for each role, and then for each optional column
    may_begin_with_header: bool  # true if neither the options nor the first row decide it


def read_table(
    path: str, options: ReadOptions, roles: Sequence[str], optional: Sequence[str] = ()
) -> Table:
    """Read the columns that have these roles. Without `options.format`, the suffix gives it.

    The fields of an `optional` column are empty if the table has none of that name.
    """
    name, suffix, spelling = name_of(path), Path(path).suffix.lower(), options.spelling
    text = text_of(path, options)
    is_json = _is_json(text, suffix, options)
    samples = {} if is_json else _samples(text, suffix, options.separator)
    headers = [first_keys(text, name)] if is_json else _possible_headers(samples)
    columns = [column for role in roles for column in columns_for(role, options, headers)]
    if is_json:
        rows = json_rows(text, columns, optional, name, spelling)
        return Table(_joined(rows, columns), may_begin_with_header=False)
    header: Record | None
    if any(isinstance(column, str) for _, column in columns):
        if options.header is False:
            raise ValueError(
                f"with {spelling.setting('header', False)}, "
                f"give a number for {spelling.columns(*roles_of(columns))}"
            )
        separator, header = _header_with_names(samples, columns, name, text, spelling)
    else:
        separator = _detect_separator(samples, name, spelling)
        header = _header_for_positions(samples[separator], columns, options.header)
    width = trimmed_width(header) if header else usual_width(samples[separator])[0]
    rows = records(without_title(text, header.line if header else 1), separator, name)
    return Table(
        _joined(_selected(rows, header, width, columns, optional, name, spelling), columns),
        may_begin_with_header=header is None and options.header is None,
    )


def names_in_header(path: str, options: ReadOptions, role: str, names: Sequence[str]) -> list[str]:
    """Return those of `names` that are in the header, which is found by the column of `role`."""
    text, suffix = text_of(path, options), Path(path).suffix.lower()
    if _is_json(text, suffix, options):
        headers = [first_keys(text, name_of(path))]
    else:
        headers = _possible_headers(_samples(text, suffix, options.separator))
        ((_, column),) = columns_for(role, options, headers)
        headers = [row for row in headers if isinstance(column, int) or matches(column, row)]
    found = ([name for name in names if matches(name, header)] for header in headers)
    return next(filter(None, found), [])


def named_columns(path: str, options: ReadOptions) -> dict[str, tuple[str | int, ...]]:
    """Return the columns that the caller gave, with the header's names in place of positions."""
    given, suffix = options.given_columns(), Path(path).suffix.lower()
    if not (given and options.header and Path(path).is_file()):
        return given
    samples = _samples(text_of(path, options), suffix, options.separator)
    rows = samples[_detect_separator(samples, path, options.spelling)]
    _, names = _header_for_positions(rows, [], has_header=True) or (0, [])
    unique = {
        number: name
        for number, name in enumerate(names, options.spelling.first_column)
        if name and names.count(name) == 1
    }
    return {
        role: tuple(c if isinstance(c, str) else unique.get(c, c) for c in columns)
        for role, columns in given.items()
    }


def _is_json(text: str, suffix: str, options: ReadOptions) -> bool:
    kind = options.format or FORMAT_OF_SUFFIX.get(suffix)
    if kind is not None:
        return kind == "jsonl"
    # A table's first field may itself be JSON.
    return bool(_JSON_START.match(text)) and text.rstrip().endswith(("}", "]"))


def _possible_headers(samples: _Samples) -> list[list[str]]:
    return [row.fields for rows in samples.values() for row in rows]


def _joined(rows: Iterator[Record], columns: Columns) -> list[Record]:
    """Join the fields of the text columns, which alone may be several, with spaces."""
    texts = [index for index, (role, _) in enumerate(columns) if role == "text"]
    joined = list(rows)
    if len(texts) > 1:
        span = slice(texts[0], texts[-1] + 1)
        for _, fields in joined:
            fields[span] = [" ".join(filter(None, fields[span]))]
    return joined


def text_of(path: str, options: ReadOptions) -> str:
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
    names = [column for _, column in columns if isinstance(column, str)]
    found = [
        (separator, row)
        for separator, rows in samples.items()
        for row in rows
        if has_all(names, row.fields)
    ]
    if found:
        return min(found, key=lambda pair: pair[1].line)
    first = text.lstrip().partition("\n")[0]
    raise ValueError(
        f"{name} has no header with {' and '.join(map(repr, names))} (it begins {first[:60]!r}): "
        f"give {spelling.columns(*roles_of(columns))}, {spelling.ways_to_give_a_column()}"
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
    it counts as a header only if it holds each role's name at a position of that role.
    """
    width = usual_width(rows)[0]
    first = next((row for row in rows if trimmed_width(row) >= min(width, 2)), None)
    if first is None or has_header is not None:
        return first if has_header else None
    named = {role for role, at in columns if matches(role, first.fields[int(at) : int(at) + 1])}
    return first if named == set(roles_of(columns)) else None


def trimmed_width(row: Record) -> int:
    """Count the fields, without the empty ones at the end."""
    return max(index for index, field in enumerate(row.fields, 1) if field)


def _selected(
    rows: Iterator[Record],
    header: Record | None,
    width: int,
    columns: Columns,
    optional: Sequence[str],
    name: str,
    spelling: Spelling,
) -> Iterator[Record]:
    """Yield the chosen fields of each row but the header, and check the row's width."""
    header_line, names = header or (0, [])
    origin = f"{name}, line {header_line}"
    positions = [position(column, names, origin) or 0 for _, column in columns]
    if len(set(positions)) < len(positions):
        roles = spelling.columns(*roles_of(columns))
        raise ValueError(f"{roles} must be different columns of {name}")
    extras = [position(column, names, origin) for column in optional]
    unread = [index for index in range(width, len(names)) if index not in positions]
    spilling: list[tuple[int, set[str]]] = []
    labels_at = [
        index for (role, _), index in zip(columns, positions, strict=True) if role == "label"
    ]
    labels: set[str] = set()
    for line, fields in rows:
        if fields == names:  # files that were concatenated repeat the header
            continue
        # A row that is as wide as the header fills its unnamed columns, and has no stray separator.
        if any(fields[width:]) and len(fields) != len(names):
            raise too_many_fields(Record(line, fields), width, name)
        if len(fields) == len(names) and any(fields[index] for index in unread):
            spilling.append((line, {fields[index] for index in unread}))
        else:
            labels.update(fields[index] for index in labels_at if index < len(fields))
        for (role, _), index in zip(columns, positions, strict=True):
            if index >= len(fields):
                raise ValueError(
                    f"{name}, line {line} ends before the {role}, in column "
                    f"{index + spelling.first_column}: mend or remove the line, or check "
                    f"{spelling.columns(role)} and {spelling.option('separator')}"
                )
        rest = ["" if index is None or index >= len(fields) else fields[index] for index in extras]
        yield Record(line, [fields[index] for index in positions] + rest)
    _report_unnamed_columns(spilling, labels, name)


def _report_unnamed_columns(
    spilling: list[tuple[int, set[str]]], labels: set[str], name: str
) -> None:
    """Warn of the lines with fields in unnamed columns, or raise if a label was shifted there."""
    for line, spilt in spilling:
        if shifted := spilt & labels - {""}:
            raise ValueError(
                f"{name}, line {line} has the label {min(shifted)[:40]!r} in a column with no "
                "name: put a field that holds the separator in quotes"
            )
    if spilling:
        warn(
            f"{name}: the columns with no name are ignored, but hold text in {len(spilling):,} of "
            f"the rows, such as line {spilling[0][0]}"
        )
