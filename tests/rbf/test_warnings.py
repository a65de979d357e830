"""A warning names the user's line, however deep in a fit it is raised."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import rnnfast as rf
from rnnfast._rbf import _krylov

LABELS = np.arange(60) % 3
THREE_POINTS = np.eye(3)[LABELS]


@pytest.mark.parametrize("kind", [rf.KMeans, rf.RBFClassifier, rf.RBFRegressor])
def test_too_few_distinct_rows(kind):
    with pytest.warns(ConvergenceWarning, match="only 3") as caught:
        kind(5, random_state=0).fit(THREE_POINTS, LABELS)
    assert [warning.filename for warning in caught] == [__file__]


def test_too_few_distinct_rows_for_the_kmeans_function():
    with pytest.warns(RuntimeWarning, match="only 3") as caught:
        rf.kmeans(THREE_POINTS, 5, seed=0)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("kind", [rf.RBFClassifier, rf.RBFRegressor])
def test_direct_weights_that_do_not_converge(kind, monkeypatch):
    monkeypatch.setattr(_krylov, "_MAX_DIRECTIONS", 3)
    rows = sparse.random(60, 600, 0.05, random_state=0)
    with pytest.warns(ConvergenceWarning, match="raise alpha") as caught:
        kind(0, direct=True, alpha=0.01, random_state=0).fit(rows, LABELS)
    assert [warning.filename for warning in caught] == [__file__]
