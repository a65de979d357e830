import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rnnfast as rf
from rnnfast import _core
from rnnfast.cluster import WeightedPoints, solve
from rnnfast.cluster._points import Points
from support import IS_INTERRUPTED, run_python

sparse = pytest.importorskip("scipy.sparse")
cluster = pytest.importorskip("sklearn.cluster")


def blobs(rows, columns, count, seed=0, spread=0.5, dtype=np.float64):
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(count, columns))
    noise = spread * rng.normal(size=(rows, columns))
    return (centres[rng.integers(count, size=rows)] + noise).astype(dtype)


def squared_distances(X, centres):
    return ((X.astype(float)[:, None] - centres.astype(float)) ** 2).sum(-1)


def assert_same_bits(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)


@given(
    columns=st.sampled_from([2, 7, 16, 33, 70]),
    count=st.sampled_from([1, 2, 15, 17, 70, 100]),
    seed=st.integers(0, 99),
    as_sparse=st.booleans(),
    weighted=st.booleans(),
    spherical=st.booleans(),
)
def test_a_run_matches_the_reference(target, columns, count, seed, as_sparse, weighted, spherical):
    X = blobs(300, columns, 9, seed)
    X[:, 2:][np.abs(X[:, 2:]) < 0.5] = 0
    weights = np.random.default_rng(seed).integers(0, 4, 300) if weighted else None
    start = blobs(count, columns, 9, seed + 1)
    options = {"init": start, "sample_weight": weights, "spherical": spherical}
    centres, labels, inertia = rf.kmeans(sparse.csr_array(X) if as_sparse else X, count, **options)
    expected = rf.reference.kmeans(X, count, **options)
    np.testing.assert_array_equal(labels, expected[1])
    np.testing.assert_allclose(centres, expected[0], atol=1e-10)
    assert inertia == pytest.approx(expected[2], rel=1e-10)


@pytest.mark.parametrize("kmeans", [rf.kmeans, rf.reference.kmeans])
@pytest.mark.parametrize("tol", [0, 0.02])
def test_a_run_matches_scikit_learn(kmeans, tol):
    X = blobs(2000, 5, 30)
    theirs = cluster.KMeans(20, init=X[:20], tol=tol).fit(X)
    centres, labels, inertia = kmeans(X, 20, init=X[:20], tol=tol)
    np.testing.assert_array_equal(labels, theirs.labels_)
    np.testing.assert_allclose(centres, theirs.cluster_centers_, atol=1e-10)
    assert inertia == pytest.approx(theirs.inertia_)


@given(
    columns=st.sampled_from([1, 3, 24, 100]),
    count=st.sampled_from([2, 20, 130, 300]),
    seed=st.integers(0, 99),
    dtype=st.sampled_from([np.float32, np.float64]),
    with_ties=st.booleans(),
    as_sparse=st.booleans(),
)
def test_pruning_changes_no_bit(target, columns, count, seed, dtype, with_ties, as_sparse):
    X = blobs(1200, columns, 50, seed, 1, dtype)
    X = X.round() if with_ties else X
    problem = WeightedPoints(Points.of(sparse.csr_array(X) if as_sparse else X), None, False)
    pruned, plain = (problem.lloyd(X[:count], np.zeros(count), 30, 0, on) for on in (True, False))
    assert_same_bits(pruned, plain)
    squared = squared_distances(X, pruned.centres)
    assert (squared[np.arange(len(X)), pruned.labels] <= squared.min(1) * (1 + 1e-5)).all()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_thread_count_changes_no_bit(form):
    X = form(blobs(8000, 40, 100, dtype=np.float32))
    results = []
    for threads in (1, 2, 8):
        rf.set_num_threads(threads)
        results.append(rf.kmeans(X, 140, seed=3))
    for result in results[1:]:
        assert_same_bits(result, results[0])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("offset", "scale"), [(0, 1e-30), (0, 1e30), (1e4, 1), (-1e34, 1e31), ("apart", 1)]
)
def test_float32_of_any_offset_or_scale_clusters_as_float64(target, form, offset, scale):
    X = blobs(1500, 20, 12) * scale
    X = (X + (np.arange(1500)[:, None] % 2 * 1e5 if offset == "apart" else offset)).astype("f4")
    centres, labels, inertia = rf.kmeans(form(X), 24, seed=0, tol=0)
    expected = rf.kmeans(X.astype(float), 24, init=centres, tol=0)[2]
    assert centres.dtype == np.float32
    assert inertia == pytest.approx(expected, rel=1e-3, abs=0)
    assert inertia < 1.05 * rf.kmeans(X.astype(float), 24, seed=0, tol=0)[2]
    np.testing.assert_array_equal(_core.nearest(Points.of(form(X)), centres)[0], labels)


@pytest.mark.parametrize("kmeans", [rf.kmeans, rf.reference.kmeans])
def test_greedy_starts_are_as_good_as_scikit_learns(kmeans):
    X = blobs(2000, 8, 40, spread=0.1)
    ours = np.mean([kmeans(X, 40, max_iter=1, seed=seed)[2] for seed in range(20)])
    theirs = [cluster.KMeans(40, max_iter=1, random_state=seed).fit(X) for seed in range(20)]
    assert ours < 1.1 * np.mean([model.inertia_ for model in theirs])
    assert ours < kmeans(X, 40, init="random", n_init=1, max_iter=1, seed=0)[2] / 2


def test_seeds_follow_the_squared_distance_law():
    line = np.array([0.0, 1, 3, 7])
    chance = np.zeros(4)  # of being the one point that three draws leave out
    for first, second, third in np.ndindex(4, 4, 4):
        before = (line - line[first]) ** 2
        after = np.minimum(before, (line - line[second]) ** 2)
        if len({first, second, third}) == 3:
            odds = before[second] / before.sum() * after[third] / after.sum() / 4
            chance[6 - first - second - third] += odds
    points = Points.of(line[:, None])
    left = [6 - sum(_core.choose_seeds(points, np.ones(4), 3, 1, seed)) for seed in range(4000)]
    np.testing.assert_allclose(np.bincount(left, minlength=4) / 4000, chance, atol=0.025)


def test_weights_equal_repeated_rows_in_any_order():
    X, rng = blobs(200, 4, 10), np.random.default_rng(0)
    weights = rng.integers(0, 4, 200)
    weighted = rf.kmeans(X, 7, sample_weight=weights, seed=1)
    repeated = rf.kmeans(rng.permutation(X.repeat(weights, 0)), 7, seed=1)
    np.testing.assert_allclose(weighted[0], repeated[0], atol=1e-12)
    assert weighted[2] == pytest.approx(repeated[2])


def test_restarts_keep_the_best_run():
    X = blobs(500, 4, 30, spread=0.1)
    options = {"init": "random", "refine": False, "seed": 0}
    inertias = [rf.kmeans(X, 30, n_init=runs, **options)[2] for runs in (1, 3, 30)]
    assert inertias[0] >= inertias[1] > inertias[2]


def test_empty_clusters_take_far_points():
    X = blobs(300, 3, 6)
    assert len(set(rf.kmeans(X, 6, init=np.full((6, 3), 50.0))[1])) == 6


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_too_few_distinct_points_stop_at_once_with_a_warning(form, dtype, init):
    X = form(np.tile(blobs(3, 5, 3, dtype=dtype), (333, 1)))
    with pytest.warns(RuntimeWarning, match="only 3 of 5"):
        centres, _, inertia = rf.kmeans(X, 5, init=init, seed=0, tol=0)
    assert np.isfinite(centres).all()
    assert inertia < 1e-9
    assert solve(WeightedPoints(Points.of(X), None, False), 5, init, 1, 300, 0, 0).steps < 10


@pytest.mark.parametrize("spherical", [False, True])
def test_untidy_sparse_input_equals_dense(spherical):
    X = blobs(120, 9, 5)
    X[np.abs(X) < 0.7] = X[::10] = X[-1] = 0
    tidy = sparse.csr_array(X)
    rows = np.split(np.arange(tidy.nnz), tidy.indptr[1:-1])
    twice_reversed = np.concatenate([np.tile(row[::-1], 2) for row in rows])
    indices, starts = (
        tidy.indices[twice_reversed].astype(np.int64),
        2 * tidy.indptr.astype(np.int64),
    )
    untidy = sparse.csr_array((tidy.data[twice_reversed] / 2, indices, starts), X.shape)
    expected = rf.kmeans(X, 5, seed=0, spherical=spherical)
    for matrix in (untidy, tidy.tocoo(), sparse.csc_matrix(X)):
        centres, _, inertia = rf.kmeans(matrix, 5, seed=0, spherical=spherical)
        np.testing.assert_allclose(centres, expected[0], atol=1e-12)
        assert inertia == pytest.approx(expected[2])
    assert untidy.nnz == 2 * tidy.nnz


def test_spherical_clusters_ignore_length():
    X = blobs(200, 6, 4, spread=0.1, dtype=np.float32)
    lengths = 10.0 ** np.random.default_rng(0).integers(-30, 30, (200, 1))
    centres, labels, _ = rf.kmeans(X * lengths.astype("f4"), 4, spherical=True, seed=0)
    np.testing.assert_allclose(np.linalg.norm(centres, axis=1), 1, rtol=1e-6)
    np.testing.assert_array_equal(labels, rf.kmeans(X, 4, spherical=True, seed=0)[1])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("options", [{}, {"spherical": True}, {"init": "random"}])
def test_a_value_that_is_not_finite_is_reported_with_its_row(form, value, options):
    X = blobs(3000, 3, 2)
    X[2047, 1] = value
    with pytest.raises(ValueError, match="X contains NaN or infinity in row 2047"):
        rf.kmeans(form(X), 2, **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": np.ones(5)}, r"X has shape \(5,\)"),
        ({"X": np.ones((5, 0))}, r"X has shape \(5, 0\)"),
        ({"X": np.ones((0, 2))}, "X has no rows"),
        ({"X": [["a"]]}, "X must be an array of real numbers"),
        ({"n_clusters": 0}, "n_clusters must be at least 1"),
        ({"n_clusters": 6}, "n_clusters is 6"),
        ({"init": "best"}, "init must be one of"),
        ({"init": np.ones((3, 2))}, r"init has shape \(3, 2\)"),
        ({"init": np.full((2, 2), np.nan)}, "NaN or infinity in row 0"),
        ({"n_init": "many"}, "n_init must be an integer"),
        ({"tol": -1}, "tol must be at least 0"),
        ({"sample_weight": [1, 1]}, r"sample_weight has shape \(2,\)"),
        ({"sample_weight": [1, 1, -1, 1, 1]}, "-1.0 in row 2"),
        ({"sample_weight": 0}, "zero in every row"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rf.kmeans(**{"X": blobs(5, 2, 2), "n_clusters": 2} | arguments)


@pytest.mark.parametrize("index", [-1, 3, 2**32])
def test_a_sparse_index_outside_the_matrix_is_refused(index):
    X = sparse.csr_array(np.eye(3))
    X.indices = np.array([0, 1, index])
    with pytest.raises(ValueError, match="outside its columns"):
        rf.kmeans(X, 2)


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("count", "call"),
    [
        (20_000, "choose_seeds(points, weights, count, 8, 0)"),
        (20_000, "lloyd(points, X[:count], weights, np.zeros(count), 100, 0, False, True, *rest)"),
        (64, "lloyd(points, X[:count], weights, np.zeros(count), 10**6, 0, False, False, *rest)"),
    ],
    ids=["seeding", "long steps", "many short steps"],
)
def test_ctrl_c_stops_a_long_fit(count, call):
    # The kernels are called directly: any Python between two of them would take the signal.
    code = f"""
    import numpy as np
    from rnnfast import _core
    from rnnfast._distributed import ALONE
    from rnnfast.cluster._points import Points

    X = np.random.default_rng(0).random((200_000, 32), np.float32)
    points, weights, count = Points.of(X), np.ones(len(X)), {count}
    rest = ALONE, None, None
    print(is_interrupted(lambda: _core.{call}))
    """
    assert run_python(IS_INTERRUPTED + code) == "True"
