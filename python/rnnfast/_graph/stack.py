"""The graphs of a stack of layers, and the map from its parameters to the arrays that they read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from rnnfast._base.types import Array
from rnnfast._graph.dropout import recurrent_matrices
from rnnfast._graph.graph import Node, StepGraph, ancestors
from rnnfast._graph.rows import block_of
from rnnfast._graph.weights import WeightProgram


class GraphStack:
    """A graph for each layer, which both directions share.

    The parameter "w" of layer 1's reverse direction is "w_l1_reverse" if `has_suffixes`, and the
    array of its node 5 is "@5_l1_reverse". The weights of skip connections keep their own names.
    """

    def __init__(
        self, graphs: Sequence[StepGraph], directions: int, has_suffixes: bool, dtype: np.dtype[Any]
    ) -> None:
        self.graphs = graphs
        self._dtype = dtype
        self._has_suffixes = has_suffixes
        self._endings = ["", "_reverse"][:directions]
        self._programs = [WeightProgram(graph.weights, dtype) for graph in graphs]
        self._arrays = [graph.arrays for graph in graphs]
        self._names = [list(graph.parameter_shapes) for graph in graphs]

    @property
    def computes_from_weights(self) -> bool:
        """Whether any of `arrays` is other than a parameter or a constant."""
        return any(node.operands for graph in self.graphs for node in graph.weights)

    def parameter_shapes(self) -> dict[str, tuple[int, ...]]:
        return {
            self.named(name, suffix): shape
            for level, suffix in self.passes()
            for name, shape in self.graphs[level].parameter_shapes.items()
        }

    def recurrent_matrices(self) -> set[str]:
        return {
            self.named(name, suffix)
            for level, suffix in self.passes()
            for name in recurrent_matrices(self.graphs[level])
        }

    def plain_matrices(self) -> set[str]:
        """Return the matrices that are only ever multiplied whole, with a row for each output."""
        names = set()
        for level, suffix in self.passes():
            graph = self.graphs[level]
            plain: set[int] = set()
            other = {one for node in graph.weights for one in node.operands}
            for node in graph.rows:
                if node.op == "vector":
                    other.add(node.attributes[0])
                elif node.op == "product":
                    array, _, stride, transposed = node.attributes
                    is_plain = not transposed and graph.weights[array].shape[1:] == (stride,)
                    (plain if is_plain else other).add(array)
            nodes = [graph.weights[index] for index in plain - other]
            names |= {self.named(node.text, suffix) for node in nodes if node.op == "parameter"}
        return names

    def starts(self, level: int) -> list[Array]:
        """Return the vector from which each of a layer's states starts."""
        graph = self.graphs[level]
        vectors = []
        for node in (graph.rows[start] for start, _ in graph.states):
            if node.op == "number":
                with np.errstate(over="ignore"):
                    vectors.append(np.full(node.shape, float(node.text)).astype(self._dtype))
            elif graph.weights[node.attributes[0]].op == "constant":
                constants = self._programs[level].values({}, node.attributes[:1])
                vectors.append(block_of(graph, node, constants))
            else:
                raise ValueError("a state must start from constants")
        return vectors

    def arrays(self, parameters: Mapping[str, Array]) -> dict[str, Array]:
        """Return the arrays that the layers' rows read."""
        arrays: dict[str, Array] = {}
        for level, suffix in self.passes():
            wanted = self._arrays[level]
            values = self._programs[level].values(self._own(parameters, level, suffix), wanted)
            arrays |= {f"@{index}{suffix}": values[index] for index in wanted}
        return arrays

    def computed_names(self) -> list[str]:
        """Return the names of the `arrays` that are neither a parameter nor a view of one."""

        def is_plain(nodes: Sequence[Node], node: Node) -> bool:
            return (nodes[node.operands[0]] if node.op == "view" else node).op == "parameter"

        return [
            f"@{index}{suffix}"
            for level, suffix in self.passes()
            for index in self._arrays[level]
            if not is_plain(nodes := self.graphs[level].weights, nodes[index])
        ]

    def arrays_from(self, parameters: set[str]) -> set[str]:
        """Return the names of the `arrays` that depend on any of these parameters."""
        return {
            f"@{index}{suffix}"
            for level, suffix in self.passes()
            for index, names in self.sources[level].items()
            if any(self.named(name, suffix) in parameters for name in names)
        }

    @cached_property
    def sources(self) -> list[dict[int, list[str]]]:
        """For each layer, the parameters behind each array that its rows read."""

        def behind(nodes: Sequence[Node], index: int) -> list[str]:
            found = [nodes[one] for one in ancestors(nodes, [index])]
            return [node.text for node in found if node.op == "parameter"]

        return [{i: behind(graph.weights, i) for i in graph.arrays} for graph in self.graphs]

    def gradients(
        self, parameters: Mapping[str, Array], of_arrays: Mapping[str, Array]
    ) -> dict[str, Any]:
        """Return the gradients of the parameters, from those of any `arrays` and skips."""
        found = dict(of_arrays)
        for level, suffix in self.passes():
            names = {index: f"@{index}{suffix}" for index in self._arrays[level]}
            given = {index: of_arrays[name] for index, name in names.items() if name in of_arrays}
            own = self._programs[level].gradients(self._own(parameters, level, suffix), given)
            found |= {self.named(name, suffix): gradient for name, gradient in own.items()}
        return {name: found.get(name) for name in parameters}

    def passes(self) -> Iterator[tuple[int, str]]:
        """Yield the layer and the suffix of each direction of each layer."""
        for level in range(len(self.graphs)):
            yield from ((level, f"_l{level}{ending}") for ending in self._endings)

    def named(self, name: str, suffix: str) -> str:
        return name + suffix if self._has_suffixes else name

    def _own(self, parameters: Mapping[str, Array], level: int, suffix: str) -> dict[str, Array]:
        return {name: parameters[self.named(name, suffix)] for name in self._names[level]}
