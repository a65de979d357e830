"""K-means and the Gaussian kernel. Users take them from `rnnfast`; the rest is for `_rbf`."""

from typing import TYPE_CHECKING

from rnnfast._base.lazy import lazy_getattr
from rnnfast.cluster._dataset import WeightedPoints as WeightedPoints
from rnnfast.cluster._dataset import row_weights as row_weights
from rnnfast.cluster._gpu_points import points_on as points_on
from rnnfast.cluster._gpu_points import require_dense as require_dense
from rnnfast.cluster._kernel import rbf_kernel
from rnnfast.cluster._kmeans import MAX_CLUSTERS as MAX_CLUSTERS
from rnnfast.cluster._kmeans import kmeans
from rnnfast.cluster._kmeans import solve as solve
from rnnfast.cluster._points import Points as Points
from rnnfast.cluster._points import common_dtype as common_dtype
from rnnfast.cluster._points import is_sparse as is_sparse

__all__ = ["kmeans", "rbf_kernel"]

if TYPE_CHECKING:
    from rnnfast.cluster._estimator import KMeans as KMeans
else:
    # The estimator needs scikit-learn, which the functions do not.
    __getattr__ = lazy_getattr(__name__, {"KMeans": "_estimator"})
