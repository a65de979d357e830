"""Splits a data set's rows into those to train on and those to validate on."""

from __future__ import annotations

import numpy as np

from rnnfast._base.types import Array


def hold_out(classes: Array, share: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return the training rows and the held-out rows of a split that is stratified by `classes`.

    The rows are shuffled and grouped by class, and held out at even intervals: with a `share` of
    0.25, every fourth. A class's last row is never held out, so that every class is trained on.
    With few rows, that may leave none to validate on.
    """
    rows = rng.permutation(len(classes))
    rows = rows[np.argsort(classes[rows], kind="stable")]
    is_held = np.diff(np.ceil(np.arange(len(rows) + 1) * share - 1e-9)) > 0
    is_last_of_class = np.diff(classes[rows], append=-1) != 0
    is_held &= ~is_last_of_class
    return np.sort(rows[~is_held]), np.sort(rows[is_held])
