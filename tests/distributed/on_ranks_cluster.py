import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import rnnfast as rf
from mpi_support import uneven
from rnnfast._rbf import _search
from rnnfast.cluster import _dataset
from support import assert_close, assert_same_bits, normal

ROWS = 300
CLASSES = np.sort(np.arange(ROWS) % 3)  # so the first rank lacks some
X = 2 * normal(3, 6, dtype="float64")[CLASSES] + normal(ROWS, 6, seed=1, dtype="float64")
WIDE = sparse.csr_array(sparse.hstack([X, sparse.random(ROWS, 600, 0.02, random_state=0)]))
WEIGHTS = np.linspace(0, 3, ROWS)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (X, {}),
        (X.astype("float32"), {}),
        (X * np.geomspace(1e-3, 1e3, ROWS)[:, None], {"tol": 0}),
        (X, {"init": "random", "n_init": 3}),
        (X, {"tol": 0.05}),
        (WIDE, {"spherical": True}),
        (X, {"init": 100 + normal(7, 6)}),  # nearly every cluster begins empty
    ],
)
def test_kmeans_matches_one_process(comm, data, options):
    own, options = uneven(ROWS, comm), {"seed": 0, **options}
    centres, labels, inertia = rf.kmeans(data, 7, sample_weight=WEIGHTS, **options)
    ours = rf.kmeans(data[own], 7, sample_weight=WEIGHTS[own], **options, comm=comm)
    assert_close(ours[0], centres, 50 * np.finfo(data.dtype).eps)
    assert_same_bits(ours[0], comm.bcast(ours[0]))
    assert (ours[1].tolist(), ours[2]) == (labels[own].tolist(), pytest.approx(inertia))


def test_a_rank_may_have_no_rows_and_no_seed(comm):
    centres, labels, inertia = rf.kmeans(X[: ROWS * (comm.rank == 1)], 1, comm=comm)
    assert_close(centres, X.mean(0, keepdims=True), 1e-12)
    assert (len(labels), inertia) == (ROWS * (comm.rank == 1), pytest.approx(ROWS * X.var(0).sum()))


def test_the_start_from_a_sample_does_not_depend_on_the_shards(comm, monkeypatch):
    monkeypatch.setattr(_dataset, "_MIN_POOLED_ROWS", 50)
    shards = uneven(ROWS, comm), slice(ROWS * (comm.rank == 0))
    first, second = (rf.kmeans(X[own], 3, max_iter=1, seed=0, comm=comm)[0] for own in shards)
    assert_close(first, second, 1e-12)
    fitted = rf.KMeans(3, n_init=3, random_state=0).fit(X[shards[0]], comm=comm)
    assert fitted.inertia_ == pytest.approx(rf.kmeans(X, 3, n_init=3, seed=0)[2])


def test_a_fault_in_one_shard_raises_on_all(comm):
    is_second = comm.rank == 1
    for data, message in (
        (X * (np.nan if is_second else 1), "X contains NaN or infinity in row 0"),
        (X[:, is_second:], "the form of X must be the same on every rank"),
        (X.astype("f" if is_second else "d"), "the form of X must be the same on every rank"),
    ):
        for estimator in (rf.KMeans(), rf.RBFClassifier(), rf.RBFRegressor()):
            with pytest.raises(ValueError, match=message):
                estimator.fit(data, CLASSES, comm=comm)
    with pytest.raises(ValueError, match="out of all proportion"):
        rf.kmeans(np.float32([[1], [-3.4e38 * is_second]]), 1, init=[[1]], comm=comm)
    with pytest.raises(ZeroDivisionError):
        rf.KMeans(init=lambda *_, **__: 1 / 0).fit(X, comm=comm)
    with pytest.raises(ValueError, match="n_clusters must be the same on every rank"):
        rf.kmeans(X, 2 + is_second, comm=comm)
    for name, value in (("class_weight", {0: 9}), ("centers", "all"), ("alpha", -1)):
        with pytest.raises(ValueError, match=f"{name} must be the same on every rank"):
            rf.RBFClassifier(**{name: value} if is_second else {}).fit(X, CLASSES, comm=comm)


def test_columns_in_another_order_are_refused(comm):
    table = pd.DataFrame(X[:, :2], columns=["b", "a"] if comm.rank else ["a", "b"])
    for estimator in (rf.KMeans(), rf.RBFClassifier(), rf.RBFRegressor()):
        with pytest.raises(ValueError, match=r"column 0 must be the same .* rank 1 has 'b'"):
            estimator.fit(table, CLASSES, comm=comm)


def test_fit_predict_gives_a_ranks_labels_and_the_first_rank_reports(comm, capsys):
    own, model = uneven(ROWS, comm), rf.KMeans(3, random_state=0, verbose=1)
    labels = model.fit_predict(X[own], comm=comm)
    assert capsys.readouterr().out.count("Inertia") == (comm.rank == 0)
    assert labels.tolist() == model.fit_predict(X)[own].tolist()


@pytest.mark.parametrize("kind", [rf.RBFClassifier, rf.RBFRegressor])
@pytest.mark.parametrize("options", [{}, {"n_centers": 9}, {"width": "nearest"}])
def test_rows_that_several_ranks_have_give_one_centre(comm, kind, options):
    rows, own = np.random.default_rng(0).integers(0, ROWS // 9, ROWS) * 9, uneven(ROWS, comm)
    data, y = X[rows], CLASSES[rows]
    alone = kind(random_state=0, **options).fit(data, y)
    ours = kind(random_state=0, **options).fit(data[own], y[own], comm=comm)
    assert_close(np.sort(ours.centers_, 0), np.sort(alone.centers_, 0), 1e-10)
    assert_close(np.sort(ours.widths_), np.sort(alone.widths_), 1e-10)
    assert ours.alpha_ == pytest.approx(alone.alpha_)
    assert_close(ours._scores(X), alone._scores(X), 1e-5)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (X, {"class_weight": "balanced"}),
        (X, {"centers": "kmeans", "width": "radius", "direct": True}),
        (X, {"centers": "random", "width": "nearest"}),
        (X, {"centers": "all", "width": 2.0, "alpha": 0.1}),
        (X, {"n_centers": ROWS - 1}),
        (X, {"centers": X[:9], "tune": True, "tune_steps": 5, "width": 2.0, "alpha": 0.1}),
        (WIDE, {"spherical": True, "direct": True}),
    ],
)
def test_a_classifier_matches_one_process(comm, data, options):
    own, labels = uneven(ROWS, comm), np.array(["a", "bb", "ccc"])[CLASSES]
    options = {"n_centers": 12, "random_state": 0} | options
    alone = rf.RBFClassifier(**options).fit(data, labels, WEIGHTS)
    ours = rf.RBFClassifier(**options).fit(data[own], labels[own], WEIGHTS[own], comm=comm)
    assert ours.classes_.tolist() == ["a", "bb", "ccc"]
    assert_close(ours.decision_function(data), alone.decision_function(data), 1e-6)
    assert ours.temperature_ == pytest.approx(alone.temperature_, 1e-4)
    assert_same_bits(ours.coef_, comm.bcast(ours.coef_))


def test_a_regressors_output_layer_takes_in_rows_that_no_trial_saw(comm, monkeypatch):
    monkeypatch.setattr(_search, "_MAX_TRIAL_ROWS", 60)
    own, y = uneven(ROWS, comm), np.sin(X[:, :2])
    ours = rf.RBFRegressor(15, random_state=0).fit(X[own], y[own], comm=comm)
    units = rf.reference.rbf_kernel(X, ours.centers_, ours.widths_)
    units -= units.mean(0)
    weights = np.linalg.solve(units.T @ units + ours.alpha_ * np.eye(15), units.T @ y)
    assert_close(ours.predict(X), units @ weights + y.mean(0), 1e-6)


def test_refining_finds_clusters_that_lie_on_different_ranks(comm):
    means = np.stack(np.meshgrid(np.arange(6), np.arange(6)), -1).reshape(-1, 1, 2)
    clusters = means + np.random.default_rng(0).normal(0, 0.05, (36, 20, 2))
    own = np.array_split(clusters.reshape(-1, 2), comm.size)[comm.rank]
    centres, _, inertia = rf.kmeans(own, 36, init="random", n_init=1, seed=0, comm=comm)
    assert inertia == pytest.approx(np.square(clusters - clusters.mean(1, keepdims=True)).sum())
    assert_same_bits(centres, comm.bcast(centres))
