"""What an estimator takes as X: sequences of features, or of tokens."""

from __future__ import annotations

from typing import Any

import numpy as np

from rnnfast._base import checks
from rnnfast._base.checks import items_of
from rnnfast._base.types import Array

_CHARACTER = np.dtype("int32")  # other tokens are int64, so a string can still be told apart


def _sequence(name: str, given: Any) -> Array:
    """(T,) integers for tokens, or (T, features) floats."""
    if isinstance(given, str):
        return np.array([*map(ord, given)], _CHARACTER)
    frames = checks.floats(name, given)
    if frames.ndim not in (1, 2) or np.ndim(given) == 0 or 0 in frames.shape[1:]:
        shape = np.shape(given)
        raise ValueError(f"{name} has shape {shape}, but must be (steps, features) or (steps,)")
    if frames.ndim == 1 and np.asarray(given).dtype.kind in "iu":
        return checks.integers(name, given)
    if not np.isfinite(frames).all():
        step = np.argwhere(~np.isfinite(frames))[0, 0]
        raise ValueError(f"{name} contains NaN or infinity at step {step}")
    return frames if frames.ndim == 2 else frames[:, None]


def _form(features: int | None) -> str:
    return "token ids" if features is None else f"{features} feature{'s' * (features > 1)}"


def read_sequences(X: Any) -> list[Array]:
    given = items_of("X", X, "an array or a list of sequences")
    return [_sequence(f"X[{index}]", item) for index, item in enumerate(given)]


def features_of(sequences: list[Array]) -> int | None:
    """Of the first sequence of floats that has any steps; None for tokens."""
    filled = [sequence for sequence in sequences if len(sequence)]
    if not filled:
        raise ValueError("X has no sequence with any steps")
    return next((sequence.shape[1] for sequence in filled if sequence.ndim == 2), None)


def conformed(sequences: list[Array], features: int | None, vocabulary: Array) -> list[Array]:
    """Frames of this width; or for tokens, 1 + their places in the vocabulary, and 0 if unknown."""
    results = []
    for index, sequence in enumerate(sequences):
        found = sequence.shape[1] if sequence.ndim == 2 else None
        if len(sequence) == 0:
            results.append(np.zeros(0, int) if features is None else np.zeros((0, features), "f"))
        elif (found, features) == (None, 1) and sequence.dtype != _CHARACTER:  # whole numbers
            results.append(sequence[:, None].astype(np.float64))
        elif found != features:
            raise ValueError(f"X[{index}] has {_form(found)}, but must have {_form(features)}")
        elif features is None:
            places = np.searchsorted(vocabulary, sequence).clip(max=len(vocabulary) - 1)
            results.append(np.where(vocabulary[places] == sequence, places + 1, 0))
        else:
            results.append(sequence)
    return results
