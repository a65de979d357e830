"""The maths in plain NumPy: the kernels' oracle, and the baseline for their speed."""

from rnnfast.reference._cells import CELLS as CELLS
from rnnfast.reference._cluster import kmeans, rbf_kernel
from rnnfast.reference._layers import forward, vjp
from rnnfast.reference._stack import skip as skip
from rnnfast.reference._step import ALL as ALL
from rnnfast.reference._step import EPSILON as EPSILON
from rnnfast.reference._step import Step as Step
from rnnfast.reference._step import Weights as Weights
from rnnfast.reference._step import sigmoid as sigmoid

__all__ = ["forward", "kmeans", "rbf_kernel", "vjp"]


def __dir__() -> list[str]:
    return __all__
