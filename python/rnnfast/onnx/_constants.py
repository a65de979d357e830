"""Evaluates a graph's constants: stored tensors, and nodes that only rearrange them."""

from __future__ import annotations

from collections import ChainMap
from typing import Any

import numpy as np
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from rnnfast._base.types import Array

DOMAINS = ("", "ai.onnx")
# Exporters leave these between a framework's weights and the operator, to reorder the gates.
_REARRANGING = {"Cast", "Identity", "Reshape", "Slice", "Split", "Squeeze", "Transpose"}
_REARRANGING |= {"Concat", "Unsqueeze"}
MAX_BYTES = 2**31


class NotStoredError(ValueError):
    """Raised for a value that is known only when the model runs."""


class Constants:
    """Finds constants by name in one graph, and then in the graphs that enclose it."""

    def __init__(self, graph: Any, opset: int, outer: Constants | None = None) -> None:
        self.opset = opset
        sources = {value.name: None for value in graph.input}
        sources |= {name: node for node in graph.node for name in node.output}
        sources |= {tensor.name: tensor for tensor in graph.initializer}
        self._sources: ChainMap[str, Any] = (
            outer._sources.new_child(sources) if outer else ChainMap(sources)
        )
        declared = {
            value.name: value.type.tensor_type.shape.dim[-1].dim_value
            for value in (*graph.input, *graph.value_info)
            if value.type.tensor_type.shape.dim
        }
        self._widths: ChainMap[str, int] = (
            outer._widths.new_child(declared) if outer else ChainMap(declared)
        )
        self._known: dict[str, Array] = {}
        self._broadcast_sources: dict[str, Array | None] = {}
        self._bytes = 0

    def value(self, name: str) -> Array:
        """Return the tensor of this name, or raise NotStoredError."""
        if name not in self._known:
            source = self._sources.get(name)
            if source is None:
                raise NotStoredError(f"{name!r} is not stored in the file")
            if hasattr(source, "op_type"):
                self._known.update(zip(source.output, self._evaluate(source), strict=True))
            else:
                self._known[name] = numpy_helper.to_array(source)
        return self._known[name]

    def width(self, name: str) -> int | None:
        """Return the size of a tensor's last axis, if the file stores or declares it."""
        try:
            return next(reversed(self.value(name).shape), None)
        except NotStoredError:
            return self._widths.get(name) or None

    def broadcast_source(self, name: str) -> Array | None:
        """Return the stored values that fill a tensor, or None if it is computed from an input.

        Exporters broadcast a stored initial state to the batch size, so its shape may be unknown
        although its values are constants.
        """
        if name not in self._broadcast_sources:
            self._broadcast_sources[name] = self._find_source(name)
        return self._broadcast_sources[name]

    def _find_source(self, name: str) -> Array | None:
        try:
            return self.value(name)
        except NotStoredError:
            node = self._sources.get(name)
        if node is None:
            return None
        if node.op_type == "ConstantOfShape":
            return numpy_helper.to_array(node.attribute[0].t) if node.attribute else np.zeros(1)
        if node.op_type == "Gather" and self.broadcast_source(node.input[1]) is None:
            return None  # an embedding, looked up by an input
        if node.op_type in ("Add", "Concat"):  # adding zeros is one way to broadcast
            parts = [part for part in map(self.broadcast_source, node.input) if part is not None]
            all_stored = len(parts) == len(node.input)
            return np.unique(np.concatenate(parts, axis=None)) if all_stored else None
        keeps_values = node.op_type in {"Expand", "Gather", "Tile", *_REARRANGING}
        return self.broadcast_source(node.input[0]) if keeps_values else None

    def _evaluate(self, node: Any) -> list[Array]:
        if node.op_type not in {"Constant", *_REARRANGING} or node.domain not in DOMAINS:
            raise NotStoredError(f"{node.output[0]!r} is computed by a {node.op_type} node")
        feeds = {name: self.value(name) for name in node.input if name}
        if node.op_type == "Concat":
            # A few nodes that each join a value to itself could otherwise fill any memory.
            self._bytes += sum(feeds[name].nbytes for name in node.input)
            if self._bytes > MAX_BYTES:
                raise ValueError(f"joining its parts takes over {MAX_BYTES:,} bytes")
        return evaluated(node, feeds, self.opset)


def evaluated(node: Any, feeds: dict[str, Array], opset: int) -> list[Array]:
    """Return a node's outputs for these inputs, by onnx's own implementation."""
    subgraph = helper.make_graph(
        [node],
        "constant",
        [helper.make_empty_tensor_value_info(name) for name in feeds],
        [helper.make_empty_tensor_value_info(name) for name in node.output],
    )
    subgraph.node[0].domain = ""
    if node.op_type == "DequantizeLinear":
        opset = max(opset, 19)  # onnx implements no earlier version, and those are subsets.
    results = ReferenceEvaluator(subgraph, opsets={"": opset}).run(None, feeds)
    return [np.asarray(result) for result in results]
