"""Many rows and many classes fit in little memory, and give the same network."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import rnnfast as rf
from rnnfast._rbf import _conjugate_gradients, _fitting
from support import assert_close, normal


def peak_bytes(model, X, y):
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("units", [0, 7])
@pytest.mark.parametrize("form", ["sparse64", "sparse32", "dense"])
def test_the_solver_for_many_rows_agrees_with_the_normal_equations(monkeypatch, units, form):
    X = sparse.csr_array(
        sparse.random(300, 600, 0.03, random_state=0), dtype=f"f{4 + 4 * (form != 'sparse32')}"
    )
    y, weights = X @ normal(600, 3) + 5, np.arange(300) % 4
    X = X.toarray() + 3 if form == "dense" else X
    model = rf.RBFRegressor(
        units, centers="random", width=3.0, alpha=0.3, direct=True, random_state=0
    )
    expected = model.fit(X if form == "dense" else X.toarray(), y, weights).predict(X)
    monkeypatch.setattr(_fitting, "_MAX_DUAL_ROWS", 0)
    monkeypatch.setattr(_fitting, "_MAX_DENSE_DIRECT_COLUMNS", 0)
    monkeypatch.setattr(_conjugate_gradients, "_SCORE_BYTES", 2000)
    monkeypatch.setattr(_conjugate_gradients, "_TOLERANCE", 1e-5)
    assert_close(model.fit(X, y, weights).predict(X), expected, 2e-3)
    monkeypatch.setattr(_conjugate_gradients, "_MAX_ITERATIONS", 2)
    with pytest.warns(ConvergenceWarning, match="raise alpha"):
        model.fit(X, y)


def test_the_lanczos_basis_takes_only_what_it_uses():
    X = sparse.random(20_000, 600, 0.005, "csr", "f", random_state=np.random.default_rng(0))
    model = rf.RBFRegressor(0, alpha=10.0, direct=True)
    assert peak_bytes(model, X, normal(20_000)) < 3000 * 20_000


def test_the_trials_keep_only_the_best_scores():
    rf.set_num_threads(1)
    y = np.arange(2500) % 250
    X = normal(2500, 5) + 9 * normal(250, 5, seed=1)[y]
    one_set_of_scores = 500 * 250 * 8
    assert (
        peak_bytes(rf.RBFClassifier(20, centers="kmeans", random_state=0), X, y)
        < 20 * one_set_of_scores
    )


def test_one_dominant_column_does_not_stop_the_solver_early(monkeypatch):
    rng = np.random.default_rng(0)
    counts = sparse.random(5000, 600, 0.02, random_state=rng)
    X = sparse.hstack([counts, rng.uniform(0, 1e4, (5000, 1))]).tocsr()
    y = X @ np.append(normal(600), 1) + 0.1 * normal(5000, seed=1)
    monkeypatch.setattr(_fitting, "_MAX_DUAL_ROWS", 0)
    model = rf.RBFRegressor(0, alpha=1e-3, direct=True).fit(X, y)
    assert np.std(model.predict(X) - y) < 0.1
