"""The Gaussian RBF kernel."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from rnnfast._base import checks
from rnnfast._base.host import to_host
from rnnfast._base.types import Array, Matrix
from rnnfast.cluster._gpu_points import points_on
from rnnfast.cluster._points import common_dtype

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


def rbf_kernel(X: Matrix, centers: Matrix, sigma: ArrayLike = 1.0, *, device: str = "cpu") -> Array:
    """Compute the Gaussian kernel exp(-|x - c|² / (2 σ²)) for each row x and centre c.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        One point in each row. With a CUDA device, X must be dense, and may be a CuPy array or a
        CUDA tensor.
    centers : array-like or sparse matrix of shape (n_centers, n_features)
        One centre in each row. Sparse centres are made dense.
    sigma : float or array-like of shape (n_centers,), default 1.0
        The width σ of all the centres, or of each. It must be above 0. scikit-learn's `gamma` is
        1 / (2 σ²).
    device : str, default "cpu"
        Where to compute: "cpu", "cuda" or "cuda:N".

    Returns
    -------
    ndarray of shape (n_samples, n_centers)
        float32 if X and `centers` both are, and otherwise float64. If X is in GPU memory, the
        result is an array of X's library.

    Raises
    ------
    ValueError
        If X holds NaN or infinity. The message names the row.

    Examples
    --------
    >>> import rnnfast as rf
    >>> rf.rbf_kernel([[0, 0], [3, 4]], [[0, 0]], sigma=5).round(3).tolist()
    [[1.0], [0.607]]
    """
    points = points_on(device, X, common_dtype(X, centers))
    centres = points.checked_centres("centers", centers)
    sigma = to_host(sigma)
    widths = checks.reals("sigma", sigma, np.dtype(np.float64))
    if np.ndim(sigma) == 0:
        widths = np.full(len(centres), widths.item())
    checks.require_shape("sigma", widths, (len(centres),))
    wrong = widths[~(np.isfinite(widths) & (widths > 0))]
    if wrong.size:
        raise ValueError(f"sigma must be finite and above 0, got {wrong[0]}")
    values: Array = points.pairwise(centres, widths)
    return values
