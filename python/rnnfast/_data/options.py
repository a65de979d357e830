"""The options that every reader takes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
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
    `spelling.first_column`. Several text columns are joined.
    """

    encoding: str = "utf-8"
    encoding_errors: str = "strict"
    words_encoding: str = "utf-8"  # of word lists, which rarely come with the corpus
    format: str | None = None  # one of TABLE_FORMATS or, without labels, "lines" or "document"
    header: bool | None = None
    separator: str | None = None  # one character
    path_column: str | int | None = None
    text_column: Sequence[str | int] | None = None
    label_column: str | int | None = None
    id_column: str | int | None = None
    alignments: tuple[str, ...] = ()  # files that replace a Kaldi directory's ali.*
    scp: str | None = None  # one of SCP_FILES
    # By role, these are the columns that a model was trained on. They come before the defaults.
    trained_columns: Mapping[str, Sequence[str | int]] = field(default_factory=dict)
    spelling: Spelling = field(default_factory=Spelling)

    def columns(self, role: str) -> tuple[str | int, ...]:
        """Return the columns that the caller gave for "path", "text", "label" or "id", if any."""
        if role == "text":
            return tuple(self.text_column or ())
        given: str | int | None = getattr(self, f"{role}_column")
        return () if given is None else (given,)

    def given_columns(self) -> dict[str, tuple[str | int, ...]]:
        return {role: given for role in ("path", "text", "label") if (given := self.columns(role))}
