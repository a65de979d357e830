"""torch's operators in NumPy, as rnnfast's tracer can record them. Gradients follow torch's."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from rnnfast import ops
from rnnfast._tracer import Untraceable
from rnnfast.torch._scan import _functions  # noqa: F401
from rnnfast.torch._scan._model_operators import MODEL_OPERATORS

_SAME_NAME = (
    *("abs", "exp", "exp2", "expm1", "log", "log1p", "log2", "log10", "sqrt", "reciprocal", "sign"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "minimum", "maximum", "isnan", "isinf", "where"),
    *("logical_and", "logical_or", "logical_xor", "logical_not", "logaddexp", "flip"),
)


def _same(a: Any, *_: Any, **__: Any) -> Any:
    return a


def _real(a: Any) -> Any:
    return a.astype(float) if getattr(a, "dtype", None) == np.bool_ else a


def _scaled(a: Any, factor: float) -> Any:
    return a if factor == 1 else a * factor


def _divide(a: Any, b: Any, rounding_mode: str | None = None) -> Any:
    if rounding_mode is not None:
        raise Untraceable("the engine does not round. Compare to get 0 or 1")
    return a / b


def _cast(a: Any, dtype: torch.dtype | None = None, **_: Any) -> Any:
    if dtype in (torch.float16, torch.bfloat16):
        raise Untraceable("a step runs in one dtype. Leave the cast out")
    if dtype is None:
        return a
    return a.astype(bool if dtype is torch.bool else float if dtype.is_floating_point else int)


def _axes(dims: Sequence[int] | None) -> tuple[int, ...] | None:
    return tuple(dims) if dims else None


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, dim=None, keepdim=False, dtype=None: function(a, _axes(dim), keepdims=keepdim)


def _extreme(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return `max` or `min`. Along an axis they also give indices, which the engine has not."""
    return lambda a, dim=None, keepdim=False: (
        function(a) if dim is None else (function(a, dim, keepdims=keepdim), None)
    )


def _deviation(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, dim=None, correction=None, keepdim=False: function(
        a, _axes(dim), ddof=1 if correction is None else correction, keepdims=keepdim
    )


def _norm(a: Any, ord: float = 2, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
    return np.linalg.norm(a, None if ord == 2 else ord, _axes(dim), keepdim)


def _layer_norm(a: Any, shape: Sequence[int], gain: Any, bias: Any, epsilon: float) -> Any:
    axes = tuple(range(-len(shape), 0))
    mean = a.mean(axes, keepdims=True)
    scale = 1 / np.sqrt(np.square(a - mean).mean(axes, keepdims=True) + epsilon)
    result = (a - mean) * scale if gain is None else (a - mean) * scale * gain
    return result if bias is None else result + bias, mean, scale


def _along(a: Any, dim: int, key: Any) -> Any:
    return a[(slice(None),) * (dim % a.ndim) + (key,)]


def _slice(a: Any, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Any:
    return _along(a, dim, slice(start, end, step))


def _slice_scatter(
    a: Any, part: Any, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Any:
    order = np.arange(a.shape[dim])
    order[start:end:step] = a.shape[dim] + np.arange(part.shape[dim])
    return _along(np.concatenate([a, part], dim), dim, order)


def _select_scatter(a: Any, part: Any, dim: int, index: int) -> Any:
    index %= a.shape[dim]
    return _slice_scatter(a, np.expand_dims(part, dim), dim, index, index + 1)


def _expand(a: Any, sizes: Sequence[int], implicit: bool = False) -> Any:
    kept = (1,) * (len(sizes) - a.ndim) + a.shape
    return np.broadcast_to(
        a, [old if new < 0 else new for old, new in zip(kept, sizes, strict=True)]
    )


def _squeeze(a: Any, dim: Any = None) -> Any:
    axes = range(a.ndim) if dim is None else np.atleast_1d(dim).tolist()
    return a.squeeze(tuple(axis for axis in axes if a.ndim and a.shape[axis] == 1))


def _pad(a: Any, widths: Sequence[int], value: float = 0) -> Any:
    pairs = np.reshape([*widths, *[0] * (2 * a.ndim - len(widths))], (-1, 2))[::-1]
    cuts = [slice(max(-before, 0), min(after, 0) or None) for before, after in pairs]
    return np.pad(a[tuple(cuts)], np.maximum(pairs, 0), constant_values=value)


def _put(a: Any, indices: Sequence[Any], values: Any, accumulate: bool = False) -> Any:
    if (
        len(indices) != 1
        or indices[0].dtype != np.bool_
        or indices[0].shape != a.shape
        or np.size(values) != 1
    ):
        raise Untraceable("only one number can be assigned through a mask. Use torch.where")
    return np.where(indices[0], a + values if accumulate else values, a)


def _item(results: Sequence[Any], index: int) -> Any:
    if results[index] is None:
        raise Untraceable("an index cannot depend on the state. Compare with the maximum instead")
    return results[index]


_BY_NAME: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _SAME_NAME},
    **{
        name: getattr(operator, name)
        for name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "mul", "pow")
    },
    **{name: getattr(ops, name) for name in ("sigmoid", "relu", "erf")},
    **{f"bitwise_{name}": getattr(np, f"logical_{name}") for name in ("and", "or", "xor", "not")},
    "add": lambda a, b, alpha=1: a + _scaled(b, alpha),
    "sub": lambda a, b, alpha=1: _real(a) - _scaled(b, alpha),
    "div": _divide,
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "atanh": np.arctanh,
    "lerp": lambda a, b, share: a + share * (b - a),
    "clamp": lambda a, min=None, max=None: np.clip(a, min, max),
    "hardtanh": lambda a, low=-1, high=1: np.where(a <= low, low, np.where(a >= high, high, a)),
    "leaky_relu": ops.leaky_relu,
    "elu": lambda a, alpha=1, scale=1, input_scale=1: _scaled(
        ops.elu(a if input_scale == 1 else ops.leaky_relu(a, input_scale), alpha), scale
    ),
    "gelu": ops.gelu,
    "softplus": lambda a, beta=1, limit=20: np.where(
        _scaled(a, beta) > limit, a, _scaled(ops.softplus(_scaled(a, beta)), 1 / beta)
    ),
    "log_sigmoid_forward": lambda a: (-ops.softplus(-a), None),
    "detach": lambda a: a if a.dtype == np.bool_ else ops.stop_gradient(a),
    "_to_copy": _cast,
    # Products, and work along a row.
    **dict.fromkeys(("mm", "bmm", "mv", "dot"), np.matmul),
    "addmm": lambda c, a, b, beta=1, alpha=1: _scaled(c, beta) + _scaled(a @ b, alpha),
    "sum": _reduction(np.sum),
    "mean": _reduction(np.mean),
    "amax": _reduction(np.max),
    "amin": _reduction(np.min),
    "max": _extreme(np.max),
    "min": _extreme(np.min),
    "var": _deviation(np.var),
    "std": _deviation(np.std),
    "var_mean": lambda a, dim=None, correction=None, keepdim=False: (
        _deviation(np.var)(a, dim, correction, keepdim),
        _reduction(np.mean)(a, dim, keepdim),
    ),
    "linalg_vector_norm": _norm,
    "cumsum": lambda a, dim, dtype=None: np.cumsum(a, dim),
    "_softmax": lambda a, dim, _: ops.softmax(a, dim),
    "_log_softmax": lambda a, dim, _: ops.log_softmax(a, dim),
    "native_layer_norm": _layer_norm,
    # Making, cutting and joining.
    **dict.fromkeys(("alias", "clone", "lift_fresh", "lift_fresh_copy"), _same),
    "full": lambda shape, value, **_: np.full(shape, value),
    "scalar_tensor": lambda value, **_: np.array(value),
    **dict.fromkeys(
        ("empty", "empty_strided", "empty_permuted"), lambda shape, *_, **__: np.zeros(shape)
    ),
    **dict.fromkeys(("view", "_unsafe_view"), lambda a, shape: a.reshape(shape)),
    "permute": np.transpose,
    "expand": _expand,
    "squeeze": _squeeze,
    "unsqueeze": np.expand_dims,
    "repeat": lambda a, counts: np.tile(a, counts),
    "roll": lambda a, shifts, dims=(): np.roll(a, shifts, _axes(dims)),
    "cat": lambda parts, dim=0: np.concatenate([part for part in parts if part.size], dim),
    "split_with_sizes": lambda a, sizes, dim=0: np.split(a, np.cumsum(sizes)[:-1], dim),
    "slice": _slice,
    "select": _along,
    "index_select": _along,
    "index": lambda a, indices: a[tuple(slice(None) if one is None else one for one in indices)],
    "slice_scatter": _slice_scatter,
    "select_scatter": _select_scatter,
    "index_put": _put,
    "constant_pad_nd": _pad,
}
# The key is an operator with all its overloads.
OPERATORS: dict[Any, Callable[..., Any]] = {
    **{getattr(torch.ops.aten, name): function for name, function in _BY_NAME.items()},
    **MODEL_OPERATORS,
    torch.ops.rnnfast.with_gradient_of: ops.custom_gradient,
    operator.getitem: _item,
}
# The tracer must know these arguments' values. The key is as above, and the value a position.
INDEX_ARGUMENTS = {torch.ops.aten.index_select: 2, torch.ops.aten.index: 1}
