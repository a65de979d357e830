"""ONNX's operators in NumPy, as the tracer can record them.

A function takes a node's inputs by position and its attributes by name, so an attribute that it
does not know is an error. What was an attribute in early operator sets, and is now an input, has
one name for both.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import helper

from rnnfast import ops
from rnnfast._importers.activations import DEFAULTS, Activation
from rnnfast._tracer import Untraceable
from rnnfast.onnx._step_frames import FRAME_OPERATORS
from rnnfast.onnx._step_recurrent import RECURRENT_OPERATORS

# The inputs of these names must be constant, and are passed as Python's numbers and lists.
STATIC_INPUTS = {"axes", "axis", "constant_value", "ends", "pads", "repeats", "shape", "split"}
STATIC_INPUTS |= {"ratio", "roi", "scales", "sequence_lens", "sizes", "starts", "steps"}
STATIC_INPUTS |= {"training_mode"}


def _fixed(function: Callable[..., Any]) -> Callable[..., Any]:
    """Hide a function's own options, so that no attribute can reach them."""
    return lambda *inputs: function(*inputs)


def _activation(name: str) -> Callable[..., Any]:
    def apply(a: Any, *, alpha: float | None = None, beta: float | None = None) -> Any:
        pairs = zip((alpha, beta), DEFAULTS[name], strict=False)
        return Activation(name, tuple(usual if one is None else one for one, usual in pairs))(a)

    return apply


def _cast(a: Any, to: int, saturate: int = 1, round_mode: str = "up") -> Any:
    dtype = helper.tensor_dtype_to_np_dtype(to)
    if dtype.kind not in "fiub":
        raise Untraceable(f"the engine has no type {dtype}")
    return a.astype(dtype)


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    def reduce(a: Any, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
        chosen = tuple(axes) if axes else () if noop_with_empty_axes else None
        return function(a, chosen, keepdims=bool(keepdims))

    return reduce


def _log_sum_exp(a: Any, axes: Any, keepdims: bool) -> Any:
    largest = ops.stop_gradient(np.max(a, axes, keepdims=True))
    largest = np.where(np.isinf(largest), 0, largest)
    total = np.sum(np.exp(a - largest), axes, keepdims=keepdims)
    return np.log(total) + largest.reshape(total.shape)


def _gemm(
    a: Any,
    b: Any,
    c: Any = None,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Any:
    product = (a.T if transA else a) @ (b.T if transB else b)
    product = product if alpha == 1 else alpha * product
    return product if c is None else product + (c if beta == 1 else beta * c)


def _standardised(a: Any, axis: int, epsilon: float, is_centred: bool = True) -> Any:
    axes = tuple(range(a.ndim)[axis:])
    a = a - a.mean(axes, keepdims=True) if is_centred else a
    return a * (1 / np.sqrt(np.square(a).mean(axes, keepdims=True) + epsilon))


def _layer_norm(
    a: Any,
    scale: Any,
    bias: Any = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Any:
    scaled = _standardised(a, axis, epsilon) * scale
    return scaled if bias is None else scaled + bias


def _group_norm(
    a: Any, scale: Any, bias: Any, num_groups: int = 0, epsilon: float = 1e-5, stash_type: int = 1
) -> Any:
    """Without a number of groups, this is instance norm. `scale` is by channel or by group."""
    unit = _standardised(a.reshape(len(a), num_groups or a.shape[1], -1), 2, epsilon)
    return (unit.reshape(len(a), len(scale), -1) * scale[:, None] + bias[:, None]).reshape(a.shape)


def _batch_norm(
    *inputs: Any,
    epsilon: float = 1e-5,
    momentum: float = 0,
    spatial: int = 1,
    training_mode: int = 0,
) -> Any:
    if training_mode or not spatial:
        raise Untraceable("the engine needs stored statistics by channel. Export for inference")
    a, scale, bias, mean, variance = inputs
    return ops.batch_norm(a, mean, variance, scale, bias, epsilon)


def _dropout(a: Any, ratio: Any = None, training_mode: Any = False, seed: int = 0) -> Any:
    if training_mode:
        raise Untraceable("the engine draws no random numbers. Export for inference")
    return a


def _reshape(a: Any, shape: list[int], allowzero: int = 0) -> Any:
    return a.reshape([n if n or allowzero else a.shape[k] for k, n in enumerate(shape)])


def _flatten(a: Any, axis: int = 1) -> Any:
    return a.reshape(math.prod(a.shape[:axis]), -1)


def _split(a: Any, split: Any = None, axis: int = 0, *, num_outputs: int) -> Any:
    sizes = split or [math.ceil(a.shape[axis] / num_outputs)] * num_outputs
    return tuple(np.split(a, np.cumsum(sizes)[:-1], axis))


def _slice(a: Any, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Any:
    key = [slice(None)] * a.ndim
    for k, (start, end) in enumerate(zip(starts, ends, strict=True)):
        axis = axes[k] if axes else k
        # Going backwards from before the first element takes that one in ONNX, but none in Python.
        key[axis] = slice(max(start, -a.shape[axis]), end, steps[k] if steps else 1)
    return a[tuple(key)]


def _gather(a: Any, indices: Any, axis: int = 0) -> Any:
    if isinstance(indices, np.ndarray):
        return np.take(a, indices, axis)
    table = np.moveaxis(a, axis, 0)
    ids = np.where(indices < 0, indices + len(table), indices)
    rows = ops.embedding(ids, table.reshape(len(table), -1)).reshape(*ids.shape, *table.shape[1:])
    return np.moveaxis(rows, range(ids.ndim), axis % a.ndim + np.arange(ids.ndim))


def _pad(
    a: Any,
    pads: Any,
    constant_value: Any = None,
    axes: Any = None,
    mode: str = "constant",
    value: float = 0,
) -> Any:
    pairs = np.zeros((a.ndim, 2), int)
    pairs[axes or slice(None)] = np.reshape(pads, (2, -1)).T
    a = a[tuple(slice(max(-before, 0), min(after, 0) or None) for before, after in pairs)]
    if mode != "constant":
        return np.pad(a, np.maximum(pairs, 0), mode)  # type: ignore[call-overload]
    return np.pad(a, np.maximum(pairs, 0), constant_values=np.sum(constant_value or value))


def _cumsum(a: Any, axis: Any, exclusive: int = 0, reverse: int = 0) -> Any:
    (axis,) = np.ravel(axis).tolist()
    line = np.moveaxis(a, axis, -1)[..., :: -1 if reverse else 1]
    if exclusive:
        line = np.concatenate([0 * line[..., :1], line[..., :-1]], -1)
    return np.moveaxis(np.cumsum(line, -1)[..., :: -1 if reverse else 1], -1, axis)


def _selu(a: Any, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805) -> Any:
    return gamma * ops.elu(a, alpha)


def _over_flattened(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, axis=1: function(_flatten(a, axis)).reshape(a.shape)


_NUMPY_NAMES = {
    **{name: name.lower() for name in ("Add", "Less", "Greater", "Equal", "Abs", "Sign", "Where")},
    **{"Sub": "subtract", "Mul": "multiply", "Neg": "negative"},
    **{"LessOrEqual": "less_equal", "GreaterOrEqual": "greater_equal"},
    **{name: f"logical_{name.lower()}" for name in ("And", "Or", "Xor", "Not")},
}
# The engine holds integers as floats, and these give the same results unless they would wrap.
EXACT_ON_INTEGERS: dict[str, Callable[..., Any]] = {
    **{name: _fixed(getattr(np, function)) for name, function in _NUMPY_NAMES.items()},
    "Max": lambda *inputs: functools.reduce(np.maximum, inputs),
    "Min": lambda *inputs: functools.reduce(np.minimum, inputs),
    "Clip": lambda a, min=None, max=None: np.clip(a, min, max),
    "ReduceSum": _reduction(np.sum),
    "ReduceMax": _reduction(np.max),
    "ReduceMin": _reduction(np.min),
    "Cast": _cast,
    "Identity": lambda a: a,
    "Reshape": _reshape,
    "Flatten": _flatten,
    "Squeeze": lambda a, axes=None: a.squeeze(tuple(axes) if axes else None),
    "Unsqueeze": lambda a, axes: np.expand_dims(a, tuple(np.ravel(axes))),
    "Transpose": lambda a, perm=None: a.transpose(perm),
    "Concat": lambda *inputs, axis: np.concatenate(inputs, axis),
    "Split": _split,
    "Slice": _slice,
    "Gather": _gather,
    "Pad": _pad,
    "Expand": lambda a, shape: np.broadcast_to(a, np.broadcast_shapes(a.shape, tuple(shape))),
    "Tile": lambda a, repeats: np.tile(a, repeats),
}
_FUNCTIONS = ("Sqrt", "Exp", "Log", "Sin", "Cos", "Tan", "Sinh", "Cosh", "Tanh", "Reciprocal")
_ACTIVATIONS = ("Sigmoid", "Relu", "Softplus", "Softsign", "HardSigmoid", "LeakyRelu", "Elu")
OPERATORS: dict[str, Callable[..., Any]] = {
    **EXACT_ON_INTEGERS,
    **{name: _fixed(getattr(np, name.lower())) for name in (*_FUNCTIONS, "IsNaN", "MatMul")},
    **{name: _activation(name.lower()) for name in _ACTIVATIONS},
    "Div": _fixed(np.divide),
    "Pow": _fixed(np.power),
    "Atanh": _fixed(np.arctanh),
    "Erf": _fixed(ops.erf),
    "Sum": lambda first, *others: sum(others, first),
    "Mean": lambda first, *others: sum(others, first) / (1 + len(others)),
    "PRelu": _fixed(ops.leaky_relu),
    "Selu": _selu,
    "Celu": lambda a, alpha=1: alpha * ops.elu(a / alpha),
    "Gelu": ops.gelu,
    "HardSwish": lambda a: a * np.clip(a / 6 + 0.5, 0, 1),
    "Swish": lambda a, alpha=1: a * ops.sigmoid(alpha * a),
    "Mish": lambda a: a * np.tanh(ops.softplus(a)),
    "ThresholdedRelu": lambda a, alpha=1: np.where(a > alpha, a, 0),
    "Softmax": ops.softmax,
    "LogSoftmax": ops.log_softmax,
    "ReduceMean": _reduction(np.mean),
    "ReduceL1": _reduction(lambda a, axes, keepdims: np.sum(abs(a), axes, keepdims=keepdims)),
    "ReduceL2": _reduction(lambda a, axes, keepdims: np.linalg.norm(a, None, axes, keepdims)),
    "ReduceSumSquare": _reduction(lambda a, axes, keepdims: np.sum(a * a, axes, keepdims=keepdims)),
    "ReduceLogSumExp": _reduction(_log_sum_exp),
    "CumSum": _cumsum,
    "Gemm": _gemm,
    "Einsum": lambda *inputs, equation: np.einsum(equation, *inputs),
    "BatchNormalization": _batch_norm,
    "LayerNormalization": _layer_norm,
    "GroupNormalization": _group_norm,
    "InstanceNormalization": _group_norm,
    "RMSNormalization": lambda a, scale, axis=-1, epsilon=1e-5, stash_type=1: (
        _standardised(a, axis, epsilon, False) * scale
    ),
    "Dropout": _dropout,
    **FRAME_OPERATORS,
    **RECURRENT_OPERATORS,
}
# Before operator set 13, a softmax covered its axis and all the later ones.
BEFORE_13 = {
    "Softmax": _over_flattened(ops.softmax),
    "LogSoftmax": _over_flattened(ops.log_softmax),
}
