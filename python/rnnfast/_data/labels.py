"""Checks the class labels of a user's data.

In messages, `sources` give each label's file and line, and `noun` names an item: "document", say.
"""

from __future__ import annotations

import reprlib
import unicodedata
from collections import Counter
from collections.abc import Sequence

from rnnfast._base.warning import warn
from rnnfast._data.messages import Spelling
from rnnfast._data.tables import Table
from rnnfast._data.text_files import names_of

_MIN_ROWS_TO_EXPECT_REPEATS = 20  # in a shorter table, nearly every label may be different


def check_label_column(table: Table, name: str, role: str, spelling: Spelling) -> None:
    """Refuse missing labels, swapped columns and an undetected header.

    The table's first column has `role`, and its second holds the labels.
    """
    for line, (item, label, *_) in table.rows:
        if item and not label:
            raise ValueError(f"{name}, line {line} has no label: add one, or remove the line")
    counts = Counter(label for _, (_, label, *_) in table.rows)
    if len(table.rows) >= _MIN_ROWS_TO_EXPECT_REPEATS and len(counts) > 0.9 * len(table.rows):
        raise ValueError(
            f"{name} has {len(counts):,} different labels in {len(table.rows):,} rows: "
            f"check {spelling.columns('label', role)}"
        )
    if table.may_begin_with_header and table.rows:
        line, (item, label, *_) = table.rows[0]
        names_roles = {item.lower(), label.lower()} == {role, "label"}
        if counts[label] == 1 and (len(counts) < len(table.rows) or names_roles):
            reason = f"no other row has the label {label[:40]!r}"
            raise possible_header(name, line, reason, spelling)


def possible_header(name: str, line: int, reason: str, spelling: Spelling) -> ValueError:
    return ValueError(
        f"{name}, line {line} may be a header, as {reason}: "
        f"add {spelling.setting('header', True)} or {spelling.setting('header', False)}"
    )


def warn_of_respellings(labels: Sequence[str], sources: Sequence[str]) -> None:
    """Warn of the first pair of labels that differ only in letter case or width."""
    seen: dict[str, str] = {}
    for label in dict.fromkeys(labels):
        first = seen.setdefault(unicodedata.normalize("NFKC", label).casefold(), label)
        if first != label:
            source = sources[labels.index(label)]
            warn(f"{source}: {label!r} and {first!r} count as two classes")
            return


def require_classes(
    labels: Sequence[str], sources: Sequence[str], paths: Sequence[str], noun: str
) -> None:
    """Refuse to train on a single class, and warn of classes that have one item."""
    sizes = Counter(labels)
    if len(sizes) < 2:
        raise ValueError(f"{names_of(paths)} has only the class {labels[0]!r}: training needs two")
    if singletons := [label for label, size in sizes.items() if size == 1]:
        # Such a class is often a typing error, or a spreadsheet's row of totals.
        others = f", as do {len(singletons) - 1:,} more" if len(singletons) > 1 else ""
        source = sources[labels.index(singletons[0])]
        warn(f"{source}: the class {singletons[0]!r} has one {noun}{others}")


def check_known_classes(
    labels: Sequence[str], classes: Sequence[str], paths: Sequence[str], noun: str
) -> None:
    """Warn of labels to be scored that the model lacks, and raise if it lacks them all."""
    unknown = sorted(set(labels) - set(classes))
    if len(unknown) == len(set(labels)):
        raise ValueError(
            f"{names_of(paths)} has none of the model's classes: "
            f"it has {reprlib.repr(unknown)}, and the model {reprlib.repr(list(classes))}"
        )
    if unknown:
        warn(
            f"{names_of(paths)} has classes that the model lacks, whose {noun}s count as errors: "
            f"{reprlib.repr(unknown)}"
        )
