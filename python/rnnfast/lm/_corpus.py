"""Divides a text: into a training part and a held-out one, and into batches."""

from __future__ import annotations

import itertools

import numpy as np

from rnnfast._checks import Array
from rnnfast.lm._vocabulary import token_boundary

_MOST_PASSAGES = 20
_SHORTEST_PASSAGE = 1000  # characters; each begins without its context


class ShortTextError(ValueError):
    """Too little text to train on. The message names no file: a caller that knows it adds it."""


def hold_out(text: str, share: float, unit: str) -> tuple[str, str]:
    """(The rest, some evenly spaced passages.) A text's end alone may be all of its last topic."""
    passages = min(max(int(len(text) * share) // _SHORTEST_PASSAGE, 1), _MOST_PASSAGES)
    edges = [(index + 0.5 + side * share / 2) for index in range(passages) for side in (-1, 1)]
    cuts = [token_boundary(text, round(len(text) * edge / passages), unit) for edge in edges]
    pieces = [text[start:end] for start, end in itertools.pairwise([0, *cuts, len(text)])]
    return "".join(pieces[::2]), "".join(pieces[1::2])


class Windows:
    """Batches for truncated BPTT: the text is cut into rows, and each batch continues each row.

    A batch is (T + 1, N) ids, whose first step is the last of the batch before.
    """

    def __init__(self, ids: Array, start_id: int, most_rows: int, window: int) -> None:
        if len(ids) < window:
            raise ShortTextError(
                f"the text is too short: it has {len(ids):,} tokens to train on, but the window "
                f"is {window:,}; give more text or a shorter window"
            )
        rows = min(most_rows, len(ids) // window)
        length = len(ids) // rows
        whole = np.insert(ids[: rows * length], 0, start_id)
        self._columns = np.lib.stride_tricks.sliding_window_view(whole, length + 1)[::length].T
        self._starts = range(0, length, window)

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, index: int) -> Array:
        start = self._starts[index]
        return self._columns[start : start + self._starts.step + 1]
