"""K-means, the Gaussian kernel, and the networks built on them."""

from rnnfast.cluster._kernel import rbf_kernel
from rnnfast.cluster._kmeans import kmeans

__all__ = ["kmeans", "rbf_kernel"]
