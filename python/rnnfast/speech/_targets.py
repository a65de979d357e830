"""Checks and encodes each task's targets: transcripts, clip labels or frame labels."""

from __future__ import annotations

import unicodedata
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rnnfast._base import checks
from rnnfast._base.checks import items_of
from rnnfast._base.types import Array
from rnnfast._tasks.objectives import CLASSIFICATION, Objective, frame_tagging
from rnnfast.speech._cache import UnreadableError
from rnnfast.speech._settings import ARGUMENTS
from rnnfast.training import ctc_loss

# An alignment's length may differ from the audio's by this many frames. Kaldi cuts frames as
# rnnfast does, but other front ends pad the ends.
_MAX_LENGTH_MISMATCH = 2


def normalised_text(text: str) -> str:
    """Compose Unicode (NFC), and leave one space between words and none at the ends."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def checked_targets(task: str, targets: Any, count: int) -> list[Any]:
    """Return the targets of `count` recordings as strings, integers or arrays, by the task."""
    name = ARGUMENTS[task]
    given = items_of(name, targets, "a list with one item for each recording")
    if len(given) != count:
        raise ValueError(f"there are {count} recordings, but {len(given)} {name}")
    if task == "frames":
        arrays = [checks.integers(f"{name}[{index}]", row) for index, row in enumerate(given)]
        if any(array.ndim != 1 for array in arrays):
            raise ValueError(f"{name} must hold a flat array of labels for each recording")
        return arrays
    plain = [item.item() if isinstance(item, np.generic) else item for item in given]
    kind = int if task == "label" and plain and type(plain[0]) is int else str
    for index, item in enumerate(plain):
        if type(item) is not kind:
            raise TypeError(f"{name}[{index}] must be {kind.__name__}, got {item!r:.40}")
    return [normalised_text(text) for text in plain] if task == "text" else plain


def symbols_of(task: str, targets: Sequence[Any], known: Iterable[Any] = ()) -> list[Any]:
    """Return the sorted alphabet, or the sorted distinct labels, with those that are `known`."""
    if task == "frames":
        found = sorted({label for row in targets for label in np.unique(row).tolist()}.union(known))
    else:
        found = sorted({*known, *("".join(targets) if task == "text" else targets)})
    if task == "text" and not found:
        raise ValueError("every transcript is empty")
    if task != "text" and len(found) < 2:
        raise ValueError(f"{ARGUMENTS[task]} must have two classes or more, got {found}")
    return found


def encoded(task: str, targets: Sequence[Any], symbols: Sequence[Any]) -> list[Any]:
    """Return the targets as class ids. For text, 0 is CTC's blank and the alphabet follows."""
    if task == "frames":
        known = np.array(symbols)
        return [np.searchsorted(known, row).astype(np.int32) for row in targets]
    first_id = 1 if task == "text" else 0
    ids = {symbol: index for index, symbol in enumerate(symbols, first_id)}
    if task == "label":
        return [ids[label] for label in targets]
    return [np.array([ids[character] for character in text], np.int32) for text in targets]


class TooLongWarning(UserWarning):
    """Some transcripts are too long for their audio. `first` is the first one's position."""

    def __init__(self, count: int, total: int, first: int) -> None:
        super().__init__(count, total, first)
        self.first = first

    def naming(self, place: str) -> str:
        """Return the message, with `place` as the name of the first such transcript."""
        count, total, _ = self.args
        return (
            f"{count:,} of {total:,} transcripts are too long for their audio, and are left out "
            f"(such as {place}): check them, or lower stack"
        )

    def __str__(self) -> str:
        return self.naming(f"item {self.first}")


def trimmed_to_frames(alignments: Sequence[Array], lengths: Iterable[int]) -> list[Array]:
    """Cut each alignment to its recording's length, or raise if the two differ by too much."""
    pairs = list(zip(alignments, lengths, strict=True))
    faults = [
        (index, f"the alignment has {len(labels)} labels, but the audio has {frames} frames")
        for index, (labels, frames) in enumerate(pairs)
        if abs(len(labels) - frames) > _MAX_LENGTH_MISMATCH
    ]
    if faults:
        raise UnreadableError(faults)
    return [labels[:frames] for labels, frames in pairs]


def alignable_rows(texts: Sequence[Array], steps: Array) -> Array:
    """Return a mask of the transcripts that CTC can align with their steps, and warn of the rest.

    CTC needs a step for each character, and a blank between two equal ones: "hello" needs 6.
    """
    needed = np.array([len(ids) + np.count_nonzero(ids[1:] == ids[:-1]) for ids in texts])
    is_alignable: Array = needed <= steps
    if is_alignable.any() and not is_alignable.all():
        rows = np.flatnonzero(~is_alignable)
        warnings.warn(TooLongWarning(len(rows), len(texts), int(rows[0])), stacklevel=3)
    return is_alignable


def _ctc_objective(targets: Sequence[Array], scores: Array, steps: Array) -> tuple[float, Array]:
    """Return the loss in nats per character. A row that `stretch` made too short adds nothing."""
    return ctc_loss(scores, targets, steps, zero_infinity=True)


def objective_of(task: str, stack: int) -> Objective:
    return {
        "text": Objective(_ctc_objective),
        "label": CLASSIFICATION,
        "frames": frame_tagging(stack),
    }[task]
