"""Checks a classifier's labels, and converts them to and from their form in a file."""

from __future__ import annotations

from typing import Any

import numpy as np

from rnnfast._base import checks
from rnnfast._base.types import Array

# The dtypes of `classes_` that a file may name. "str" takes its length from the labels.
_LABEL_TYPES = {np.dtype(code).name for code in "?bhiqBHIQefdUO"}


def require_no_missing_labels(y: Any, name: str = "y") -> None:
    """Raise if a label is missing. Among strings, NumPy would turn a NaN into the class "nan"."""
    if y is None or getattr(getattr(y, "dtype", None), "kind", "O") not in "fO":
        return
    for row, label in enumerate(np.atleast_1d(np.asarray(y, object))):
        if label is None or (isinstance(label, float | np.floating) and not np.isfinite(label)):
            raise ValueError(f"{name} is {label} in row {row}, but must be a label")


def labels_for_file(labels: Array) -> dict[str, Any]:
    name = "str" if labels.dtype.kind == "U" else labels.dtype.name
    checks.choice("the dtype of a saved model's classes", name, _LABEL_TYPES)
    return {"label_type": name, "classes": labels.tolist()}


def labels_from_file(fitted: dict[str, Any], count: int) -> Array:
    dtype = checks.choice("label_type", fitted["label_type"], _LABEL_TYPES)
    try:
        labels = np.array(fitted["classes"], dtype)
    except OverflowError as error:
        raise ValueError(f"its classes do not fit {dtype}") from error
    return checks.require_shape("classes", labels, (count,))
