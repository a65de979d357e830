"""The Gaussian RBF kernel."""

from __future__ import annotations

from typing import Any

import numpy as np

from rnnfast._base import checks
from rnnfast._base.host import to_host
from rnnfast._base.types import Array
from rnnfast.cluster._gpu_points import points_on
from rnnfast.cluster._points import common_dtype


def rbf_kernel(X: Any, centers: Any, sigma: Any = 1.0, *, device: str = "cpu") -> Array:
    """exp(-|x - c|² / (2 σ²)) for each row x of X and c of `centers`, as (len(X), len(centers)).

    X is dense or sparse. `sigma` is one width, or one for each centre. The result is float32 if X
    and `centers` both are, and otherwise float64. With `device="cuda"`, X must be dense, and may
    be a CuPy array or a CUDA tensor.
    """
    points = points_on(device, X, common_dtype(X, centers))
    centres = points.matching("centers", centers)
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
