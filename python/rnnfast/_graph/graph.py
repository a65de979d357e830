"""A step as data, which is also how a model file stores it.

A graph has two lists of nodes. `weights` holds the parameters and what is computed from them alone,
and is checked in weights.py. `rows` holds what is computed for each row at each step, and is
checked by the engine.

In a file, the `graphs` of a layer's `config` has `state_is_tuple` and, under `layers`, one graph
for each layer. Beside its two lists, a graph has `version`, `states` (for each array of the state,
the row nodes of its start and of its next value) and `output` (the row node of the output).

A node is `[op, shape, operands, attributes, text]`. Its operands are earlier nodes of the same
list, and a row node's shape is `[width]`. Either list may have a `number`, whose text is its
digits, and the operations in pointwise.py. The other nodes of `weights` are:

    parameter     The text is its name.
    constant      The text is its float64 values: little-endian, in zlib and then base64.
    take          The text is its int64 flat indices, encoded in the same way.
    view          The attributes are the start and the strides, in elements.
    concatenate   The attribute is the axis.
    sum, max      These reduce each row of a matrix.
    matmul        This multiplies two stacks of matrices.

The other nodes of `rows` are:

    input         It has no attributes.
    state         The attribute is the state's index.
    vector        The attributes are a node of `weights`, and the start in it.
    product       The attributes are a node of `weights`, the start, the stride, and whether it is
                  transposed.
    gather        This moves and sums columns. Each run has six attributes: the operand, the first
                  source column and its step, the first target column and its step, and the count.
    row_maximum   This takes the maximum of each of `width` equal groups.
"""

from __future__ import annotations

import reprlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

VERSION = 1
MAX_NODES = 10_000  # in each list, as in csrc/graph/definition.cpp
_MAX_INTEGERS = 1_000_000
# These row operations name a node of `weights` by their first attribute.
READS_WEIGHTS = ("vector", "product")


class Node(NamedTuple):
    """One operation. Its operands are the indices of earlier nodes of the same list.

    `text` is a parameter's name, a number's digits, or an encoded array.
    """

    op: str
    shape: tuple[int, ...]
    operands: tuple[int, ...] = ()
    attributes: tuple[int, ...] = ()
    text: str = ""


class StepGraph(NamedTuple):
    """One step. Each state is the pair of the nodes of its start value and of its next value."""

    weights: tuple[Node, ...]
    rows: tuple[Node, ...]
    states: tuple[tuple[int, ...], ...]
    output: int

    @property
    def parameter_shapes(self) -> dict[str, tuple[int, ...]]:
        return {node.text: node.shape for node in self.weights if node.op == "parameter"}

    @property
    def arrays(self) -> list[int]:
        """The nodes of `weights` that the rows read."""
        return sorted({node.attributes[0] for node in self.rows if node.op in READS_WEIGHTS})

    @property
    def output_width(self) -> int:
        return self.rows[self.output].shape[0]

    def to_json(self) -> dict[str, Any]:
        def listed(nodes: Iterable[Node]) -> list[list[Any]]:
            return [[op, [*shape], [*a], [*b], text] for op, shape, a, b, text in nodes]

        return {
            "version": VERSION,
            "weights": listed(self.weights),
            "rows": listed(self.rows),
            "states": [list(state) for state in self.states],
            "output": self.output,
        }

    @classmethod
    def from_json(cls, given: Any) -> StepGraph:
        """Undo `to_json`. Raise ValueError unless the types, sizes and references are right."""
        if not isinstance(given, dict) or given.keys() != {"version", *cls._fields}:
            raise ValueError(f"a step's graph must have a version and {', '.join(cls._fields)}")
        if given["version"] != VERSION:
            version = reprlib.repr(given["version"])
            raise ValueError(f"the step's graph has version {version}: upgrade rnnfast to read it")
        weights, rows = _nodes(given["weights"]), _nodes(given["rows"])
        states = tuple(_integers(state) for state in _items(given["states"], MAX_NODES))
        (output,) = _integers([given["output"]])
        if any(len(state) != 2 for state in states):
            raise ValueError("a state must be a pair of nodes")
        _require_nodes([output, *(node for state in states for node in state)], len(rows))
        for node in rows:
            if len(node.shape) != 1 or (node.op in READS_WEIGHTS and not node.attributes):
                raise ValueError(f"a {reprlib.repr(node.op)} node of the step is incomplete")
            if node.op in READS_WEIGHTS:
                _require_nodes(node.attributes[:1], len(weights))
        return cls(weights, rows, states, output)

    def pruned(self) -> StepGraph:
        """Return the graph without the nodes that no result depends on. Parameters all stay."""
        results = [self.output, *(node for state in self.states for node in state)]
        rows = _renumbering(self.rows, results)
        read = [self.rows[old].attributes[0] for old in rows if self.rows[old].op in READS_WEIGHTS]
        read += [old for old, node in enumerate(self.weights) if node.op == "parameter"]
        weights = _renumbering(self.weights, read)

        def moved(node: Node, numbers: dict[int, int]) -> Node:
            if numbers is rows and node.op in READS_WEIGHTS:
                node = node._replace(attributes=(weights[node.attributes[0]], *node.attributes[1:]))
            return node._replace(operands=tuple(numbers[old] for old in node.operands))

        return StepGraph(
            tuple(moved(self.weights[old], weights) for old in weights),
            tuple(moved(self.rows[old], rows) for old in rows),
            tuple((rows[start], rows[after]) for start, after in self.states),
            rows[self.output],
        )

    def for_engine(self) -> tuple[Any, ...]:
        """Return the graph as csrc/graph/definition.h takes it. Node k of `weights` is "@k"."""
        positions = {index: position for position, index in enumerate(self.arrays)}
        nodes = []
        for op, (width,), operands, attributes, text in self.rows:
            if op in READS_WEIGHTS:
                attributes = (positions[attributes[0]], *attributes[1:])
            nodes.append((op, width, operands, attributes, float(text) if op == "number" else 0.0))
        arrays = [(f"@{index}", self.weights[index].shape) for index in positions]
        return arrays, nodes, self.states, self.output


def ancestors(nodes: Sequence[Node], results: Iterable[int]) -> list[int]:
    """Return, in order, the results and all the nodes that they are computed from."""
    needed = set(results)
    for index in reversed(range(len(nodes))):
        if index in needed:
            needed.update(nodes[index].operands)
    return sorted(needed)


def _renumbering(nodes: Sequence[Node], results: Iterable[int]) -> dict[int, int]:
    return {old: new for new, old in enumerate(ancestors(nodes, results))}


def _items(given: Any, limit: int) -> Sequence[Any]:
    if not isinstance(given, list | tuple):
        raise ValueError(f"the step's graph has {reprlib.repr(given)} in place of a list")
    if len(given) > limit:
        raise ValueError(f"the step's graph is too large: a list has over {limit:,} items")
    return given


def _integers(given: Any) -> tuple[int, ...]:
    if not all(type(item) is int and abs(item) < 2**62 for item in _items(given, _MAX_INTEGERS)):
        raise ValueError(f"the step's graph has {reprlib.repr(given)} in place of integers")
    return tuple(given)


def _require_nodes(indices: Iterable[int], count: int) -> None:
    if not all(0 <= index < count for index in indices):
        raise ValueError("the step's graph refers to a node that is missing or comes later")


def _nodes(given: Any) -> tuple[Node, ...]:
    nodes: list[Node] = []
    integers = 0
    for item in _items(given, MAX_NODES):
        fields = _items(item, len(Node._fields))
        if len(fields) < len(Node._fields) or {type(fields[0]), type(fields[-1])} != {str}:
            raise ValueError(f"the step's graph has {reprlib.repr(item)} in place of a node")
        shape, operands, attributes = map(_integers, fields[1:-1])
        integers += len(shape) + len(operands) + len(attributes)
        if integers > _MAX_INTEGERS:
            raise ValueError(
                f"the step's graph is too large: it has over {_MAX_INTEGERS:,} numbers"
            )
        _require_nodes(operands, len(nodes))
        nodes.append(Node(fields[0], shape, operands, attributes, fields[-1]))
    return tuple(nodes)
