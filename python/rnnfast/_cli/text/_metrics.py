"""Scores predicted labels against the true ones."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Sequence

from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from rnnfast._base.types import Array


@dataclasses.dataclass(frozen=True)
class Scores:
    precision: float  # 0 for a class that is never predicted
    recall: float
    f1: float
    documents: int


@dataclasses.dataclass(frozen=True)
class Report:
    accuracy: float
    macro: Scores  # the plain mean over the classes
    classes: dict[str, Scores]  # for each class among the true or the predicted labels
    confusion: Array  # counts, indexed by [true class, predicted class]

    def summary(self) -> dict[str, float]:
        return {
            "accuracy": self.accuracy,
            "macro_precision": self.macro.precision,
            "macro_recall": self.macro.recall,
            "macro_f1": self.macro.f1,
        }


def score(true: Sequence[str], predicted: Sequence[str]) -> Report:
    labels = sorted({*true, *predicted}, key=_numbers_first)
    # scikit-learn warns if there is only one label.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        *rates, sizes = precision_recall_fscore_support(
            true, predicted, labels=labels, average=None, zero_division=0.0
        )
        confusion = confusion_matrix(true, predicted, labels=labels)
    precision, recall, f1 = (column.tolist() for column in rates)
    return Report(
        float(confusion.trace() / len(true)),
        Scores(
            sum(precision) / len(labels),
            sum(recall) / len(labels),
            sum(f1) / len(labels),
            len(true),
        ),
        dict(zip(labels, map(Scores, precision, recall, f1, map(int, sizes)), strict=True)),
        confusion,
    )


def _numbers_first(label: str) -> tuple[bool, int, str]:
    """Sort the labels that are numbers by their value, and before the others."""
    return not label.isdecimal(), len(label) if label.isdecimal() else 0, label
