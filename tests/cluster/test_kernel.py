import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rnnfast as rf

sparse = pytest.importorskip("scipy.sparse")


def from_differences(X, centres, sigma):
    squared = ((X.astype(float)[:, None] - centres.astype(float)) ** 2).sum(-1)
    return np.exp(-squared / (2 * np.asarray(sigma) ** 2))


@given(
    rows=st.sampled_from([0, 1, 5, 300]),
    columns=st.sampled_from([1, 15, 17, 33, 300]),
    count=st.sampled_from([1, 15, 17, 100]),
    dtype=st.sampled_from([np.float32, np.float64]),
    one_width=st.booleans(),
    form=st.sampled_from([np.asarray, np.asfortranarray, sparse.csr_array]),
)
def test_the_kernel_and_its_twin_match_the_definition(
    target, rows, columns, count, dtype, one_width, form
):
    rng = np.random.default_rng(rows + columns)
    X, centres = (rng.normal(size=(n, columns)).clip(0).astype(dtype) for n in (rows, count))
    sigma = np.sqrt(columns) * (0.7 if one_width else rng.uniform(0.3, 2, count))
    for kernel in (rf.rbf_kernel, rf.reference.rbf_kernel):
        phi = kernel(form(X), form(centres), sigma=sigma)
        assert phi.dtype == dtype
        expected = from_differences(X, centres, sigma)
        np.testing.assert_allclose(phi, expected, atol=1e-5 if dtype == np.float32 else 1e-12)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("gap", "scale"), [(1e5, 1), (0, 1e-30), (0, 1e30)])
def test_float32_stays_accurate_far_from_the_origin(target, form, gap, scale):
    X = np.random.default_rng(0).normal(size=(200, 6)) * scale + np.arange(200)[:, None] % 2 * gap
    X = X.astype(np.float32)
    phi = rf.rbf_kernel(form(X), X[:40], 2 * scale)
    np.testing.assert_allclose(phi, from_differences(X, X[:40], 2 * scale), atol=1e-4)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_extreme_widths_give_the_limits(form, dtype):
    X = np.random.default_rng(0).normal(size=(50, 40)).clip(0).astype(dtype)
    np.testing.assert_array_equal(rf.rbf_kernel(form(X), X, 1e-300), np.eye(50))
    np.testing.assert_array_equal(rf.rbf_kernel(form(X), X, 1e300), 1)


def test_a_marker_for_missing_data_is_refused_before_it_spoils_other_rows():
    X = np.random.default_rng(0).normal(size=(50, 4)).astype(np.float32)
    expected = rf.rbf_kernel(X, X[:5])
    X[9, 2] = -1e20
    np.testing.assert_allclose(rf.rbf_kernel(X, X[:5])[:9], expected[:9], atol=1e-6)
    X[9, 2] = -3.4e38
    with pytest.raises(ValueError, match="out of all proportion to the centres in row 9"):
        rf.rbf_kernel(X, X[:5])


def test_a_rows_result_does_not_depend_on_its_batch():
    X = np.random.default_rng(0).normal(size=(600, 30)).astype(np.float32)
    X[0] *= 1000
    np.testing.assert_array_equal(
        rf.rbf_kernel(X, X[1:50], 4)[7:8], rf.rbf_kernel(X[7:8], X[1:50], 4)
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"centers": np.ones((2, 4))}, r"centers has shape \(2, 4\).*3 columns"),
        ({"centers": np.ones((0, 3))}, "at least one row"),
        ({"centers": [[0, 0, 0], [0, np.inf, 0]]}, "centers contains NaN or infinity in row 1"),
        ({"sigma": [1, 2, 3]}, r"sigma has shape \(3,\)"),
        ({"sigma": [1, 0]}, "sigma must be finite and above 0, got 0"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        rf.rbf_kernel(**{"X": np.ones((4, 3)), "centers": np.ones((2, 3))} | arguments)
