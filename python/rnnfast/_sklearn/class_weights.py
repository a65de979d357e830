"""Checks a classifier's `class_weight`, and turns it into a factor for each class."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from rnnfast._base import checks
from rnnfast._base.types import Array


def class_weights(class_weight: Any, labels: list[Any], class_totals: Array) -> Array:
    if class_weight is None:
        return np.ones(len(labels))
    if not isinstance(class_weight, Mapping):
        checks.choice("class_weight", class_weight, (None, "balanced"))
        return np.asarray(
            class_totals[class_totals > 0].mean() / np.where(class_totals > 0, class_totals, np.inf)
        )
    # A key that is not in y is allowed, because a cross-validation fold may lack a class. But if a
    # class also has no key, the unknown one is probably a misspelling of it.
    unknown = [key for key in class_weight if key not in labels]
    if unknown and not all(label in class_weight for label in labels):
        raise ValueError(f"class_weight names {unknown[0]!r}, which is not a class in y")
    return np.array(
        [checks.number(f"class_weight[{key!r}]", class_weight.get(key, 1), 0) for key in labels]
    )
