"""The activations that are built from the graph's operations. Their gradients are PyTorch's."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rnnfast._base import checks
from rnnfast._base.docstrings import filled
from rnnfast._tracer import as_operand
from rnnfast.ops._pointwise import erf, sigmoid, stop_gradient

_SECTIONS = {
    "x": """
    x : array_like
        Any real values.
    """,
    "axis": """
    axis : int, default -1
        The axis whose entries compete. In a step, it cannot be the batch.
    """,
    "returns": """
    ndarray
        It has the shape of x.
    """,
}


@filled(**_SECTIONS)
def leaky_relu(x: Any, slope: Any = 0.01) -> Any:
    """Return x where it is positive, and `slope * x` elsewhere.

    Parameters
    ----------
    $x
    slope : array_like, default 0.01
        With a weight as the slope, this is PReLU.

    Returns
    -------
    $returns

    Examples
    --------
    >>> import rnnfast as rf
    >>> rf.ops.leaky_relu([-2.0, 3.0], 0.25).tolist()
    [-0.5, 3.0]
    """
    x = as_operand("x", x)
    return np.where(x > 0, x, x * slope)


@filled(**_SECTIONS)
def elu(x: Any, alpha: float = 1.0) -> Any:
    """Return x where it is positive, and `alpha * (exp(x) - 1)` elsewhere.

    Parameters
    ----------
    $x
    alpha : float, default 1.0
        The result tends to `-alpha` as x falls.

    Returns
    -------
    $returns

    Examples
    --------
    >>> import rnnfast as rf
    >>> rf.ops.elu([-1000.0, 1000.0]).tolist()
    [-1.0, 1000.0]
    """
    x = as_operand("x", x)
    below = np.expm1(np.where(x > 0, 0, x))
    return np.where(x > 0, x, below if alpha == 1 else alpha * below)


@filled(**_SECTIONS)
def gelu(x: Any, approximate: str = "none") -> Any:
    """Return x times the standard normal distribution function of x.

    Parameters
    ----------
    $x
    approximate : {"none", "tanh"}, default "none"
        Whether to use the approximation of Hendrycks and Gimpel (2016), as GPT-2 does.

    Returns
    -------
    $returns

    Examples
    --------
    >>> import rnnfast as rf
    >>> rf.ops.gelu([0.0, 1.0]).round(4).tolist()
    [0.0, 0.8413]
    """
    x = as_operand("x", x)
    if checks.choice("approximate", approximate, ("none", "tanh")) == "tanh":
        return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return 0.5 * x * (1 + erf(x * math.sqrt(0.5)))


@filled(**_SECTIONS)
def silu(x: Any) -> Any:
    """Return `x * sigmoid(x)`, which is also called swish.

    Parameters
    ----------
    $x

    Returns
    -------
    $returns

    Examples
    --------
    >>> import rnnfast as rf
    >>> rf.ops.silu([0.0, 1000.0]).tolist()
    [0.0, 1000.0]
    """
    return as_operand("x", x) * sigmoid(x)


def _shifted(x: Any, axis: int) -> Any:
    x = as_operand("x", x)
    return x - stop_gradient(x.max(axis, keepdims=True))


@filled(**_SECTIONS)
def softmax(x: Any, axis: int = -1) -> Any:
    """Return `exp(x)` divided by its sum along an axis, without overflow.

    Parameters
    ----------
    $x
    $axis

    Returns
    -------
    $returns

    Examples
    --------
    >>> import rnnfast as rf
    >>> rf.ops.softmax([1000.0, 1000.0]).tolist()
    [0.5, 0.5]
    """
    powers = np.exp(_shifted(x, axis))
    return powers / powers.sum(axis, keepdims=True)


@filled(**_SECTIONS)
def log_softmax(x: Any, axis: int = -1) -> Any:
    """Return the logarithm of `softmax`, which stays finite where that would be zero.

    Parameters
    ----------
    $x
    $axis

    Returns
    -------
    $returns

    Examples
    --------
    >>> import rnnfast as rf
    >>> rf.ops.log_softmax([0.0, 1000.0]).tolist()
    [-1000.0, 0.0]
    """
    shifted = _shifted(x, axis)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))
