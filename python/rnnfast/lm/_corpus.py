"""Divides a text: into a training part and a held-out tail, and into batches."""

from __future__ import annotations

import math

import numpy as np

from rnnfast._checks import Array
from rnnfast.lm._vocabulary import token_boundary


class ShortTextError(ValueError):
    """Too little text to train on. The message names no file: a caller that knows it adds it."""


def hold_out(text: str, share: float, unit: str) -> tuple[str, str]:
    cut = token_boundary(text, math.floor(len(text) * (1 - share)), unit)
    return text[:cut], text[cut:]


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
