"""Groups sequences of similar length into batches, so that little work is spent on padding."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from rnnfast._base.types import Array
from rnnfast.training import BatchSampler

_POOL_BATCHES = 8
_MAX_INFERENCE_ROWS = 64
_MAX_INFERENCE_STEPS = 2**16  # a batch's rows times its longest length


class BucketSampler(BatchSampler):
    """Training batches of rows of similar length. A batch is an array of row numbers.

    A batch is padded to its longest row. Sorting all the rows by length would pad least, but would
    put the same rows together in every epoch. So each epoch shuffles the rows, cuts them into pools
    of 8 batches, and sorts only within each pool. `fit` then shuffles the order of the batches.

    For example, take 640 rows with lengths spread evenly from 1 to 100, in batches of 16. A random
    batch's longest row has about 94 steps, so the average row gets 44 steps of padding. In a sorted
    pool of 128 rows, each batch spans an eighth of the lengths, and the average row gets about 6.
    """

    def __init__(self, rows: Array, lengths: Array, batch_size: int) -> None:
        self._rows, self._lengths, self._size = rows, lengths, batch_size

    def __len__(self) -> int:
        return -(-len(self._rows) // self._size)

    def __getitem__(self, index: int) -> Array:
        return self._rows[index * self._size : (index + 1) * self._size]

    def resampled(self, rng: np.random.Generator) -> BucketSampler:
        rows = rng.permutation(self._rows)
        pools = np.arange(len(rows)) // (_POOL_BATCHES * self._size)
        return BucketSampler(
            rows[np.lexsort((self._lengths[rows], pools))], self._lengths, self._size
        )


def inference_batches(rows: Array, lengths: Array) -> Iterator[Array]:
    """Yield batches of `rows`, longest first, with fewer rows where they are long.

    This bounds the memory: rows of up to 1,024 steps go 64 at a time, and rows of 5,000 go 13.
    """
    rows = rows[np.argsort(-lengths[rows], kind="stable")]
    while len(rows):
        longest = max(lengths[rows[0]], 1)
        count = np.clip(_MAX_INFERENCE_STEPS // longest, 1, _MAX_INFERENCE_ROWS)
        yield rows[:count]
        rows = rows[count:]
