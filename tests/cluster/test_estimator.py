import inspect
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rnnfast as rf

pytest.importorskip("sklearn")

from sklearn import cluster, datasets, linear_model, model_selection, pipeline
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

X, y = datasets.make_blobs(600, 5, centers=6, random_state=0)


@parametrize_with_checks([rf.KMeans()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_stands_in_for_scikit_learns():
    assert inspect.signature(cluster.KMeans).parameters.keys() < rf.KMeans().get_params().keys()
    ours, theirs = (kind(6, init=X[:6]).fit(X) for kind in (rf.KMeans, cluster.KMeans))
    for name in vars(theirs):
        if name.endswith("_"):
            np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), err_msg=name)
    for method in ("predict", "transform", "score"):
        np.testing.assert_allclose(getattr(ours, method)(X + 1), getattr(theirs, method)(X + 1))


def test_init_may_be_a_function():
    def first_rows(X, n_clusters, random_state):
        assert isinstance(random_state, np.random.RandomState)
        return X[:n_clusters]

    assert rf.KMeans(6, init=first_rows).fit(X).inertia_ == rf.KMeans(6, init=X[:6]).fit(X).inertia_


def test_a_grid_search_over_a_pipeline():
    model = pipeline.make_pipeline(rf.KMeans(random_state=0), linear_model.RidgeClassifier())
    search = model_selection.GridSearchCV(model, {"kmeans__n_clusters": [1, 12]}).fit(X, y)
    assert search.best_params_ == {"kmeans__n_clusters": 12}
    assert search.best_score_ > 0.95


def test_mini_batches_keep_each_centre_at_the_mean_of_its_points():
    model, weights = rf.KMeans(6, init=X[:6]), np.arange(600) % 7 + 1.0
    labels = []
    for rows in np.split(np.arange(600), 6):
        centres = getattr(model, "cluster_centers_", X[:6])
        labels += list(((X[rows, None] - centres) ** 2).sum(-1).argmin(1))
        model.partial_fit(X[rows], sample_weight=weights[rows])
    means = [np.average(X, 0, weights * np.equal(labels, centre)) for centre in range(6)]
    np.testing.assert_allclose(model.cluster_centers_, means)
    assert model.n_iter_ == 6


@pytest.mark.parametrize("options", [{"init": X[:6]}, {"random_state": 3, "spherical": True}])
def test_a_saved_model_goes_on_as_the_original(tmp_path, options):
    frame = pytest.importorskip("pandas").DataFrame(X, columns=list("abcde"))
    model = rf.KMeans(np.int64(6), **options).fit(frame)
    rf.save(model, tmp_path / "m")
    loaded = rf.load(tmp_path / "m")
    np.testing.assert_equal(vars(loaded), vars(model))
    np.testing.assert_array_equal(
        loaded.partial_fit(frame[:9]).transform(frame),
        model.partial_fit(frame[:9]).transform(frame),
    )


def test_a_file_of_format_1_opens_whole():
    model = rf.load(Path(__file__).parents[1] / "files/saved/v1/KMeans.safetensors")
    assert model.get_params() == rf.KMeans(2, tol=0.5, refine=False, random_state=4).get_params()
    np.testing.assert_array_equal(model.cluster_centers_[model.labels_], [[1, 0], [1, 0], [9, 9]])
    assert model.inertia_ == 2
    assert [2, 0] in model.partial_fit([[4, 0]]).cluster_centers_.tolist()


def test_an_unfitted_model_is_not_saved(tmp_path):
    with pytest.raises(NotFittedError):
        rf.save(rf.KMeans(), tmp_path / "m")
    assert list(tmp_path.iterdir()) == []


def test_only_the_estimators_need_scikit_learn():
    code = """
import sys
sys.modules["sklearn"] = sys.modules["scipy"] = None
from rnnfast import *
print(kmeans([[0], [2], [10]], 2, seed=0)[2])
import rnnfast
rnnfast.KMeans
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "2.0\n"
    assert "rnnfast[sklearn]" in done.stderr.splitlines()[-1]


def test_first_centres_given_as_a_list_of_rows_are_saved(tmp_path):
    rf.save(rf.KMeans(2, init=[X[0], X[1]]).fit(X), tmp_path / "model")
    np.testing.assert_array_equal(rf.load(tmp_path / "model").init, X[:2])
