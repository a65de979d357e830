"""The sequences that one rank holds, known by their rows among all the ranks'."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rnnfast._checks import Array
from rnnfast._ranks import ALONE, Ranks


class Shard:
    """`sequences` may read from disk, so only a batch's are asked for at a time."""

    def __init__(
        self, sequences: Sequence[Array], rows: Array | None = None, ranks: Ranks = ALONE
    ) -> None:
        self._sequences, self.ranks = sequences, ranks
        self._positions = np.full(ranks.sum(len(sequences)), -1)
        self._positions[slice(None) if rows is None else rows] = np.arange(len(sequences))

    def __getitem__(self, row: int) -> Array:
        return self._sequences[int(self._positions[row])]

    def own(self, rows: Array) -> Array:
        """Those of these rows that this rank holds."""
        return np.asarray(rows[self._positions[rows] >= 0])

    def deal(self, rows: Array) -> tuple[Array, list[Array]]:
        """This rank's even part of a batch, with its sequences from whichever ranks hold them.

        They are far smaller than a gradient, and no rank then waits for one with more rows.
        """
        hands = [rows[rank :: self.ranks.size] for rank in range(self.ranks.size)]
        parcels = [{row: self[row] for row in self.own(hand).tolist()} for hand in hands]
        received = {row: x for parcel in self.ranks.exchange(parcels) for row, x in parcel.items()}
        hand = hands[self.ranks.rank]
        return hand, [received[row] for row in hand.tolist()]
