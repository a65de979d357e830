"""Reads a labelled corpus for a Python caller, with the reader that the text commands use."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Literal

from rnnfast._base import checks
from rnnfast._base.docstrings import filled
from rnnfast._base.types import PathLike
from rnnfast._data.documents import Documents, read_labelled
from rnnfast._data.options import TABLE_FORMATS
from rnnfast._data.read_corpus_arguments import (
    ENCODING_DOC,
    HEADER_AND_SEPARATOR_DOC,
    checked_options,
    checked_paths,
)


@filled(header_and_separator=HEADER_AND_SEPARATOR_DOC, encoding=ENCODING_DOC)
def read_corpus(
    path: PathLike | Iterable[PathLike],
    *,
    text_column: str | int | Sequence[str | int] | None = None,
    label_column: str | int | None = None,
    header: bool | None = None,
    separator: str | None = None,
    format: Literal["table", "jsonl"] | None = None,
    encoding: str = "utf-8",
    encoding_errors: Literal["strict", "replace", "ignore"] = "strict",
) -> Documents:
    """Read labelled documents from a folder or a table, as `rnnfast text train` does.

    In a folder, each subfolder is a class, and each file in that, at any depth, is a document. In a
    CSV, TSV or JSON file, each row is one. Hidden, empty, PDF, Office, image and archive
    files, and rows with no text, are skipped with a warning that counts them.

    Parameters
    ----------
    path : str, os.PathLike or list of them
        The folder or the file. For a folder, only `encoding` and `encoding_errors` apply. Several
        make one corpus.
    text_column, label_column : str or int, optional
        A column's name, in any letter case, or its position from 0. The defaults are "text" and
        "label". JSON has keys, but no positions. A list of text columns is joined with spaces.
    $header_and_separator
    format : {"table", "jsonl"}, optional
        Whether the file is CSV or TSV, or JSON: an object on each line, or an array of objects. By
        default it is JSON if its name ends in .jsonl, .ndjson or .json.
    $encoding

    Returns
    -------
    Documents
        The `texts`, `labels` and `sources`, in the order of the rows or of the files' names.

    Raises
    ------
    ValueError
        If the data holds no documents, cannot be decoded, or has a malformed or unlabelled row.
        The message names the file and the line.
    OSError
        If a file is missing or cannot be opened.

    Notes
    -----
    A byte-order mark, CRLF, blank rows, spaces around fields, a title above the header and a
    repeated header give the same result as the clean table. CSV is quoted as RFC 4180 says. A file
    of tabs or pipes may be too, but there a stray quote is only a character, and does not join
    lines that each look like a whole row. JSON is also recognised in a file with an unknown suffix.

    If the columns are given by position and no other row has the first row's label, that row may be
    a header, so `header` must be given. A table of 20 or more rows with over 90% as many different
    labels is an error, as its columns are probably swapped. Text in a column whose name is blank is
    not read, and gives a warning.

    In a folder, system files such as Thumbs.db, backups that end in "~" and files outside the class
    folders are skipped too.

    Examples
    --------
    >>> from pathlib import Path
    >>> import rnnfast as rf
    >>> _ = Path("news.tsv").write_text("sport\\tA late goal\\nmoney\\tRates fall\\n")
    >>> news = rf.text.read_corpus("news.tsv", text_column=1, label_column=0)
    >>> news.texts, news.labels
    (['A late goal', 'Rates fall'], ['sport', 'money'])
    >>> model = rf.text.TextClassifier().fit(news.texts, news.labels)
    """
    options = checked_options(
        text_column=text_column,
        label_column=label_column,
        header=header,
        separator=separator,
        encoding=encoding,
        encoding_errors=encoding_errors,
    )
    checks.choice("format", format, (*TABLE_FORMATS, None))
    options = dataclasses.replace(options, format=format)
    return read_labelled(checked_paths("path", path), options)
