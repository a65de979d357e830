"""K-means, the Gaussian kernel and the estimators, against the reference and the CPU."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import rnnfast as rf
from gpu_backend import emulated
from rnnfast._base.host import gpu_library_name, to_host
from rnnfast.cluster._gpu_points import points_on
from support import assert_close, assert_same_bits, normal

every_dtype = pytest.mark.parametrize("dtype", ["float32", "float64"])


def blobs(rows, columns, count, dtype="float32", seed=0):
    centres = 4 * normal(count, columns, seed=seed + 1, dtype=dtype)
    return centres[np.arange(rows) % count] + normal(rows, columns, seed=seed, dtype=dtype)


@every_dtype
@given(rows=st.integers(0, 300), columns=st.integers(1, 40), count=st.integers(1, 140))
def test_the_kernel(dtype, rows, columns, count):
    X, centres = normal(rows, columns, dtype=dtype), normal(count, columns, seed=1, dtype=dtype)
    sigma = np.linspace(1, 2, count) * columns**0.5
    found = rf.rbf_kernel(X, centres, sigma, device="cuda")
    assert found.dtype == dtype
    assert_close(found, rf.reference.rbf_kernel(X, centres, sigma), 20 * np.finfo(dtype).eps)


@pytest.mark.filterwarnings("ignore:only .* clusters have points")
@given(
    rows=st.integers(80, 300),
    columns=st.integers(2, 20) | st.just(135),
    count=st.integers(1, 9) | st.just(70),
    steps=st.integers(1, 4),
    weighted=st.booleans(),
    spherical=st.booleans(),
)
def test_lloyds_steps(rows, columns, count, steps, weighted, spherical):
    X = normal(rows, columns, dtype="float64")
    weights = np.arange(rows) % 4 if weighted else None
    options = {"init": normal(count, columns, seed=1), "max_iter": steps, "tol": 0}
    options |= {"sample_weight": weights, "spherical": spherical}
    expected = rf.reference.kmeans(X, count, **options)
    assert_close(rf.kmeans(X, count, device="cuda", **options), expected, 1e-10, floor=1)


@every_dtype
@pytest.mark.parametrize("tol", [0, 0.002])
def test_it_stops_when_the_cpu_does(dtype, tol):
    X = blobs(2100, 3, 4, dtype)
    ours, theirs = (rf.KMeans(6, init=X[:6], tol=tol, device=d).fit(X) for d in ("cuda", "cpu"))
    assert ours.n_iter_ == theirs.n_iter_ > 3
    assert_same_bits(ours.labels_, theirs.labels_)
    assert_close(ours.cluster_centers_, theirs.cluster_centers_, 1e-6)


def test_the_estimators_other_methods_and_its_file(tmp_path):
    X, results = blobs(300, 4, 5), []
    for device in ("cpu", "cuda"):
        model = rf.KMeans(5, init=X[:5], device=device)
        for batch in (X[:200], X[200:203], X[203:]):
            model.partial_fit(batch)
        results.append(
            [model.cluster_centers_, model.predict(X), model.transform(X), model.score(X)]
        )
    assert_close(*results, 1e-5)
    rf.save(model, tmp_path / "m.safetensors")
    assert rf.load(tmp_path / "m.safetensors").device == "cpu"


def test_of_equally_near_centres_the_first_wins():
    model = rf.KMeans(1, device="cuda").fit(np.zeros((1, 1), "float32"))
    model.cluster_centers_ = np.float32([[9]] * 3 + [[1], [-1]] * 70)
    assert model.predict(np.float32([[0], [-1], [9]])).tolist() == [3, 4, 0]


@pytest.mark.parametrize(("offset", "scale"), [(1e5, 1), (0, 1e-30), (0, 1e30)])
def test_any_offset_or_scale(offset, scale):
    X = (blobs(200, 3, 4, "float64") * scale + offset).astype("float32")
    expected = rf.kmeans(X.astype("float64"), 4, init=X[:4])[2]
    assert rf.kmeans(X, 4, init=X[:4], device="cuda")[2] == pytest.approx(expected, 1e-3, 0)


@every_dtype
def test_seeding_finds_every_blob_and_repeats(dtype):
    X = blobs(4500, 20, 9, dtype)[np.argsort(np.arange(4500) % 9)]
    first, second = (rf.kmeans(X, 9, seed=0, device="cuda") for _ in range(2))
    assert_same_bits(first, second)
    assert np.bincount(first[1]).tolist() == [500] * 9


def test_seeds_are_drawn_by_weight_times_squared_distance():
    X, weights = np.zeros((300, 1), "float32"), np.zeros(300)
    X[[5, 140, 299], 0], weights[[5, 140, 299]] = (0, 1, 3), (1, 0.5, 0.25)
    points, draws = points_on("cuda", X), 400
    found = Counter(tuple(points.choose_seeds(weights, 2, 1, seed)) for seed in range(draws))
    assert len(found) == 6
    for (first, second), count in found.items():
        masses = weights * (X[:, 0] - X[first]) ** 2
        expected = draws * weights[first] / weights.sum() * masses[second] / masses.sum()
        assert abs(count - expected) < 3.5 * expected**0.5


def test_too_few_distinct_points():
    X = np.tile(normal(3, 2), (10, 1))
    with pytest.warns(RuntimeWarning, match="only 3 of 5 clusters"):
        centres, _, inertia = rf.kmeans(X, 5, seed=0, device="cuda")
    assert inertia == 0
    assert {tuple(row) for row in centres} == {tuple(row) for row in X}


@pytest.mark.parametrize("spherical", [False, True])
def test_gpu_arrays(upload, spherical):
    X, options = blobs(150, 3, 4), {"seed": 0, "spherical": spherical, "device": "cuda"}
    on_gpu, weights = upload(X), np.arange(150) % 3
    centres, labels, inertia = rf.kmeans(on_gpu, 4, sample_weight=upload(weights), **options)
    model = rf.KMeans(4, init=centres, spherical=spherical, device="cuda").fit(
        on_gpu, None, weights
    )
    kernel = rf.rbf_kernel(on_gpu, centres, upload(np.ones(4)), device="cuda")
    found = [centres, labels, model.predict(on_gpu), kernel]
    assert gpu_library_name(model.fit_predict(on_gpu))
    assert {gpu_library_name(array) for array in found} == {gpu_library_name(on_gpu)}

    means, nearest, expected = rf.kmeans(X, 4, sample_weight=weights, **options)
    assert_close(
        [to_host(a) for a in found], [means, nearest, nearest, rf.rbf_kernel(X, means)], 1e-4
    )
    assert inertia == pytest.approx(expected, 1e-5)
    with pytest.raises(TypeError, match="X is in GPU memory"):
        rf.kmeans(on_gpu, 4)
    for data in ((on_gpu, X[:, 0]), (X, on_gpu[:, 0])):
        with pytest.raises(TypeError, match="takes X and y in host memory"):
            rf.RBFRegressor(device="cuda").fit(*data)


@pytest.mark.parametrize("kind", ["RBFClassifier", "RBFRegressor"])
def test_networks(kind):
    X, y = blobs(200, 3, 3), np.arange(200) % 3
    model = getattr(rf, kind)(9, random_state=0, device="cuda").fit(X, y)
    assert model.score(X, y) > getattr(rf, kind)(9, random_state=0).fit(X, y).score(X, y) - 0.05
    on_gpu = model.predict(X)
    assert_close(on_gpu, model.set_params(device="cpu").predict(X), 1e-3)


@emulated
def test_networks_use_the_gpu_to_fit_and_to_predict(controls):
    X = blobs(60, 3, 3)
    model = rf.RBFRegressor(3, width=1.0, alpha=1.0, device="cuda").fit(X, X[:, 0])
    assert controls.launches > 10
    controls.launches = 0
    model.predict(X)
    assert controls.launches > 0


def test_mistakes():
    X = normal(400, 3)
    spoiled = X.copy()
    spoiled[[170, 399], 1] = np.nan, np.inf
    with pytest.raises(ValueError, match="X contains NaN or infinity in row 170"):
        rf.kmeans(spoiled, 2, device="cuda")
    with pytest.raises(ValueError, match="centers contains NaN or infinity in row 1"):
        rf.rbf_kernel(X, spoiled[-2:], device="cuda")
    with pytest.raises(ValueError, match="out of all proportion to the centres in row 0"):
        rf.rbf_kernel(X * 1e30, X[:2], device="cuda")
    with pytest.raises(ValueError, match="device must be"):
        rf.KMeans(device="gpu").fit(X)
    for model in (rf.KMeans(device="cuda"), rf.RBFRegressor(device="cuda")):
        assert not model.__sklearn_tags__().input_tags.sparse
        with pytest.raises(ValueError, match="X is sparse"):
            model.fit(sparse.csr_array(X), X[:, 0])
