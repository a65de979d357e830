"""Divides a text: into a training part and a held-out one, and into batches.

The text is every rank's part, end to end.
"""

from __future__ import annotations

import itertools

import numpy as np

from rnnfast._checks import Array
from rnnfast._ranks import ALONE, Ranks
from rnnfast.lm._vocabulary import token_boundary

_MOST_PASSAGES = 20
_SHORTEST_PASSAGE = 1000  # characters; each begins without its context


class ShortTextError(ValueError):
    """Too little text to train on. The message names no file: a caller that knows it adds it."""


def hold_out(text: str, share: float, unit: str, ranks: Ranks = ALONE) -> tuple[str, str]:
    """(The rest, some evenly spaced passages.) A text's end alone may be all of its last topic."""
    first, total = ranks.place(len(text))
    passages = min(max(int(total * share) // _SHORTEST_PASSAGE, 1), _MOST_PASSAGES)
    edges = [(index + 0.5 + side * share / 2) for index in range(passages) for side in (-1, 1)]
    places = [round(total * edge / passages) - first for edge in edges]
    cuts = [0 if place < 0 else token_boundary(text, place, unit) for place in places]
    pieces = [text[start:end] for start, end in itertools.pairwise([0, *cuts, len(text)])]
    return "".join(pieces[::2]), "".join(pieces[1::2])


class Windows:
    """Batches for truncated BPTT: the text is cut into rows, and each batch continues each row.

    A batch is (T + 1, N) ids, whose first step is the last of the batch before. Each rank has an
    even share of the rows.
    """

    def __init__(
        self, ids: Array, start_id: int, most_rows: int, window: int, ranks: Ranks = ALONE
    ) -> None:
        total = ranks.sum(len(ids))
        if total < window:
            raise ShortTextError(
                f"the text is too short: it has {total:,} tokens to train on, but the window "
                f"is {window:,}; give more text or a shorter window"
            )
        rows = min(most_rows, total // window)
        if rows < ranks.size:
            raise ShortTextError(
                f"the text is too short: it has {total:,} tokens to train on, which is less than "
                f"a window for each of {ranks.size} ranks"
            )
        length, own = total // rows, ranks.even_share(rows)
        ids = np.insert(ids, 0, start_id) if ranks.is_first else ids
        whole = ranks.fetch(ids, own.start * length, own.stop * length + 1)
        self._columns = np.lib.stride_tricks.sliding_window_view(whole, length + 1)[::length].T
        self._starts = range(0, length, window)

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, index: int) -> Array:
        start = self._starts[index]
        return self._columns[start : start + self._starts.step + 1]
