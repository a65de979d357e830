"""Every way of finding the nearest centres gives the labels of plain distances."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rnnfast as rf
from rnnfast._distributed import ALONE
from rnnfast.cluster import _projection
from rnnfast.cluster._points import Points


def low_rank(rows, columns, seed, rank=6):
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=(rows, rank)) @ rng.normal(size=(rank, columns))
    return signal + 0.1 * rng.normal(size=(rows, columns))


def lloyd(X, start, prune, basis=None):
    arguments = np.ones(len(X)), np.zeros(len(start)), 8, 0, False, prune, ALONE, basis, None
    return Points.of(X).lloyd(start, *arguments)


@given(
    columns=st.sampled_from([1, 2, 3, 10, 15, 16, 40, 100]),
    count=st.sampled_from([1, 2, 5, 17, 150]),
    dtype=st.sampled_from([np.float32, np.float64]),
    kind=st.sampled_from(["plain", "ties", "offset", "far value"]),
    rank=st.integers(1, 20),
    seed=st.integers(0, 99),
)
def test_bounds_and_projections_never_change_a_label(
    target, columns, count, dtype, kind, rank, seed
):
    X = low_rank(400, columns, seed)
    X = {"ties": X.round(), "offset": X + 1e4}.get(kind, X).astype(dtype)
    if kind == "far value":
        X[0, 0] = 1e9
    # Any orthonormal rows must give the right labels, however little they rule out.
    basis = np.linalg.qr(low_rank(rank, columns, seed).T)[0].T.astype(dtype, order="C")
    expected = lloyd(X, X[:count], False)
    np.testing.assert_equal(lloyd(X, X[:count], True), expected)
    np.testing.assert_equal(lloyd(X, X[:count], True, basis), expected)
    squares = np.square(X[:, None].astype(float) - expected[0]).sum(-1)
    np.testing.assert_allclose(squares[np.arange(400), expected[1]], squares.min(1), rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("seed", range(3))
def test_labels_are_right_once_most_centres_stand_still(target, dtype, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(400, 48))[rng.integers(400, size=4000)] + rng.normal(size=(4000, 48))
    X = X.round().astype(dtype)
    np.testing.assert_equal(lloyd(X, X[:256], True), lloyd(X, X[:256], False))


def test_a_projection_is_chosen_only_where_it_rules_centres_out(monkeypatch):
    monkeypatch.setattr(_projection, "_MIN_WORK", 0)
    X, noise = low_rank(1000, 200, 0), np.random.default_rng(0).normal(size=(1000, 200))
    basis = _projection.basis_for(Points.of(X), X[:256])
    np.testing.assert_allclose(basis @ basis.T, np.eye(15), atol=1e-12)
    assert _projection.basis_for(Points.of(noise), noise[:256]) is None


@pytest.mark.parametrize("columns", [3, 37])
@pytest.mark.parametrize("dtype", [np.uint8, np.float16])
@pytest.mark.parametrize("options", [{}, {"spherical": True}, {"init": "hierarchical"}], ids=str)
def test_compact_rows_give_what_float64_does(target, tmp_path, columns, dtype, options):
    np.save(tmp_path / "x", (20 * low_rank(500, columns, 0) + 128).clip(0, 255).astype(dtype))
    X = np.load(tmp_path / "x.npy", mmap_mode="r")
    ours, wide = (rf.KMeans(9, random_state=0, **options).fit(x) for x in (X, X.astype(float)))
    np.testing.assert_equal(vars(ours), vars(wide))
    np.testing.assert_array_equal(ours.transform(X), wide.transform(X.astype(float)))


def test_every_float16_is_read_exactly(target):
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)[:, None]
    finite = values[np.isfinite(values[:, 0])]
    distances = rf.KMeans(1).fit([[-7e4]]).transform(finite)
    np.testing.assert_allclose(distances, finite.astype(float) + 7e4, rtol=1e-14)
    for wrong in (np.nan, -np.inf):
        with pytest.raises(ValueError, match="row 1"):
            rf.kmeans(np.array([[0], [wrong]], np.float16), 1)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16])
def test_compact_rows_are_not_copied(dtype):
    X = np.random.default_rng(0).integers(0, 255, (4000, 512), np.uint8).astype(dtype)
    model = rf.KMeans(4, max_iter=2, random_state=0).fit(X[:9])
    tracemalloc.start()
    model.fit(X).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.size
