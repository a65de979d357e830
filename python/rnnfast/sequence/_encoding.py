"""Checks an estimator's X, and encodes its sequences as frames of features or as token ids."""

from __future__ import annotations

import numbers
import reprlib
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from rnnfast._base import checks
from rnnfast._base.checks import items_of
from rnnfast._base.types import Array

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Sequences: TypeAlias = "Iterable[ArrayLike | str]"

# A string's code points are int32 and other tokens are int64, so that `encode` can tell them apart.
_CHARACTER = np.dtype("int32")
_NUMBERS = numbers.Real, np.bool_


def _numbers_of(name: str, objects: Array, columns: Any) -> Array:
    """Convert an array of objects, as a data frame of mixed or nullable dtypes gives."""
    values = objects.ravel().tolist()
    faulty = {kind for kind in set(map(type, values)) if not issubclass(kind, _NUMBERS)}
    if faulty and objects.ndim in (1, 2):
        index = next(index for index, value in enumerate(values) if type(value) in faulty)
        step, column = divmod(index, objects[0:1].size)
        place = "" if columns is None else f" of column {columns[column]!r}"
        raise ValueError(
            f"{name} holds {reprlib.repr(values[index])} at step {step}{place}, "
            "but must hold only numbers"
        )
    return objects if faulty else np.array(values).reshape(objects.shape)


def _checked_sequence(name: str, given: Any) -> Array:
    """Return (T,) integers for tokens, or (T, features) floats."""
    if isinstance(given, str):
        return np.array([*map(ord, given)], _CHARACTER)
    if hasattr(given, "__array__") and (array := np.asarray(given)).dtype == object:
        given = _numbers_of(name, array, getattr(given, "columns", None))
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


def _describe(features: int | None) -> str:
    if features is None:
        return "token ids"
    return f"{features} features" if features > 1 else f"{features} feature"


def items_in(X: Sequences, name: str) -> list[Any]:
    return items_of(name, X, "an array or a list of sequences")


def read_sequences(given: list[Any], name: str) -> list[Array]:
    return [_checked_sequence(f"{name}[{index}]", item) for index, item in enumerate(given)]


def is_token_ids(sequence: Array) -> bool:
    return sequence.ndim == 1 and sequence.dtype != _CHARACTER


def features_of(sequences: list[Array]) -> int | None:
    """Return the width of the first non-empty sequence of floats, or None if all are tokens."""
    non_empty = [sequence for sequence in sequences if len(sequence)]
    if not non_empty:
        raise ValueError("X has no sequence with any steps")
    return next((sequence.shape[1] for sequence in non_empty if sequence.ndim == 2), None)


def encode(
    sequences: list[Array], features: int | None, vocabulary: Array, name: str
) -> list[Array]:
    """Return the sequences as the network takes them: frames `features` wide, or ids if None.

    A token's id is 1 + its position in the sorted `vocabulary`, or 0 if it is not there.
    """
    results = []
    for index, sequence in enumerate(sequences):
        found = sequence.shape[1] if sequence.ndim == 2 else None
        if len(sequence) == 0:
            results.append(np.zeros(0, int) if features is None else np.zeros((0, features), "f"))
        elif (found, features) == (None, 1) and sequence.dtype != _CHARACTER:
            # Where one feature is expected, integers are readings that happen to be whole.
            results.append(sequence[:, None].astype(np.float64))
        elif found != features:
            raise ValueError(
                f"{name}[{index}] has {_describe(found)}, but must have {_describe(features)}"
            )
        elif features is None:
            positions = np.searchsorted(vocabulary, sequence).clip(max=len(vocabulary) - 1)
            results.append(np.where(vocabulary[positions] == sequence, positions + 1, 0))
        else:
            results.append(sequence)
    return results
