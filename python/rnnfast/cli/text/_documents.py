"""Reads documents, with their labels or without."""

from __future__ import annotations

import argparse
import reprlib
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rnnfast.cli._tables import FORMAT_OF_SUFFIX, WORKBOOKS, Table, add_columns, read_table
from rnnfast.cli._text import STDIN, add_encoding, decode, name_of
from rnnfast.cli.text._folders import NOT_TEXT, Skipped, class_folders, counted, files_in, report

DATA_HELP = "a folder with a folder for each class, or a CSV, TSV or JSON Lines file"
_ROWS_THAT_REPEAT_A_LABEL = 20  # a shorter table may have few of each class


@dataclass
class Documents:
    sources: list[str] = field(default_factory=list)  # a file, or file:line
    texts: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)

    def add(self, source: str, text: str, label: str = "") -> None:
        self.sources.append(source)
        self.texts.append(text)
        self.labels.append(unicodedata.normalize("NFC", label))  # macOS decomposes names

    def subset(self, rows: list[int]) -> Documents:
        columns = (self.sources, self.texts, self.labels)
        return Documents(*([column[row] for row in rows] for column in columns))


def add_input_flags(parser: argparse.ArgumentParser, *, labelled: bool) -> None:
    group = parser.add_argument_group("input")
    group.add_argument(
        "--format",
        choices=("table", "jsonl", *(() if labelled else ("lines", "document"))),
        help="what a file holds (default: by its suffix"
        + (")" if labelled else "; else one document, and stdin one a line)"),
    )
    add_columns(group, ("text", "label") if labelled else ("text",))
    add_encoding(group)


def read_labelled(path: str, args: argparse.Namespace) -> Documents:
    """A folder for each class, or a table."""
    documents, skipped = Documents(), Skipped()
    if path != STDIN and Path(path).is_dir():
        _add_classes(documents, Path(path), args, skipped)
    else:
        table = read_table(path, args, ("text", "label"), args.format)
        _check_labels(table, name_of(path))
        for line, (text, label) in table.rows:
            if text:
                documents.add(f"{name_of(path)}:{line}", text, label)
            else:
                skipped["with no text"] += 1
    if not documents.texts:
        reasons = f" (skipped {counted(skipped)})" if skipped else ""
        raise ValueError(f"{name_of(path)} holds no documents{reasons}")
    report(skipped, name_of(path))
    _warn_of_respelt_labels(documents)
    return documents


def _add_classes(
    documents: Documents, root: Path, args: argparse.Namespace, skipped: Skipped
) -> None:
    for folder in class_folders(root, skipped):
        before = len(documents.texts)
        for source, text in _folder_texts(folder, args, skipped):
            documents.add(source, text, folder.name)
        if len(documents.texts) == before:
            skipped["folders with no document"] += 1


def _folder_texts(
    folder: Path, args: argparse.Namespace, skipped: Skipped
) -> Iterator[tuple[str, str]]:
    for path in files_in(folder, skipped):
        if text := decode(path, args.encoding, args.encoding_errors).strip():
            yield str(path), text
        else:
            skipped["empty"] += 1


def _check_labels(table: Table, name: str) -> None:
    for line, (text, label) in table.rows:
        if text and not label:
            raise ValueError(f"{name}, line {line} has no label: add one, or remove the line")
    counts = Counter(label for _, (_, label) in table.rows)
    if len(table.rows) >= _ROWS_THAT_REPEAT_A_LABEL and len(counts) > 0.9 * len(table.rows):
        raise ValueError(
            f"{name} has {len(counts):,} different labels in {len(table.rows):,} rows: "
            "check --label-column and --text-column"
        )
    if table.may_begin_with_header and table.rows:
        line, (_, label) = table.rows[0]
        if counts[label] == 1 and len(counts) < len(table.rows):
            raise ValueError(
                f"{name}, line {line} may be a header, as no other row has the label "
                f"{label[:40]!r}: add --header or --no-header"
            )


def _warn_of_respelt_labels(documents: Documents) -> None:
    spellings: dict[str, str] = {}
    for label in dict.fromkeys(documents.labels):
        first = spellings.setdefault(unicodedata.normalize("NFKC", label).casefold(), label)
        if first != label:
            source = documents.sources[documents.labels.index(label)]
            warnings.warn(f"{source}: {label!r} and {first!r} count as two classes", stacklevel=1)
            return


def read_unlabelled(paths: list[str], args: argparse.Namespace) -> Documents:
    """An empty row or named file is kept, so that each has its line in the output."""
    documents = Documents()
    for path in paths:
        for source, text in _texts(path, args):
            documents.add(source, text)
    return documents


def _texts(path: str, args: argparse.Namespace) -> Iterator[tuple[str, str]]:
    name = name_of(path)
    if path != STDIN and Path(path).is_dir():
        skipped = Skipped()
        yield from _folder_texts(Path(path), args, skipped)
        report(skipped, name)
        return
    suffix = Path(path).suffix.lower()
    if suffix in NOT_TEXT:
        raise ValueError(
            f"{name} is not plain text: save it as {'CSV' if suffix in WORKBOOKS else 'text'}"
        )
    kind = args.format or FORMAT_OF_SUFFIX.get(suffix)
    if kind is None and args.text_column is not None:
        kind = "table"
    if kind in ("table", "jsonl"):
        rows = read_table(path, args, ("text",), kind).rows
        yield from ((f"{name}:{line}", text) for line, (text,) in rows)
        return
    content = decode(path, args.encoding, args.encoding_errors)
    if kind == "lines" or (kind is None and path == STDIN):
        lines = enumerate(map(str.strip, content.split("\n")), 1)
        yield from ((f"{name}:{number}", line) for number, line in lines if line)
    else:
        yield name, content.strip()


def require_not_among(documents: Documents, output: str | None) -> None:
    """An output may not replace a document that was found in a folder."""
    if output is not None and Path(output).exists():
        for source in map(Path, documents.sources):
            if source.name == Path(output).name and source.exists() and source.samefile(output):
                raise ValueError(f"{output} is both the output and a document: name another file")


def require_classes(documents: Documents, path: str) -> None:
    """Checks documents that are to be trained on."""
    sizes = Counter(documents.labels)
    if len(sizes) < 2:
        raise ValueError(
            f"{name_of(path)} has only the class {documents.labels[0]!r}: training needs two"
        )
    if lone := [label for label, size in sizes.items() if size == 1]:
        # Often a slip of the pen, or a row of totals.
        others = f", as do {len(lone) - 1:,} more" if lone[1:] else ""
        source = documents.sources[documents.labels.index(lone[0])]
        warnings.warn(f"{source}: the class {lone[0]!r} has one document{others}", stacklevel=1)


def check_known_classes(documents: Documents, classes: Sequence[str], path: str) -> None:
    """Checks documents that are to be scored."""
    unknown = sorted(set(documents.labels) - set(classes))
    if len(unknown) == len(set(documents.labels)):
        raise ValueError(
            f"{name_of(path)} has none of the model's classes: "
            f"it has {reprlib.repr(unknown)}, and the model {reprlib.repr(list(classes))}"
        )
    if unknown:
        warnings.warn(
            f"{name_of(path)} has classes that the model lacks, whose documents count as errors: "
            f"{reprlib.repr(unknown)}",
            stacklevel=1,
        )
