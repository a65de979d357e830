"""Runs an ONNX graph on the tracer's stand-ins, and folds whatever does not depend on them."""

from __future__ import annotations

import inspect
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from onnx import TensorProto, defs, helper, numpy_helper, shape_inference

from rnnfast._base.types import Array
from rnnfast._tracer import Untraceable
from rnnfast.onnx._constants import DOMAINS, MAX_BYTES, evaluated
from rnnfast.onnx._file import attributes_in
from rnnfast.onnx._step_operators import BEFORE_13, EXACT_ON_INTEGERS, OPERATORS, STATIC_INPUTS

_NEVER_FOLDED = ("Bernoulli", "Dropout", "Loop", "Multinomial", "Random", "Scan", "Sequence")
_OF_SHAPES = ("Shape", "Size")
_MAX_ELEMENTS = 2**22  # in a value that differs between steps, as for the engine's rows
_MAX_SHAPE_LENGTH = 64
_NO_OPERATION = "the engine has no such operation"


def _dtype(element_type: int) -> np.dtype[Any]:
    dtype: np.dtype[Any] = helper.tensor_dtype_to_np_dtype(element_type)
    return dtype


def _require_exact(op: str, dtype: np.dtype[Any], attributes: Mapping[str, Any]) -> None:
    """Raise unless an operator on integers gives the same results on floats, which never wrap."""
    if op not in EXACT_ON_INTEGERS:
        raise Untraceable(f"{_NO_OPERATION} on integers")
    result = _dtype(attributes["to"]) if op == "Cast" else dtype
    may_wrap = op in ("Add", "Sub", "Mul", "Neg", "Abs") or not np.can_cast(dtype, result)
    if may_wrap and result.kind in "iu" and result not in (np.int32, np.int64):
        raise Untraceable(f"the engine's numbers do not wrap as {result} does. Cast to float first")


def _names_read(node: Any) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _names_read(inner)
        yield from (value.name for value in attribute.g.output)


class Interpreter:
    """Holds each tensor's value: an array if it is constant, and otherwise a stand-in.

    A node that cannot run is noted in `refusals`. It gets a result of the right shape if that is
    known, so that the later nodes are still tried. The constants that become weights are added to
    `parameters`, and `stand_ins` then has the tracer's stand-in for each.
    """

    def __init__(
        self, opset: int, parameters: dict[str, Array], stand_ins: Mapping[str, Any]
    ) -> None:
        self.values: dict[str, Any] = {}
        self.refusals: list[str] = []
        self.unchecked = 0  # the nodes that follow a result of unknown shape
        self._opset = opset
        self._parameters = parameters
        self._stand_ins = stand_ins
        self._types: dict[str, int] = {}
        self._stored: set[str] = set()
        self._folded_bytes = 0
        self._any_stand_in: Any = None

    def define(self, name: str, value: Any, element_type: int | None = None) -> None:
        if isinstance(value, np.ndarray | np.generic):
            value = np.asarray(value)
        elif value.size:
            self._any_stand_in = value
        self.values[name] = value
        self._types[name] = element_type or helper.np_dtype_to_tensor_dtype(value.dtype)

    def run(self, graph: Any, outputs: Iterable[str]) -> None:
        """Compute the nodes on which these outputs depend."""
        for tensor in graph.initializer:
            if tensor.name not in self.values:
                self.define(tensor.name, numpy_helper.to_array(tensor))
                self._stored.add(tensor.name)
        needed, nodes = set(outputs), []
        for node in reversed(graph.node):
            if not needed.isdisjoint(filter(None, node.output)):
                nodes.append(node)
                needed.update(_names_read(node))
        for node in reversed(nodes):
            try:
                self._run_node(node, needed)
            except MemoryError:
                raise
            except Exception as error:  # onnx and NumPy raise many kinds for an invalid node.
                label = repr(node.name) if node.name else f"of {node.output[0]!r}"
                self.refusals.append(f"{node.op_type} node {label}: {error}")

    def _run_node(self, node: Any, needed: set[str]) -> None:
        op, names = node.op_type, [name for name in node.input if name]
        if node.domain not in DOMAINS:
            raise Untraceable(f"{_NO_OPERATION} of {node.domain!r}")
        if missing := [name for name in names if name not in self.values]:
            if not self.refusals:
                raise ValueError(f"its input {missing[0]!r} is not defined")
            if op not in (*OPERATORS, *_OF_SHAPES, "If", "CastLike", "ConstantOfShape", "Range"):
                raise Untraceable(f"{_NO_OPERATION}, unless its inputs turn out to be constant")
            self.unchecked += 1
            return
        is_constant = all(isinstance(self.values[name], np.ndarray) for name in names)
        if op == "If" and is_constant:
            self._run_branch(node)
        elif op in ("If", "Loop", "Scan"):
            raise Untraceable(
                "a step cannot loop, or branch on data. If an input only picks a branch, such as a "
                "sample rate, give its value in `constants`"
            )
        elif op == "CastLike":
            cast = helper.make_node("Cast", names[:1], node.output, to=self._types[names[1]])
            self._run_node(cast, needed)
        elif op in _OF_SHAPES or (is_constant and not op.startswith(_NEVER_FOLDED)):
            self._fold(node, names)
        else:
            self._trace(node, self._inferred(node), needed)

    def _run_branch(self, node: Any) -> None:
        taken = "then_branch" if self.values[node.input[0]].item() else "else_branch"
        branch = next(one.g for one in node.attribute if one.name == taken)
        self.run(branch, [value.name for value in branch.output])
        for name, value in zip(node.output, branch.output, strict=True):
            if value.name in self.values:
                self.define(name, self.values[value.name], self._types[value.name])

    def _inferred(self, node: Any) -> dict[str, tuple[int, tuple[int, ...] | None]]:
        """Return the type of each output, and its shape if ONNX can tell it without running."""
        values = {name: self.values[name] for name in node.input if name}
        types = {
            n: helper.make_tensor_type_proto(self._types[n], v.shape) for n, v in values.items()
        }
        data = {
            name: numpy_helper.from_array(value)
            for name, value in values.items()
            if isinstance(value, np.ndarray) and value.size <= _MAX_SHAPE_LENGTH
        }
        node.domain = ""
        opsets = [helper.make_opsetid("", self._opset)]
        schema = defs.get_schema(node.op_type, self._opset)
        found = shape_inference.infer_node_outputs(schema, node, types, data, opset_imports=opsets)
        results: dict[str, Any] = {}
        for name in filter(None, node.output):
            tensor = found[name].tensor_type if name in found else None
            if (
                tensor is None
                or not tensor.HasField("shape")
                or not all(d.HasField("dim_value") for d in tensor.shape.dim)
            ):
                results[name] = tensor and tensor.elem_type, None
            else:
                results[name] = tensor.elem_type, tuple(d.dim_value for d in tensor.shape.dim)
        return results

    def _fold(self, node: Any, names: list[str]) -> None:
        self._folded_bytes += sum(8 * math.prod(s or ()) for _, s in self._inferred(node).values())
        if self._folded_bytes > 2 * MAX_BYTES:
            raise ValueError(f"folding the constants takes over {MAX_BYTES // 4:,} elements")
        feeds = {name: self.values[name] for name in names}
        if node.op_type in _OF_SHAPES:
            feeds = {name: np.broadcast_to(0.0, value.shape) for name, value in feeds.items()}
        for name, value in zip(node.output, evaluated(node, feeds, self._opset), strict=False):
            self.define(name, value)

    def _trace(self, node: Any, inferred: Mapping[str, Any], needed: set[str]) -> None:
        if any(math.prod(shape or ()) > _MAX_ELEMENTS for _, shape in inferred.values()):
            raise Untraceable(f"its result has over {_MAX_ELEMENTS:,} elements")
        try:
            results = self._results(node, inferred)
            if not needed.isdisjoint(filter(None, node.output[len(results) :])):
                raise Untraceable("the engine computes only its first output")
        except Exception:
            for name, (element_type, shape) in inferred.items():
                if shape is not None:
                    zero = 0 * self._any_stand_in.ravel()[0]
                    self.define(name, np.broadcast_to(zero, shape), element_type)
            raise
        for name, value in zip(node.output, results, strict=False):
            if name:
                self.define(name, value, inferred[name][0] or self._types[node.input[0]])

    def _results(self, node: Any, inferred: Mapping[str, Any]) -> tuple[Any, ...]:
        op, attributes = node.op_type, attributes_in(node)
        if op not in OPERATORS:
            raise Untraceable(_NO_OPERATION)
        function = (BEFORE_13 if self._opset < 13 else {}).get(op, OPERATORS[op])
        if (dtype := _dtype(self._types[node.input[0]])).kind in "iu":
            _require_exact(op, dtype, attributes)
            if op == "Cast" and _dtype(attributes["to"]).kind in "iu":
                attributes["to"] = TensorProto.FLOAT
        if op == "Split":
            attributes["num_outputs"] = len(node.output)
        declared = inspect.signature(function).parameters.values()
        roles = [one.name for one in declared if one.kind is one.POSITIONAL_OR_KEYWORD]
        roles += [""] * len(node.input)
        inputs = [self._input(*pair) for pair in zip(node.input, roles, strict=False)]
        results = function(*inputs, **attributes)
        return results if isinstance(results, tuple) else (results,)

    def _input(self, name: str, role: str) -> Any:
        if not name:
            return None
        value = self.values[name]
        if role in STATIC_INPUTS:
            if not isinstance(value, np.ndarray):
                raise Untraceable(f"its {role} must be constant, but depends on an input")
            return value.tolist()
        if not isinstance(value, np.ndarray) or value.dtype.kind != "f" or 0 in value.shape:
            return value
        is_stored = name in self._stored and value.ndim > 0
        if not np.isfinite(value).all() or not (is_stored or np.ptp(value)):
            return value
        # Two branches may each have a tensor of this name, and some names are reserved.
        key = (
            f"onnx.{name}."
            if name.startswith(("@", "__", "rnnfast.")) or name.endswith(".scales")
            else name
        )
        while self._parameters.setdefault(key, value) is not value:
            key += "'"
        return self._stand_ins[key]
