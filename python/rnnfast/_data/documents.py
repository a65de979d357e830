"""Reads text documents, with or without labels, from folders and tables."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rnnfast._data.folders import Skipped, class_folders, files_in, report_skipped, warn_of_skipped
from rnnfast._data.labels import check_label_column, warn_of_respellings
from rnnfast._data.options import TABLE_FORMATS, ReadOptions
from rnnfast._data.tables import FORMAT_OF_SUFFIX, WORKBOOKS, read_table
from rnnfast._data.text_files import STDIN, decode, name_of

# These are known by their suffixes, because their bytes would decode with errors="replace".
_NOT_TEXT = (*WORKBOOKS, ".doc", ".docx", ".pdf", ".pptx", ".jpg", ".jpeg", ".png", ".zip", ".gz")


@dataclass(frozen=True, repr=False)
class Documents:
    """Labelled texts, as `read_corpus` returns them. Each list has an item for each document.

    Attributes
    ----------
    texts : list of str
        The documents, without the white space around them.
    labels : list of str
        Their classes: a folder's name, or a table's field. A number in a table stays a string.
    sources : list of str
        Where each came from: the file's path, or "path:line" for a row of a table.

    Examples
    --------
    >>> from pathlib import Path
    >>> import rnnfast as rf
    >>> _ = Path("news.csv").write_text("text,label\\nA late goal,sport\\nRates fall,money\\n")
    >>> documents = rf.text.read_corpus("news.csv")
    >>> documents
    <Documents: 2 texts, 2 classes>
    >>> documents.texts[1], documents.labels[1], documents.sources[1]
    ('Rates fall', 'money', 'news.csv:3')
    """

    texts: list[str]
    labels: list[str]
    sources: list[str]

    def __repr__(self) -> str:
        return f"<Documents: {len(self.texts):,} texts, {len(set(self.labels)):,} classes>"


def _append(documents: Documents, source: str, text: str, label: str = "") -> None:
    documents.texts.append(text)
    # macOS decomposes the accents in folders' names.
    documents.labels.append(unicodedata.normalize("NFC", label))
    documents.sources.append(source)


def read_labelled(paths: Sequence[str], options: ReadOptions) -> Documents:
    """Read folders of class folders, and tables of texts and labels, as one corpus."""
    documents = Documents([], [], [])
    for path in paths:
        before, skipped = len(documents.texts), Skipped()
        if path != STDIN and Path(path).is_dir():
            _add_class_folders(documents, Path(path), options, skipped)
        else:
            _add_labelled_table(documents, path, options, skipped)
        report_skipped(name_of(path), len(documents.texts) - before, "documents", skipped)
    warn_of_respellings(documents.labels, documents.sources)
    return documents


def _add_class_folders(
    documents: Documents, root: Path, options: ReadOptions, skipped: Skipped
) -> None:
    for folder in class_folders(root, skipped):
        before = len(documents.texts)
        for source, text in _texts_in_folder(folder, options, skipped):
            _append(documents, source, text, folder.name)
        if len(documents.texts) == before:
            skipped["folders with no document"] += 1


def _add_labelled_table(
    documents: Documents, path: str, options: ReadOptions, skipped: Skipped
) -> None:
    name, table = name_of(path), read_table(path, options, ("text", "label"))
    check_label_column(table, name, "text", options.spelling)
    for line, (text, label) in table.rows:
        if text:
            _append(documents, f"{name}:{line}", text, label)
        else:
            skipped["with no text"] += 1


def _texts_in_folder(
    folder: Path, options: ReadOptions, skipped: Skipped
) -> Iterator[tuple[str, str]]:
    """Yield the source and the text of each document, at any depth."""
    for path in files_in(folder, skipped):
        if path.suffix.lower() in _NOT_TEXT:
            skipped["not plain text"] += 1
        elif text := decode(path, options).strip():
            yield str(path), text
        else:
            skipped["empty"] += 1


def read_unlabelled(paths: list[str], options: ReadOptions) -> Documents:
    """Read files, folders and tables. Each label is the field of `options.id_column`, or empty.

    An empty row, or an empty file that is named in `paths`, is kept, so that it gets a prediction.
    """
    documents = Documents([], [], [])
    for path in paths:
        if options.id_column is None:
            for source, text in _texts_at(path, options):
                _append(documents, source, text)
            continue
        if options.format not in (None, *TABLE_FORMATS) or Path(path).is_dir():
            option = options.spelling.columns("id")
            raise ValueError(f"{option} needs a table, and {name_of(path)} is not read as one")
        for line, (text, identifier) in read_table(path, options, ("text", "id")).rows:
            _append(documents, f"{name_of(path)}:{line}", text)
            documents.labels[-1] = identifier  # It must match the input's, so it is not normalised.
    return documents


def _texts_at(path: str, options: ReadOptions) -> Iterator[tuple[str, str]]:
    name = name_of(path)
    if path != STDIN and Path(path).is_dir():
        skipped = Skipped()
        yield from _texts_in_folder(Path(path), options, skipped)
        warn_of_skipped(name, skipped)
        return
    suffix = Path(path).suffix.lower()
    if suffix in _NOT_TEXT:
        raise ValueError(
            f"{name} is not plain text: save it as {'CSV' if suffix in WORKBOOKS else 'text'}"
        )
    kind = options.format or FORMAT_OF_SUFFIX.get(suffix)
    if kind in TABLE_FORMATS or (kind is None and options.text_column is not None):
        rows = read_table(path, options, ("text",)).rows
        yield from ((f"{name}:{line}", text) for line, (text,) in rows)
        return
    content = decode(path, options)
    if kind == "lines" or (kind is None and path == STDIN):
        lines = enumerate(map(str.strip, content.split("\n")), 1)
        yield from ((f"{name}:{number}", line) for number, line in lines if line)
    else:
        yield name, content.strip()
