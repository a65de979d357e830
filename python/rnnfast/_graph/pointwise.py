"""The pointwise operations of a graph, in NumPy. The engine's are in csrc/graph/opcodes.h."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Pointwise(NamedTuple):
    """`backward(d, y, *operands)` gives each operand's gradient, or None if it has none."""

    operands: int
    forward: Callable[..., Any]
    backward: Callable[..., tuple[Any, ...]]


def _sigmoid(a: Any) -> Any:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-a))


def _erf(a: Any) -> Any:
    return np.vectorize(math.erf, otypes=[a.dtype])(a)


def _comparison(compare: np.ufunc) -> Pointwise:
    return Pointwise(2, lambda a, b: compare(a, b).astype(a.dtype), lambda *_: (None, None))


def _if_larger(d: Any, a: Any, b: Any) -> Any:
    return np.where(a < b, 0, np.where(a == b, d / 2, d))


def _power_backward(d: Any, y: Any, a: Any, b: Any) -> tuple[Any, Any]:
    return d * np.where(b != 0, b * a ** (b - 1), 0), d * np.where(a != 0, y * np.log(a), 0)


POINTWISE = {
    "add": Pointwise(2, np.add, lambda d, y, a, b: (d, d)),
    "subtract": Pointwise(2, np.subtract, lambda d, y, a, b: (d, -d)),
    "multiply": Pointwise(2, np.multiply, lambda d, y, a, b: (d * b, d * a)),
    "divide": Pointwise(2, np.divide, lambda d, y, a, b: (d / b, -d / b * y)),
    "negative": Pointwise(1, np.negative, lambda d, y, a: (-d,)),
    "maximum": Pointwise(
        2, np.maximum, lambda d, y, a, b: (_if_larger(d, a, b), _if_larger(d, b, a))
    ),
    "minimum": Pointwise(
        2, np.minimum, lambda d, y, a, b: (_if_larger(d, b, a), _if_larger(d, a, b))
    ),
    "absolute": Pointwise(1, np.abs, lambda d, y, a: (d * np.sign(a),)),
    "relu": Pointwise(1, lambda a: np.maximum(a, 0), lambda d, y, a: (np.where(y <= 0, 0, d),)),
    "less": _comparison(np.less),
    "less_equal": _comparison(np.less_equal),
    "equal": _comparison(np.equal),
    "not_equal": _comparison(np.not_equal),
    "where": Pointwise(
        3, np.where, lambda d, y, a, b, c: (None, np.where(a, d, 0), np.where(a, 0, d))
    ),
    "power": Pointwise(2, np.power, _power_backward),
    "sqrt": Pointwise(1, np.sqrt, lambda d, y, a: (d / (y + y),)),
    "exp": Pointwise(1, np.exp, lambda d, y, a: (d * y,)),
    "expm1": Pointwise(1, np.expm1, lambda d, y, a: (d * (1 + y),)),
    "log": Pointwise(1, np.log, lambda d, y, a: (d / a,)),
    "log1p": Pointwise(1, np.log1p, lambda d, y, a: (d / (1 + a),)),
    "sin": Pointwise(1, np.sin, lambda d, y, a: (d * np.cos(a),)),
    "cos": Pointwise(1, np.cos, lambda d, y, a: (-d * np.sin(a),)),
    "erf": Pointwise(1, _erf, lambda d, y, a: (d * (2 / math.sqrt(math.pi)) * np.exp(-a * a),)),
    "tanh": Pointwise(1, np.tanh, lambda d, y, a: (d * (1 - y * y),)),
    "sigmoid": Pointwise(1, _sigmoid, lambda d, y, a: (d * y * (1 - y),)),
    "softplus": Pointwise(
        1,
        lambda a: np.maximum(a, 0) + np.log1p(np.exp(-np.abs(a))),
        lambda d, y, a: (d * _sigmoid(a),),
    ),
    "stop_gradient": Pointwise(1, np.positive, lambda *_: (None,)),
    "custom_gradient": Pointwise(
        3,
        lambda *operands: np.broadcast_arrays(*operands)[0].copy(),
        lambda d, y, value, x, slope: (None, d * slope, None),
    ),
}


def maximum_backward(d: Any, largest: Any, groups: Any) -> Any:
    """Return the gradient of `groups.max(-1)`. Entries that tie share it equally."""
    winners = (groups == largest[..., None]).astype(groups.dtype)
    return winners * (d / winners.sum(-1))[..., None]
