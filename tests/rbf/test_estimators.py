"""The RBF networks as estimators: conventions, quality, and awkward input."""

import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import rnnfast as rf

pytest.importorskip("sklearn")

from scipy import sparse
from sklearn import datasets, metrics, model_selection, pipeline, preprocessing, svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info, threadpool_limits

from rnnfast._rbf._blas import one_blas_thread

X, y = datasets.make_blobs(120, 4, centers=3, cluster_std=3, random_state=0)
KINDS = [rf.RBFClassifier, rf.RBFRegressor]
WIDTHS = ["auto", "max_distance", "nearest", "radius"]


@parametrize_with_checks([kind() for kind in KINDS])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_digits_come_within_two_points_of_svc():
    X, X_test, y, y_test = model_selection.train_test_split(
        *datasets.load_digits(return_X_y=True), random_state=1
    )
    ours = rf.RBFClassifier(random_state=0).fit(X, y).score(X_test, y_test)
    assert ours > svm.SVC().fit(X, y).score(X_test, y_test) - 0.02


def test_friedman_comes_within_three_hundredths_of_svr():
    X, X_test, y, y_test = model_selection.train_test_split(
        *datasets.make_friedman1(1200, noise=1, random_state=1), random_state=1
    )
    ours = rf.RBFRegressor(random_state=0).fit(X, y).score(X_test, y_test)
    assert ours > svm.SVR().fit(X, y).score(X_test, y_test) - 0.03


def test_the_automatic_width_can_be_narrow():
    x = np.random.default_rng(0).random((1200, 1))
    model = rf.RBFRegressor(100, random_state=0).fit(x[:800], np.sin(100 * x[:800, 0]))
    assert model.score(x[800:], np.sin(100 * x[800:, 0])) > 0.99


@pytest.mark.parametrize("classes", [2, 4])
def test_probabilities_are_near_the_true_ones(classes):
    rng, means = np.random.default_rng(0), 1.5 * np.eye(classes, 4)
    y = rng.integers(classes, size=6000)
    X = means[y] + rng.normal(size=(6000, 4))
    true = preprocessing.normalize(metrics.pairwise.rbf_kernel(X[3000:], means, 0.5), "l1")
    found = rf.RBFClassifier(24, random_state=0).fit(X[:3000], y[:3000]).predict_proba(X[3000:])
    assert np.abs(found - true).mean() < 0.04


def test_memorised_noise_gives_no_confidence():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 50)), rng.integers(2, size=300)
    model = rf.RBFClassifier(centers="all", width=4, alpha=1e-6, random_state=0)
    model.fit(np.vstack([X, X]), np.tile(y, 2))
    assert model.score(X, y) == 1
    assert model.predict_proba(rng.normal(size=(300, 50))).max(1).mean() < 0.6


def test_a_grid_search_over_a_pipeline_pickles():
    model = pipeline.make_pipeline(preprocessing.StandardScaler(), rf.RBFClassifier(random_state=0))
    grid = {"rbfclassifier__width": [1e-4, 1.0]}
    search = model_selection.GridSearchCV(model, grid, cv=2).fit(X, y)
    assert search.best_params_ == {"rbfclassifier__width": 1.0}
    copy = pickle.loads(pickle.dumps(search))
    np.testing.assert_array_equal(copy.predict_proba(X), search.predict_proba(X))


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("centers", ["per_class", "kmeans", "random"])
def test_five_centres_from_three_distinct_points(centers, width):
    points, labels = np.tile(X[:3], (20, 1)), np.tile([0, 1, 2], 20)
    with pytest.warns(ConvergenceWarning, match="n_centers is 5, but .* only 3"):
        model = rf.RBFClassifier(5, centers=centers, width=width, alpha=0.1).fit(points, labels)
    assert sorted(model.centers_.tolist()) == sorted(X[:3].tolist())
    assert np.isfinite(model.widths_).all()
    assert (model.widths_ > 0).all()
    assert model.score(points, labels) == 1


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("rows", [np.full((8, 2), 0.1), sparse.csr_array((8, 600))])
def test_one_point_in_two_classes(rows, width):
    model = rf.RBFClassifier(width=width, direct=True).fit(rows, [0, 1, 1, 1] * 2)
    assert (model.widths_ > 0).all()
    assert model.predict(rows).tolist() == [1] * 8


@pytest.mark.parametrize("direct", [False, True])
@pytest.mark.parametrize(("scale", "offset"), [(1e-25, 0), (1e25, 0), (1, 1e4)])
def test_float32_of_any_offset_or_scale(scale, offset, direct):
    model = rf.RBFRegressor(centers="all", alpha=0.1, direct=direct)
    moved = np.float32(X * scale + offset)
    np.testing.assert_allclose(
        model.set_params(width=5.0).fit(X, y).predict(X),
        model.set_params(width=5.0 * scale).fit(moved, y).predict(moved),
        atol=0.01,
    )
    assert rf.RBFClassifier(direct=direct, random_state=0).fit(moved, y).score(moved, y) > 0.7


def test_one_seed_gives_the_same_bits_on_any_threads_and_in_any_row_order():
    X, y = datasets.make_blobs(2500, 30, cluster_std=20, random_state=0)
    found = []
    for threads in 1, 2, 8:
        rf.set_num_threads(threads)
        order = np.random.default_rng(threads).permutation(len(y))
        with threadpool_limits(min(threads, 2), "blas"):
            model = rf.RBFClassifier(130, random_state=0).fit(X[order], y[order])
            found.append(model.predict_proba(X))
    np.testing.assert_array_equal(found[0], found[1])
    np.testing.assert_array_equal(found[0], found[2])


def test_the_last_of_overlapping_calls_gives_blas_its_threads_back():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        before, first, second = threads(), one_blas_thread(), one_blas_thread()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert threads() <= {1}
        assert threads() == before


@pytest.mark.parametrize("kind", [*KINDS, rf.KMeans])
def test_a_fit_that_fails_leaves_the_earlier_model(kind):
    model = kind(3).fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(np.full((len(y), 7), np.nan), y)
    np.testing.assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize("gap", [None, np.nan])
@pytest.mark.parametrize("labels", [["a", "b"], [0.0, 1.0]])
def test_a_missing_label_is_named_by_its_row(labels, gap):
    with pytest.raises(ValueError, match=f"y is {gap} in row 2"):
        rf.RBFClassifier().fit(X[:3], [*labels, gap])


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("columns", [8, 600])
def test_awkward_sparse_rows_give_what_dense_ones_do(columns, width):
    rows = sparse.random(60, columns, 4 / columns, random_state=0).toarray()
    rows[::7], rows[1::2, 0] = 0, 1.5
    flipped = sparse.csr_array(rows[:, ::-1])
    awkward = sparse.csr_array((flipped.data, columns - 1 - flipped.indices, flipped.indptr))
    awkward.resize(rows.shape)
    awkward.indices, awkward.indptr = np.int64(awkward.indices), np.int64(awkward.indptr)
    before = awkward.indices.copy()
    model = rf.RBFClassifier(centers="all", width=width, alpha=0.1, random_state=0)
    expected = model.fit(rows, y[:60]).predict_proba(rows)
    model.fit(awkward, y[:60])
    for given in awkward, rows:
        np.testing.assert_allclose(model.predict_proba(given), expected, atol=1e-5)
    np.testing.assert_array_equal(awkward.indices, before)


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_no_buffer_holds_every_row_against_every_centre():
    rows = np.random.default_rng(0).random((400_000, 2), np.float32)
    model = rf.RBFRegressor(128, centers="random", width="radius", alpha=1.0)
    assert peak_bytes(lambda: model.fit(rows, rows[:, 0]).predict(rows)) < 400_000 * 128 * 4 * 0.7


@pytest.mark.parametrize("centers", ["all", "per_class", "kmeans"])
def test_wide_sparse_rows_and_their_centres_stay_sparse(centers):
    rows = sparse.random(300, 100_000, 1e-4, "csr", random_state=np.random.default_rng(0))
    model = rf.RBFClassifier(150, centers=centers, direct=True)
    assert peak_bytes(lambda: model.fit(rows, np.arange(300) % 2).predict(rows)) < 150 * 100_000 * 4
    assert sparse.issparse(model.centers_)


@pytest.mark.parametrize(
    ("columns", "direct", "count"), [(600, True, 200), (600, False, 250), (500, True, 250)]
)
def test_direct_weights_on_wide_rows_get_fewer_units(columns, direct, count):
    rows = sparse.random(625, columns, 0.05, "csr", random_state=np.random.default_rng(0))
    model = rf.RBFRegressor(centers="random", width="radius", alpha=1.0, direct=direct)
    assert model.fit(rows, np.arange(625)).centers_.shape[0] == count


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_value_that_is_not_finite_is_named_by_its_row(kind, form, value):
    wrong = X.copy()
    wrong[77, 0] = value
    with pytest.raises(ValueError, match="X contains NaN or infinity in row 77"):
        kind().fit(form(wrong), y)
    with pytest.raises(ValueError, match="X contains NaN or infinity in row 77"):
        kind(3).fit(X, y).predict(form(wrong))
    with pytest.raises(ValueError, match="y contains NaN or infinity in row 77"):
        rf.RBFRegressor().fit(X, wrong)


@pytest.mark.parametrize(
    "options",
    [
        {"n_centers": -1},
        {"n_centers": 0},
        {"n_centers": 2.5},
        {"n_centers": "many"},
        {"centers": "means"},
        {"width": 0},
        {"width": "wide"},
        {"width_scale": np.inf},
        {"alpha": 0},
        {"alpha": None},
        {"direct": "yes"},
        {"spherical": 1},
        {"class_weight": "even"},
        {"class_weight": {0: -1}},
        {"class_weight": {"0": 2}},
        {"class_weight": {0: 0, 1: 0, 2: 0}},
        {"random_state": -1},
    ],
    ids=str,
)
def test_a_wrong_argument_is_named(options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        rf.RBFClassifier(**options).fit(X, y)


def test_too_many_centres_are_refused():
    with pytest.raises(ValueError, match="20,001 centres, but the limit is 20,000"):
        rf.RBFRegressor(centers="all").fit(np.arange(20_001.0)[:, None], np.ones(20_001))


def test_a_missing_extra_is_named():
    code = "import sys; sys.modules['sklearn'] = sys.modules['scipy'] = None\n"
    code += "import rnnfast; rnnfast.RBFClassifier"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "rnnfast[sklearn]" in done.stderr.splitlines()[-1]
