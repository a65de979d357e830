"""The networks' centres, widths and output layers against SciPy and scikit-learn."""

import numpy as np
import pytest

import rnnfast as rf

pytest.importorskip("sklearn")

from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import datasets, linear_model, preprocessing
from sklearn.exceptions import ConvergenceWarning

from rnnfast._rbf import _krylov

X, y = datasets.make_blobs([120, 60, 20], 5, random_state=0)


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def units(model, rows):
    return np.exp(-cdist(rows, dense(model.centers_), "sqeuclidean") / (2 * model.widths_**2))


def ridge_scores(model, rows, targets, weights):
    """With both kinds of input, each is scaled to a total variance of 1."""

    def spread(inputs):
        return np.sqrt(np.average((inputs - np.average(inputs, 0, weights)) ** 2, 0, weights).sum())

    inputs = [units(model, rows)] if len(model.widths_) else []
    if model.direct:
        inputs = [part / spread(part) for part in (*inputs, rows)] if inputs else [rows]
    ridge = linear_model.Ridge(model.alpha_).fit(np.hstack(inputs), targets, weights)
    return ridge.predict(np.hstack(inputs))


@pytest.mark.parametrize(("count", "direct"), [(12, False), (12, True), (0, True)])
@pytest.mark.parametrize(
    ("columns", "form", "outputs"),
    [(6, np.array, 1), (6, sparse.csr_array, 3), (600, sparse.csr_array, 40), (2100, np.array, 2)],
)
def test_the_output_layer_is_a_weighted_ridge(columns, form, outputs, count, direct):
    rng = np.random.default_rng(0)
    rows = rng.random((150, columns)) * (rng.random((150, columns)) < 5 / columns)
    targets, weights = rng.normal(3, size=(150, outputs)), rng.random(150)
    targets[:, 1:2] = 7  # an output with nothing to solve
    model = rf.RBFRegressor(count, width=1.5, alpha=0.3, direct=direct, random_state=0)
    found = model.fit(form(rows), targets, weights).predict(form(rows))
    expected = ridge_scores(model, rows, targets, weights).reshape(found.shape)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_chunks_add_up_to_the_whole():
    rng = np.random.default_rng(0)
    rows, weights = rng.normal(100, size=(45_000, 2)), rng.random(45_000)
    targets = np.sin(rows).sum(1)
    model = rf.RBFRegressor(100, centers="random", width=0.5, alpha=0.1, direct=True)
    found = model.set_params(random_state=0).fit(rows, targets, weights).predict(rows)
    np.testing.assert_allclose(found, ridge_scores(model, rows, targets, weights), atol=1e-7)


@pytest.mark.parametrize("class_weight", [None, "balanced", {2: 5.0}])
@pytest.mark.parametrize("labels", [y, np.where(y == 2, 2, 0)])
def test_the_classifier_is_a_ridge_classifier_on_its_units(labels, class_weight):
    model = rf.RBFClassifier(9, class_weight=class_weight, alpha=0.5).fit(X, labels)
    ridge = linear_model.RidgeClassifier(0.5, class_weight=class_weight)
    expected = ridge.fit(units(model, X), labels).decision_function(units(model, X))
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-8)


def test_an_iteration_that_stops_short_warns(monkeypatch):
    monkeypatch.setattr(_krylov, "_MAX_DIRECTIONS", 3)
    rows = sparse.random(200, 600, 0.05, random_state=0)
    with pytest.warns(ConvergenceWarning, match="raise alpha"):
        rf.RBFRegressor(0, direct=True, alpha=0.01).fit(rows, y)


@pytest.mark.parametrize("width", ["max_distance", "nearest", "radius"])
def test_the_width_rules(width):
    model = rf.RBFRegressor(8, width=width, width_scale=1.5, random_state=0).fit(X, y)
    between, to_rows = cdist(model.centers_, model.centers_), cdist(X, model.centers_)
    expected = {
        "max_distance": np.full(8, between.max() / np.sqrt(2 * 8)),
        "nearest": np.sort(between)[:, 1:3].mean(1),
        "radius": [np.sqrt(np.mean(to_rows[to_rows.argmin(1) == j, j] ** 2)) for j in range(8)],
    }
    np.testing.assert_allclose(model.widths_, 1.5 * np.array(expected[width]))


@pytest.mark.parametrize(("count", "shares"), [(10, [6, 3, 1]), (2, [1, 1, 1])])
def test_classes_get_centres_by_their_size_and_at_least_one(count, shares):
    centres = rf.RBFClassifier(count, random_state=0).fit(X, y).centers_
    assert np.bincount(y[cdist(centres, X).argmin(1)]).tolist() == shares


@pytest.mark.parametrize("padding", [0, 600])
@pytest.mark.parametrize("centers", ["per_class", "kmeans"])
def test_centres_are_the_means_of_distant_clusters(centers, padding):
    rows = np.pad(X + 50 * y[:, None], ((0, 0), (padding, 0)))
    model = rf.RBFClassifier(3, centers=centers, random_state=0).fit(sparse.csr_array(rows), y)
    found = sorted(dense(model.centers_).tolist())
    np.testing.assert_allclose(found, [rows[y == label].mean(0) for label in range(3)])


@pytest.mark.parametrize(("centers", "count"), [("random", 7), ("all", 60)])
def test_sampled_centres_are_distinct_rows_that_have_weight(centers, count):
    model = rf.RBFRegressor(7, centers=centers, random_state=0).fit(X, y, y == 1)
    found = set(map(tuple, model.centers_))
    assert len(found) == len(model.centers_) == count
    assert found <= set(map(tuple, X[y == 1]))


def test_a_spherical_network_sees_only_directions():
    model = rf.RBFClassifier(6, spherical=True, direct=True, random_state=0).fit(X, y)
    np.testing.assert_allclose(np.linalg.norm(model.centers_, axis=1), 1)
    unit = preprocessing.normalize(X)
    expected = units(model, unit) @ model.coef_.T + unit @ model.direct_coef_.T + model.intercept_
    found = model.decision_function(X * np.arange(1, 201)[:, None])
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_gram_matrix_of_several_tiles_gives_the_ridge_on_any_threads(monkeypatch):
    monkeypatch.setattr("rnnfast._rbf._ridge._TILE", 8)
    model, found = rf.RBFRegressor(20, width=3, alpha=0.1, random_state=0), []
    for threads in 1, 3:
        rf.set_num_threads(threads)
        found.append(model.fit(X, y).coef_[0])
    np.testing.assert_array_equal(*found)
    np.testing.assert_allclose(found[0], linear_model.Ridge(0.1).fit(units(model, X), y).coef_)
