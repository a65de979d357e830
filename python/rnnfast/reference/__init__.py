"""The layers' maths in plain NumPy: the kernels' oracle, and the baseline for their speed."""

from rnnfast.reference._layers import forward, vjp

__all__ = ["forward", "vjp"]
