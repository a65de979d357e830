"""Gaussian RBF networks, as scikit-learn estimators."""

from rnnfast._base import extras

extras.require_extra("sklearn")

from rnnfast._rbf._calibration import class_scores as class_scores  # noqa: E402
from rnnfast._rbf._estimators import RBFClassifier, RBFRegressor  # noqa: E402

__all__ = ["RBFClassifier", "RBFRegressor"]
