"""The options that every reader takes."""

from __future__ import annotations

from dataclasses import dataclass, field

from rnnfast._data.messages import Spelling

ENCODING_ERRORS = ("strict", "replace", "ignore")
TABLE_FORMATS = ("table", "jsonl")
SEPARATORS = {"comma": ",", "tab": "\t", "semicolon": ";", "pipe": "|"}
SCP_FILES = ("wav", "feats")


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a user's files. A reader ignores the options that do not apply to its input.

    None leaves a choice to the reader. A column is a name, or a number that counts from
    `spelling.first_column`.
    """

    encoding: str = "utf-8"
    encoding_errors: str = "strict"
    words_encoding: str = "utf-8"  # of word lists, which rarely come with the corpus
    format: str | None = None  # one of TABLE_FORMATS or, without labels, "lines" or "document"
    header: bool | None = None
    separator: str | None = None  # one character
    path_column: str | int | None = None
    text_column: str | int | None = None
    label_column: str | int | None = None
    alignments: tuple[str, ...] = ()  # files that replace a Kaldi directory's ali.*
    scp: str | None = None  # one of SCP_FILES
    spelling: Spelling = field(default_factory=Spelling)

    def column(self, role: str) -> str | int | None:
        """Return the column that the caller gave for "path", "text" or "label"."""
        return {"path": self.path_column, "text": self.text_column, "label": self.label_column}[
            role
        ]
