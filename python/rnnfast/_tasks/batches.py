"""Which sequences go together, and which are held out."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from rnnfast._base.types import Array
from rnnfast.training import BatchSampler

# Batches whose rows are sorted together. More would pad less, but meet the same rows more often.
_POOL = 8
_INFERENCE_ROWS = 64
_INFERENCE_STEPS = 2**16  # in a padded batch


class Buckets(BatchSampler):
    """Batches of rows of similar length. The training loop has them dealt again for each epoch."""

    def __init__(self, rows: Array, lengths: Array, batch_size: int) -> None:
        self._rows, self._lengths, self._size = rows, lengths, batch_size

    def __len__(self) -> int:
        return -(-len(self._rows) // self._size)

    def __getitem__(self, index: int) -> Array:
        return self._rows[index * self._size : (index + 1) * self._size]

    def resampled(self, rng: np.random.Generator) -> Buckets:
        rows = rng.permutation(self._rows)
        pools = np.arange(len(rows)) // (_POOL * self._size)
        return Buckets(rows[np.lexsort((self._lengths[rows], pools))], self._lengths, self._size)


def by_length(rows: Array, lengths: Array) -> Iterator[Array]:
    """Batches for inference, longest first, of bounded size."""
    rows = rows[np.argsort(-lengths[rows], kind="stable")]
    while len(rows):
        count = np.clip(_INFERENCE_STEPS // max(lengths[rows[0]], 1), 1, _INFERENCE_ROWS)
        yield rows[:count]
        rows = rows[count:]


def hold_out(classes: Array, share: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """The rows to train and to validate on, in the classes' proportions.

    Every class keeps a row for training, so with few rows none may be held out.
    """
    rows = rng.permutation(len(classes))
    rows = rows[np.argsort(classes[rows], kind="stable")]
    is_held = np.diff(np.ceil(np.arange(len(rows) + 1) * share - 1e-9)) > 0
    is_last_of_class = np.diff(classes[rows], append=-1) != 0
    is_held &= ~is_last_of_class
    return np.sort(rows[~is_held]), np.sort(rows[is_held])
