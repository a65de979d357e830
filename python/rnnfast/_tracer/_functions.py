"""NumPy's functions, as the graph's operations. Importing this fills the tracer's table."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from rnnfast._graph.pointwise import POINTWISE
from rnnfast._tracer import _products
from rnnfast._tracer._errors import INDEXES_BY_DATA, Untraceable
from rnnfast._tracer._rows import Arrangement, Rows
from rnnfast._tracer._traced import FUNCTIONS, Traced, require_static
from rnnfast._tracer._values import as_value, concatenate, is_bool, pointwise, reduce

_REARRANGEMENTS = (
    *("atleast_1d", "atleast_2d", "broadcast_to", "delete", "diagonal", "expand_dims", "flip"),
    *("fliplr", "flipud", "moveaxis", "ravel", "repeat", "reshape", "roll", "squeeze", "swapaxes"),
    *("take", "take_along_axis", "tile", "transpose"),
)


def _direct(op: str) -> Callable[..., Any]:
    return lambda *operands: pointwise(op, *operands)


def _rearrangement(function: Callable[..., Any]) -> Callable[..., Any]:
    def rearranged(a: Any, *arguments: Any, **keywords: Any) -> Any:
        require_static([arguments, *keywords.values()])
        return a.rearranged(lambda layout: function(layout, *arguments, **keywords))

    return rearranged


def _split(function: Callable[..., Any], a: Any, cuts: Any, axis: int = 0) -> list[Any]:
    require_static(cuts)
    before = (slice(None),) * range(a.ndim)[axis]
    parts = function(np.arange(a.shape[axis]), cuts)
    return [a[(*before, slice(part[0], part[-1] + 1) if len(part) else slice(0))] for part in parts]


def _stack(arrays: Sequence[Any], axis: int = 0) -> Any:
    return concatenate([np.expand_dims(array, axis) for array in arrays], axis)


def _hstack(arrays: Sequence[Any]) -> Any:
    parts = [np.atleast_1d(array) for array in arrays]
    return concatenate(parts, 0 if parts[0].ndim == 1 else 1)


def _pad(a: Any, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Any:
    if mode in ("edge", "reflect", "symmetric", "wrap"):
        return _rearrangement(np.pad)(a, pad_width, mode)
    if mode != "constant" or np.ndim(constant_values):
        raise Untraceable("it pads with one constant, or with copies. Use np.concatenate")
    for axis, counts in enumerate(np.broadcast_to(pad_width, (a.ndim, 2))):
        shapes = [(*a.shape[:axis], count, *a.shape[axis + 1 :]) for count in counts]
        before, after = (np.full(shape, constant_values) for shape in shapes)
        a = concatenate([before, a, after], axis)
    return a


def _full_like(a: Any, fill_value: Any, shape: Any = None) -> Any:
    if not isinstance(a, Rows):
        return np.zeros(a.shape if shape is None else shape) + fill_value
    rows = (
        a.arrangement()
        if shape is None
        else Arrangement.of_batch(a.recorder, np.empty(shape).shape)
    )
    return rows.lifted(fill_value)


def _diag(a: Any, k: int = 0) -> Any:
    if a.ndim == 2:
        return np.diagonal(a, k)
    padded = np.pad(a, (k, 0) if k > 0 else (0, -k))
    return np.where(np.eye(len(padded), k=k), padded, 0)


def _marked_bool(result: Any, *operands: Any) -> Any:
    """Mark the result as boolean if all the operands are, as NumPy would."""
    if isinstance(result, Traced):
        result.is_bool = all(map(is_bool, operands))
    return result


def _add(a: Any, b: Any) -> Any:
    return _marked_bool(pointwise("maximum" if is_bool(a) and is_bool(b) else "add", a, b), a, b)


def _logical(op: str, *operands: Any) -> Any:
    truths = [one if is_bool(one) else one != 0 for one in map(as_value, operands)]
    return _marked_bool(pointwise(op, *truths))


def _where(condition: Any, *choices: Any) -> Any:
    if len(choices) != 2:
        raise Untraceable(INDEXES_BY_DATA)
    return _marked_bool(pointwise("where", condition, *choices), *choices)


def _or_nan(a: Any, result: Any) -> Any:
    """Return NaN where `a` is NaN, which comparisons alone would hide."""
    return np.where(np.not_equal(a, a), np.nan, result)


def _power(a: Any, b: Any) -> Any:
    if not isinstance(b, Traced) and np.ndim(b) == 0:
        if b in (-0.5, -1, -2):
            return 1 / _power(a, -b)
        if b in (2, 3, 4):
            return _power(a, b // 2) * _power(a, b - b // 2)
        if b in (0.5, 1):
            return np.sqrt(a) if b == 0.5 else a.astype(float)
    return pointwise("power", a, b)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    # Unlike maximum and minimum, these pass the whole gradient at a bound, as torch.clamp does.
    if low is not None:
        a = np.where(np.less(a, low), low, a)
    return a if high is None else np.where(np.less(high, a), high, a)


def _logaddexp(a: Any, b: Any) -> Any:
    for zero, other in ((a, b), (b, a)):
        if not isinstance(zero, Traced) and np.ndim(zero) == 0 and zero == 0:
            return pointwise("softplus", other)
    gap = np.where(np.equal(a, b), 0, np.subtract(a, b))  # Equal infinities have no difference.
    return np.maximum(a, b) + pointwise("softplus", -abs(gap))


def _mean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    total = reduce("sum", a, axis, keepdims)
    return total / (a.size // total.size)


def _var(a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    total = reduce("sum", np.square(a - _mean(a, axis, keepdims=True)), axis, keepdims)
    return total / (a.size // total.size - ddof)


def _root(squares: Any) -> Any:
    """Return a norm or deviation. Its gradient at zero, where every state starts, is 0, not NaN."""
    return np.where(squares == 0, 0, np.sqrt(np.where(squares == 0, 1, squares)))


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    is_vector = (x.ndim if axis is None else np.size(axis)) == 1
    if ord in (None, "fro") or (is_vector and ord == 2):
        return _root(reduce("sum", x * x, axis, keepdims))
    if is_vector and ord in (1, np.inf):
        return reduce("sum" if ord == 1 else "max", abs(x), axis, keepdims)
    raise Untraceable(f"it has no norm with ord={ord!r}. Write it out with sum and powers")


def _cumsum(a: Any, axis: int | None = None) -> Any:
    """Add in log2(width) rounds, each of which doubles the number of terms in every sum."""
    total = (a.ravel() if axis is None else a.swapaxes(axis, -1)).astype(float)
    shift = 1
    while shift < total.shape[-1]:
        total = concatenate([total[..., :shift], total[..., shift:] + total[..., :-shift]], -1)
        shift *= 2
    return total if axis is None else total.swapaxes(axis, -1)


def _sum(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return reduce("sum", a, axis, keepdims)


def _max(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _marked_bool(reduce("max", a, axis, keepdims), a)


def _min(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _marked_bool(-reduce("max", -a, axis, keepdims), a)


def _copy(a: Any) -> Any:
    return a.rearranged(np.copy if isinstance(a, Rows) else np.asarray)


_POINTWISE: dict[str, Callable[..., Any]] = {
    **{op: _direct(op) for op in POINTWISE},
    "add": _add,
    "multiply": lambda a, b: _marked_bool(pointwise("multiply", a, b), a, b),
    "maximum": lambda a, b: _marked_bool(pointwise("maximum", a, b), a, b),
    "minimum": lambda a, b: _marked_bool(pointwise("minimum", a, b), a, b),
    "greater": lambda a, b: pointwise("less", b, a),
    "greater_equal": lambda a, b: pointwise("less_equal", b, a),
    **dict.fromkeys(("logical_and", "bitwise_and"), lambda a, b: _logical("multiply", a, b)),
    **dict.fromkeys(("logical_or", "bitwise_or"), lambda a, b: _logical("maximum", a, b)),
    **dict.fromkeys(("logical_xor", "bitwise_xor"), lambda a, b: _logical("not_equal", a, b)),
    **dict.fromkeys(("logical_not", "invert"), lambda a: a == 0),
    **dict.fromkeys(("power", "float_power"), _power),
    **dict.fromkeys(("copy", "positive"), _copy),
    "where": _where,
    "clip": _clip,
    "fabs": _direct("absolute"),
    "sign": lambda a: _or_nan(a, pointwise("subtract", a > 0, a < 0)),
    "heaviside": lambda a, at_zero: _or_nan(
        a, np.where(np.equal(a, 0), at_zero, np.less(0, a) * 1.0)
    ),
    "isnan": lambda a: a != a,
    "isinf": lambda a: abs(a) == np.inf,
    "isfinite": lambda a: abs(a) < np.inf,
    "square": lambda a: a * a,
    "reciprocal": lambda a: 1 / a,
    "hypot": lambda a, b: np.sqrt(np.square(a) + np.square(b)),
    "exp2": lambda a: np.exp(a * math.log(2)),
    "log2": lambda a: np.log(a) / math.log(2),
    "log10": lambda a: np.log(a) / math.log(10),
    "logaddexp": _logaddexp,
    "tan": lambda a: np.sin(a) / np.cos(a),
    "sinh": lambda a: (np.expm1(a) - np.expm1(-a)) / 2,
    "cosh": lambda a: (np.exp(a) + np.exp(-a)) / 2,
    "arctanh": lambda a: (np.log1p(a) - np.log1p(-a)) / 2,
    # These two are SciPy's, as is erf.
    "expit": _direct("sigmoid"),
    "log_expit": lambda a: -pointwise("softplus", -a),
}
_ALONG_A_ROW: dict[str, Callable[..., Any]] = {
    "sum": _sum,
    **dict.fromkeys(("max", "amax"), _max),
    **dict.fromkeys(("min", "amin"), _min),
    "add.reduce": lambda a, axis=0, keepdims=False: _sum(a, axis, keepdims=keepdims),
    "maximum.reduce": lambda a, axis=0, keepdims=False: _max(a, axis, keepdims=keepdims),
    "minimum.reduce": lambda a, axis=0, keepdims=False: _min(a, axis, keepdims=keepdims),
    "mean": _mean,
    "var": _var,
    "std": lambda a, axis=None, *, ddof=0, keepdims=False: _root(
        _var(a, axis, ddof=ddof, keepdims=keepdims)
    ),
    "norm": _norm,
    "cumsum": _cumsum,
}
_PRODUCTS: dict[str, Callable[..., Any]] = {
    "matmul": _products.matmul,
    "dot": _products.dot,
    "einsum": _products.einsum,
    "tensordot": _products.tensordot,
    "inner": lambda a, b: _products.tensordot(a, b, (-1, -1)),
    "outer": lambda a, b: np.ravel(a)[:, None] * np.ravel(b),
}
_SHAPES: dict[str, Callable[..., Any]] = {
    **{name: _rearrangement(getattr(np, name)) for name in _REARRANGEMENTS},
    "split": lambda ary, indices_or_sections, axis=0: _split(
        np.split, ary, indices_or_sections, axis
    ),
    "array_split": lambda ary, indices_or_sections, axis=0: _split(
        np.array_split, ary, indices_or_sections, axis
    ),
    "hsplit": lambda ary, indices_or_sections: np.split(
        ary, indices_or_sections, min(ary.ndim - 1, 1)
    ),
    "vsplit": lambda ary, indices_or_sections: np.split(ary, indices_or_sections),
    "unstack": lambda x, axis=0: tuple(np.moveaxis(x, axis, 0)),
    "concatenate": concatenate,
    "append": lambda arr, values, axis=None: concatenate([arr, values], axis),
    "stack": _stack,
    "hstack": _hstack,
    "vstack": lambda arrays: concatenate([np.atleast_2d(array) for array in arrays]),
    "column_stack": lambda arrays: _hstack([np.reshape(a, (len(a), -1)) for a in arrays]),
    "pad": _pad,
    "diag": _diag,
    "tril": lambda m, k=0: np.where(np.tri(m.shape[-2], m.shape[-1], k), m, 0),
    "triu": lambda m, k=0: np.where(np.tri(m.shape[-2], m.shape[-1], k - 1), 0, m),
    "full_like": _full_like,
    **dict.fromkeys(("zeros_like", "empty_like"), partial(_full_like, fill_value=0)),
    "ones_like": partial(_full_like, fill_value=1),
    "astype": lambda x, dtype, copy=True: x.astype(dtype),
    "shape": lambda a: a.shape,
    "ndim": lambda a: a.ndim,
    "size": lambda a, axis=None: np.size(a.layout, axis),
}
FUNCTIONS.update(_POINTWISE | _ALONG_A_ROW | _PRODUCTS | _SHAPES)
