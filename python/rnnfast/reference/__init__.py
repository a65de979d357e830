"""The maths in plain NumPy: the kernels' oracle, and the baseline for their speed."""

from rnnfast.reference._cluster import kmeans, rbf_kernel
from rnnfast.reference._layers import forward, vjp
from rnnfast.reference._masks import kept as kept

__all__ = ["forward", "kmeans", "rbf_kernel", "vjp"]


def __dir__() -> list[str]:
    return __all__
