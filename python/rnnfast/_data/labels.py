"""Checks the class labels of a user's data.

`sources` say where each label came from, and `noun` what is labelled, such as "document".
"""

from __future__ import annotations

import reprlib
import unicodedata
import warnings
from collections import Counter
from collections.abc import Sequence

from rnnfast._data.tables import Table
from rnnfast._data.text_files import name_of

_ROWS_THAT_REPEAT_A_LABEL = 20  # a shorter table may have few of each class


def check_column(table: Table, name: str, role: str) -> None:
    """The table's columns are `role` and the label."""
    for line, (item, label) in table.rows:
        if item and not label:
            raise ValueError(f"{name}, line {line} has no label: add one, or remove the line")
    counts = Counter(label for _, (_, label) in table.rows)
    if len(table.rows) >= _ROWS_THAT_REPEAT_A_LABEL and len(counts) > 0.9 * len(table.rows):
        raise ValueError(
            f"{name} has {len(counts):,} different labels in {len(table.rows):,} rows: "
            f"check --label-column and --{role}-column"
        )
    if table.may_begin_with_header and table.rows:
        line, (_, label) = table.rows[0]
        if counts[label] == 1 and len(counts) < len(table.rows):
            raise ValueError(
                f"{name}, line {line} may be a header, as no other row has the label "
                f"{label[:40]!r}: add --header or --no-header"
            )


def warn_of_respellings(labels: Sequence[str], sources: Sequence[str]) -> None:
    spellings: dict[str, str] = {}
    for label in dict.fromkeys(labels):
        first = spellings.setdefault(unicodedata.normalize("NFKC", label).casefold(), label)
        if first != label:
            source = sources[labels.index(label)]
            warnings.warn(f"{source}: {label!r} and {first!r} count as two classes", stacklevel=1)
            return


def require_classes(labels: Sequence[str], sources: Sequence[str], path: str, noun: str) -> None:
    """Checks labels that are to be trained on."""
    sizes = Counter(labels)
    if len(sizes) < 2:
        raise ValueError(f"{name_of(path)} has only the class {labels[0]!r}: training needs two")
    if lone := [label for label, size in sizes.items() if size == 1]:
        # Often a slip of the pen, or a row of totals.
        others = f", as do {len(lone) - 1:,} more" if lone[1:] else ""
        source = sources[labels.index(lone[0])]
        warnings.warn(f"{source}: the class {lone[0]!r} has one {noun}{others}", stacklevel=1)


def check_known_classes(
    labels: Sequence[str], classes: Sequence[str], path: str, noun: str
) -> None:
    """Checks labels that are to be scored."""
    unknown = sorted(set(labels) - set(classes))
    if len(unknown) == len(set(labels)):
        raise ValueError(
            f"{name_of(path)} has none of the model's classes: "
            f"it has {reprlib.repr(unknown)}, and the model {reprlib.repr(list(classes))}"
        )
    if unknown:
        warnings.warn(
            f"{name_of(path)} has classes that the model lacks, whose {noun}s count as errors: "
            f"{reprlib.repr(unknown)}",
            stacklevel=1,
        )
