"""The operations of a graph in torch's operators: its pointwise ones, and those on weights."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from rnnfast._graph.graph import Node, StepGraph, ancestors
from rnnfast._graph.weights import decoded


def _comparison(compare: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda a, b: compare(a, b).to(a.dtype)


_SAME_NAME = (
    *("add", "subtract", "multiply", "divide", "negative", "maximum", "minimum", "absolute"),
    *("relu", "sqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "erf", "tanh", "sigmoid"),
)
# ONNX export knows some of them only by these names.
_SHORT_NAMES = {
    "subtract": "sub",
    "multiply": "mul",
    "divide": "div",
    "negative": "neg",
    "absolute": "abs",
}
POINTWISE: dict[str, Callable[..., Tensor]] = {
    **{name: getattr(torch, _SHORT_NAMES.get(name, name)) for name in _SAME_NAME},
    "copy": torch.clone,
    "power": torch.pow,
    "softplus": lambda a: -torch.nn.functional.logsigmoid(-a),
    "less": _comparison(torch.lt),
    "less_equal": _comparison(torch.le),
    "equal": _comparison(torch.eq),
    "not_equal": _comparison(torch.ne),
    "where": lambda condition, a, b: torch.where(condition != 0, a, b),
    "blend": lambda a, b, share: a * share + b * (1 - share),
    "stop_gradient": Tensor.detach,
    "custom_gradient": lambda value, x, slope: value.detach() + (x - x.detach()) * slope.detach(),
}


def strided(tensor: Tensor, shape: Any, start: int, strides: Any) -> Tensor:
    """Return these elements of a tensor, as `rnnfast._graph.weights.strided` does."""
    flat = tensor.reshape(-1)
    if len(shape) == 2 and strides[0] == shape[1] and strides[1] == 1:
        return flat[start : start + shape[0] * shape[1]].reshape(shape)
    positions = torch.full((), start, device=tensor.device)
    for extent, stride in zip(shape, strides, strict=True):
        positions = positions[..., None] + stride * torch.arange(extent, device=tensor.device)
    return flat[positions]


def arrays_of(
    graph: StepGraph, parameters: Mapping[str, Tensor], like: Tensor
) -> dict[int, Tensor]:
    """Return the nodes of a graph's `weights` that its rows read."""
    values: dict[int, Tensor] = {}
    for index in ancestors(graph.weights, graph.arrays):
        node = graph.weights[index]
        if node.op == "parameter":
            values[index] = parameters[node.text]
        else:
            values[index] = _computed(node, [values[operand] for operand in node.operands], like)
    return {index: values[index] for index in graph.arrays}


def _computed(node: Node, operands: list[Tensor], like: Tensor) -> Tensor:
    match node.op:
        case "number":
            return torch.tensor(float(node.text), dtype=torch.float64).to(like)
        case "constant":
            return torch.tensor(decoded(node)).to(like)
        case "view":
            return strided(operands[0], node.shape, node.attributes[0], node.attributes[1:])
        case "take":
            return operands[0].reshape(-1)[torch.tensor(decoded(node), device=like.device)]
        case "concatenate":
            return torch.cat(operands, node.attributes[0])
        case "sum":
            return operands[0].sum(1)
        case "max":
            return operands[0].amax(1)
        case "matmul":
            return operands[0] @ operands[1]
    return POINTWISE[node.op](*operands)
