"""Gaussian RBF networks, as scikit-learn estimators."""

from rnnfast._base import extras

extras.require_extra("sklearn")

from rnnfast._rbf._estimators import RBFClassifier, RBFRegressor  # noqa: E402

__all__ = ["RBFClassifier", "RBFRegressor"]
