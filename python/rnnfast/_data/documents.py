"""Reads documents, with their labels or without."""

from __future__ import annotations

import argparse
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from rnnfast._data import labels
from rnnfast._data.folders import Skipped, class_folders, counted, files_in, report
from rnnfast._data.tables import FORMAT_OF_SUFFIX, WORKBOOKS, add_columns, read_table
from rnnfast._data.text_files import STDIN, add_encoding, decode, name_of

DATA_HELP = "a folder with a folder for each class, or a CSV, TSV or JSON Lines file"
# With --encoding-errors replace, their bytes would pass for text.
_NOT_TEXT = (*WORKBOOKS, ".doc", ".docx", ".pdf", ".pptx", ".jpg", ".jpeg", ".png", ".zip", ".gz")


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
        labels.check_column(table, name_of(path), "text")
        for line, (text, label) in table.rows:
            if text:
                documents.add(f"{name_of(path)}:{line}", text, label)
            else:
                skipped["with no text"] += 1
    if not documents.texts:
        reasons = f" (skipped {counted(skipped)})" if skipped else ""
        raise ValueError(f"{name_of(path)} holds no documents{reasons}")
    report(skipped, name_of(path))
    labels.warn_of_respellings(documents.labels, documents.sources)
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
        if path.suffix.lower() in _NOT_TEXT:
            skipped["not plain text"] += 1
        elif text := decode(path, args.encoding, args.encoding_errors).strip():
            yield str(path), text
        else:
            skipped["empty"] += 1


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
    if suffix in _NOT_TEXT:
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
