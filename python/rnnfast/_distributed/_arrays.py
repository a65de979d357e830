"""A long array of which each rank holds a part."""

from __future__ import annotations

import hashlib

import numpy as np

from rnnfast._base.types import Array
from rnnfast._distributed._ranks import ALONE, Ranks


class ShardedArray:
    """The ranks' one-dimensional arrays, end to end. Its length and slices are the whole's."""

    def __init__(self, own: Array, ranks: Ranks = ALONE) -> None:
        self._own, self._ranks = own, ranks
        self._offset, self._length = ranks.offset_and_total(len(own))
        self.sum = ranks.sum
        self.parts = ranks.size

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, span: slice) -> Array:
        """Fetch `span.start` to `span.stop`. Every rank must ask, but each for its own span."""
        ranks = self._ranks
        if ranks.size == 1:
            return self._own[span]
        wanted = np.clip(np.array(ranks.gather((span.start, span.stop))) - self._offset, 0, None)
        return np.concatenate(ranks.all_to_all([self._own[start:stop] for start, stop in wanted]))

    def prepended(self, value: int) -> ShardedArray:
        """The array with `value` before its first element."""
        own = np.insert(self._own, 0, value) if self._ranks.is_first else self._own
        return ShardedArray(own, self._ranks)

    def own_rows(self, rows: int) -> range:
        """Of `rows` rows that are cut from the array, those that this process works on."""
        return range(rows)[self._ranks.even_share(rows)]

    def digest(self) -> str:
        """A hash of the content, and of how it is divided."""
        return "".join(self._ranks.gather(hashlib.sha256(self._own.data).hexdigest()[:16]))
