"""The pointwise operations of a graph that NumPy lacks."""

from __future__ import annotations

from typing import Any

from rnnfast._tracer import apply


def sigmoid(x: Any) -> Any:
    """Return the logistic function 1 / (1 + exp(-x)).

    Parameters
    ----------
    x : array_like
        Any real values.

    Returns
    -------
    ndarray
        The function of each element.

    Examples
    --------
    >>> import rnnfast as rf
    >>> rf.ops.sigmoid([0.0, -1000.0]).tolist()
    [0.5, 0.0]
    """
    return apply("sigmoid", x=x)


def softplus(x: Any) -> Any:
    """Return log(1 + exp(x)), without overflow.

    Parameters
    ----------
    x : array_like
        Any real values.

    Returns
    -------
    ndarray
        The function of each element.

    Examples
    --------
    >>> import rnnfast as rf
    >>> rf.ops.softplus([-1000.0, 1000.0]).tolist()
    [0.0, 1000.0]
    """
    return apply("softplus", x=x)


def relu(x: Any) -> Any:
    """Return max(x, 0). Its gradient at zero is 0, where that of `np.maximum(x, 0)` is a half.

    Parameters
    ----------
    x : array_like
        Any real values.

    Returns
    -------
    ndarray
        The function of each element.

    Examples
    --------
    >>> import rnnfast as rf
    >>> rf.ops.relu([-2.0, 3.0]).tolist()
    [0.0, 3.0]
    """
    return apply("relu", x=x)


def erf(x: Any) -> Any:
    """Return the error function.

    Parameters
    ----------
    x : array_like
        Any real values.

    Returns
    -------
    ndarray
        The function of each element.

    Examples
    --------
    >>> import rnnfast as rf
    >>> rf.ops.erf([0.0, 1.0]).round(4).tolist()
    [0.0, 0.8427]
    """
    return apply("erf", x=x)


def stop_gradient(x: Any) -> Any:
    """Return x as a constant, through which no gradient flows.

    Parameters
    ----------
    x : array_like
        Any real values.

    Returns
    -------
    ndarray
        The same values.

    Examples
    --------
    >>> import numpy as np
    >>> import rnnfast as rf
    >>> layer = rf.scan(lambda p, x, h: (x * rf.ops.stop_gradient(x), h), {}, 1, 1)
    >>> y, h, backward = layer.vjp([[3.0]])
    >>> y.item(), backward(np.ones_like(y)).x.item()
    (9.0, 3.0)
    """
    return apply("stop_gradient", x=x)


def custom_gradient(value: Any, x: Any, slope: Any = 1.0) -> Any:
    """Return `value`, but backpropagate as if its derivative with respect to x were `slope`.

    This gives a spike its surrogate gradient. With the default slope, it is the straight-through
    estimator.

    Parameters
    ----------
    value : array_like
        The result. No gradient flows into it.
    x : array_like
        What receives the result's gradient, multiplied by the slope.
    slope : array_like, default 1.0
        The derivative at each element. No gradient flows into it.

    Returns
    -------
    ndarray
        `value` as real numbers, broadcast against the other two.

    Examples
    --------
    >>> import numpy as np
    >>> import rnnfast as rf
    >>> def step(p, x, h):
    ...     return rf.ops.custom_gradient(x > 0, x, slope=1 / (1 + abs(x)) ** 2), h
    >>> y, h, backward = rf.scan(step, {}, 1, 1).vjp([[1.0]])
    >>> y.item(), backward(np.ones_like(y)).x.item()
    (1.0, 0.25)
    """
    return apply("custom_gradient", value=value, x=x, slope=slope)
