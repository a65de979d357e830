"""Turns a training text into a held-out part, token ids and batches.

With MPI each rank holds a part of the text, and these classes answer for the whole text.
"""

from __future__ import annotations

import itertools
from collections import Counter
from typing import NamedTuple

import numpy as np

from rnnfast._base.types import Array
from rnnfast._distributed import ALONE, Ranks, ShardedArray
from rnnfast.lm._vocabulary import Vocabulary, clean, count_tokens, token_boundary

_MAX_PASSAGES = 20
# A held-out passage starts without its context, so short passages would worsen the score.
_MIN_PASSAGE_CHARACTERS = 1000


class ShortTextError(ValueError):
    """There is too little text to train on. A caller that knows the file's name adds it."""


class EncodedText(NamedTuple):
    """The token ids of every rank's text, and how many of its tokens the vocabulary lacks."""

    ids: ShardedArray
    unknown: int


class Text:
    """A cleaned text, of which `own` is this rank's part."""

    def __init__(self, own: str, ranks: Ranks = ALONE) -> None:
        self._own, self._ranks = own, ranks

    @classmethod
    def checked(cls, name: str, given: object, ranks: Ranks) -> Text:
        """Clean the argument `name`, and raise if nothing but white space is left."""
        with ranks.failing_together():
            own = clean(name, given)
        if ranks.all(not own or own.isspace()):
            raise ValueError(f"{name} is empty, or only white space")
        return cls(own, ranks)

    def hold_out(self, share: float, unit: str) -> tuple[Text, Text]:
        """Return the rest of the text, and evenly spaced passages that make up `share` of it.

        Holding out only the end could remove all of the text's last topic from training. So 5% of
        100,000 characters is taken as 5 passages of 1,000, each from the middle of a fifth.
        """
        own = self._own
        offset, total = self._ranks.offset_and_total(len(own))
        passages = min(max(int(total * share) // _MIN_PASSAGE_CHARACTERS, 1), _MAX_PASSAGES)
        edges = [(index + 0.5 + side * share / 2) for index in range(passages) for side in (-1, 1)]
        positions = [round(total * edge / passages) - offset for edge in edges]
        cuts = [0 if at < 0 else token_boundary(own, at, unit) for at in positions]
        pieces = [own[start:end] for start, end in itertools.pairwise([0, *cuts, len(own)])]
        return Text("".join(pieces[::2]), self._ranks), Text("".join(pieces[1::2]), self._ranks)

    def count_tokens(self, unit: str) -> Counter[str]:
        counts: Counter[str] = self._ranks.sum(count_tokens(self._own, unit))
        return counts

    def encode(self, vocabulary: Vocabulary) -> EncodedText:
        ids, unknown = vocabulary.encode(self._own)
        return EncodedText(ShardedArray(ids, self._ranks), self._ranks.sum(unknown))


class Windows:
    """Batches for truncated BPTT. The text is cut into rows, and each batch continues every row.

    A batch is (T + 1, N) ids. Its first step repeats the last of the batch before, because a
    token is both a target and the next input. With ^ for `start_id`, the text "abcdefghijkl" in 2
    rows with a window of 3 gives the rows "^abc" and "fghi", and then "cdef" and "ijkl". Each rank
    takes its share of the rows.
    """

    def __init__(self, ids: ShardedArray, start_id: int, max_rows: int, window: int) -> None:
        total = len(ids)
        if total < window:
            raise ShortTextError(
                f"the text is too short: it has {total:,} tokens to train on, but the window "
                f"is {window:,}; give more text or a shorter window"
            )
        rows = min(max_rows, total // window)
        if rows < ids.parts:
            raise ShortTextError(
                f"the text is too short: it has {total:,} tokens to train on, which is less than "
                f"a window for each of {ids.parts} ranks"
            )
        length, own = total // rows, ids.own_rows(rows)
        whole = ids.prepended(start_id)[own.start * length : own.stop * length + 1]
        self._columns = np.lib.stride_tricks.sliding_window_view(whole, length + 1)[::length].T
        self._starts = range(0, length, window)

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, index: int) -> Array:
        start = self._starts[index]
        return self._columns[start : start + self._starts.step + 1]
