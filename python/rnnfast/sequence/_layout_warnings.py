"""Warns of training data that is valid, but probably means something else than it is read as."""

from __future__ import annotations

from typing import Any

import numpy as np

from rnnfast._base.types import Array
from rnnfast._base.warning import warn
from rnnfast.sequence._encoding import is_token_ids

_SAMPLED_SEQUENCES, _SAMPLED_STEPS = 1000, 1000
_MAX_CATEGORIES = 16  # So few values are learnt as well from tokens as from numbers.
_MIN_SERIES_STEPS = 16


def warn_of_doubtful_layout(X: Any, sequences: list[Array]) -> None:
    shape: tuple[int, ...] = getattr(X, "shape", ())
    if len(shape) == 3 and shape[2] >= max(4 * shape[1], _MIN_SERIES_STEPS):
        warn(
            f"X of shape {tuple(shape)} is read as (sequences, steps, features). If it is "
            "(rows, channels, time), pass X.transpose(0, 2, 1); if it is right, pass list(X)"
        )
    sample = sequences[:: len(sequences) // _SAMPLED_SEQUENCES + 1]
    sample = [sequence[:_SAMPLED_STEPS] for sequence in sample if len(sequence)]
    if sample and all(map(is_token_ids, sample)) and _look_like_readings(sample):
        warn(
            "X holds integers, which are read as token ids, but they look like readings: "
            "if they are, convert X to float"
        )


def _look_like_readings(sequences: list[Array]) -> bool:
    """Whether the values follow each other closely, or lie in a range that ids seldom have."""
    distinct, counts = np.unique(np.concatenate(sequences), return_counts=True)
    if len(distinct) <= _MAX_CATEGORIES:
        return False
    # The commonest value may be padding, whose runs would make any ids look smooth.
    sequences = [sequence[sequence != distinct[counts.argmax()]] for sequence in sequences]
    values = np.concatenate(sequences).astype(float)
    # The steps between unrelated values have twice the values' variance.
    steps = np.concatenate([np.diff(sequence.astype(float)) for sequence in sequences])
    is_smooth = len(steps) > 0 and np.square(steps).mean() < values.var()
    is_signed = len(np.unique(values[values < 0])) > 2  # One or two negative ids may mark padding.
    is_offset = values.min() > max(np.ptp(values), 255)
    return bool(is_smooth or is_signed or is_offset)
