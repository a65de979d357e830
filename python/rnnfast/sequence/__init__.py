"""Estimators that classify, regress and tag sequences. Users take them from `rnnfast`."""

from rnnfast._base import extras

extras.require_extra("sklearn")

from rnnfast.sequence._estimators import (  # noqa: E402
    SequenceClassifier,
    SequenceRegressor,
    SequenceTagger,
)

__all__ = ["SequenceClassifier", "SequenceRegressor", "SequenceTagger"]
