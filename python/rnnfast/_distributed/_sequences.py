"""A list of sequences of which each rank holds some."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from rnnfast._base.types import Array
from rnnfast._distributed._ranks import ALONE, Ranks


class ShardedSequences:
    """Sequences that are known by their row numbers among all the ranks' sequences.

    `own` holds this rank's, whose row numbers are `rows`. It may read from disk, so only one
    batch is asked for at a time.
    """

    def __init__(
        self, own: Sequence[Array], rows: Array | None = None, ranks: Ranks = ALONE
    ) -> None:
        self._own, self._ranks = own, ranks
        self._positions = np.full(ranks.sum(len(own)), -1)
        self._positions[slice(None) if rows is None else rows] = np.arange(len(own))
        self.comm, self.sum = ranks.comm, ranks.sum

    def held(self, rows: Array) -> Array:
        """Those of `rows` that this process holds."""
        return np.asarray(rows[self._positions[rows] >= 0])

    def read(self, rows: Array) -> Iterator[Array]:
        """The sequences of those of `rows` that this process holds."""
        return (self._own[position] for position in self._positions[self.held(rows)].tolist())

    def batch(self, rows: Array) -> tuple[Array, list[Array]]:
        """This process's even part of a batch's rows, and their sequences from wherever they are.

        Sending them costs far less than a gradient does, and no rank then waits for one that
        happens to hold more of the batch.
        """
        ranks = self._ranks
        rows_by_rank = [rows[rank :: ranks.size] for rank in range(ranks.size)]
        messages = [
            dict(zip(self.held(wanted).tolist(), self.read(wanted), strict=True))
            for wanted in rows_by_rank
        ]
        received = {row: x for message in ranks.all_to_all(messages) for row, x in message.items()}
        own = rows_by_rank[ranks.rank]
        return own, [received[row] for row in own.tolist()]
