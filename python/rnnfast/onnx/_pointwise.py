"""The engine's pointwise operations, in ONNX's operators."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import helper

from rnnfast.onnx._graph import Value, apply

_OPERATORS = {
    **{op: op.title() for op in ("add", "relu", "sqrt", "exp", "log", "sin", "cos", "erf")},
    **{op: op.title() for op in ("tanh", "sigmoid")},
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "negative": "Neg",
    "maximum": "Max",
    "minimum": "Min",
    "absolute": "Abs",
    "power": "Pow",
}
_COMPARISONS = {"less": "Less", "less_equal": "LessOrEqual", "equal": "Equal", "not_equal": "Equal"}


def _log1p(a: Value) -> Value:
    """Near zero, a / ((1 + a) - 1) corrects for the digits of `a` that 1 + a rounds away."""
    shifted = apply("Add", a, 1)
    log = apply("Log", shifted)
    corrected = apply("Mul", log, apply("Div", a, apply("Sub", shifted, 1)))
    small = apply("Where", apply("Equal", shifted, 1), a, corrected)
    return apply("Where", apply("Less", a, 1), small, log)


def pointwise(op: str, a: Any, *others: Any) -> Value:
    """Add the nodes of one operation. At least one operand is a Value, and a lone one is."""
    match op:
        case "copy" | "stop_gradient" | "custom_gradient":
            result: Value = a
            return result
        case "where" if a.dtype == np.bool_:
            return apply("Where", a, *others)
        case "where":
            return apply("Where", apply("Equal", a, 0), *others[::-1])
        case "blend":
            b, share = others
            rest = (
                apply("Sub", 1, share)
                if isinstance(share, Value)
                else np.array(1 - share, share.dtype)
            )
            return apply("Add", apply("Mul", a, share), apply("Mul", b, rest))
        case "expm1":
            return apply(
                "Mul", apply("Tanh", apply("Mul", a, 0.5)), apply("Add", apply("Exp", a), 1)
            )
        case "log1p":
            return _log1p(a)
        case "softplus":  # ONNX Runtime's own has no float64.
            return apply(
                "Add", apply("Relu", a), _log1p(apply("Exp", apply("Neg", apply("Abs", a))))
            )
        case _ if op in _COMPARISONS:
            truth = apply(_COMPARISONS[op], a, *others)
            if op == "not_equal":
                truth = apply("Not", truth)
            return apply("Cast", truth, to=helper.np_dtype_to_tensor_dtype(truth.graph.dtype))
    return apply(_OPERATORS[op], a, *others)
