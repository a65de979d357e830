"""Collects the nodes of a graph. Each is stored once, and naive formulas get their stable forms."""

from __future__ import annotations

import array
from typing import Any

import numpy as np

from rnnfast._base.types import Array
from rnnfast._graph.graph import MAX_NODES, Node
from rnnfast._graph.weights import encoded
from rnnfast._tracer._errors import TOO_MANY_NODES, Untraceable
from rnnfast._tracer._runs import runs_between

BATCH_SIZE = 3


class NodeList:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._indices: dict[Node, int] = {}

    def add(self, node: Node) -> int:
        if node not in self._indices:
            # Some nodes will be pruned, so the exact limit is checked later.
            if len(self.nodes) > 2 * MAX_NODES:
                raise Untraceable(TOO_MANY_NODES)
            self._indices[node] = len(self.nodes)
            self.nodes.append(node)
        return self._indices[node]

    def number(self, value: float, shape: tuple[int, ...]) -> int:
        return self.add(Node("number", shape, text=repr(float(value))))

    def pointwise(self, op: str, *operands: int) -> int:
        first, last = operands[0], operands[-1]
        if op == "negative" and self.nodes[first].op == "negative":
            return self.nodes[first].operands[0]
        # In these forms exp overflows for a large operand, which makes the gradient NaN.
        if op == "log1p" and self.nodes[first].op == "exp":
            return self.pointwise("softplus", *self.nodes[first].operands)
        if op in ("log", "divide") and (exp := self._exp_plus_one(last)) is not None:
            (exponent,) = self.nodes[exp].operands
            if op == "log":
                return self.pointwise("softplus", exponent)
            if first == exp:
                return self.pointwise("sigmoid", exponent)
            sigmoid = self.pointwise("sigmoid", self.pointwise("negative", exponent))
            return sigmoid if self._is_one(first) else self.pointwise("multiply", first, sigmoid)
        shape = np.broadcast_shapes(*(self.nodes[operand].shape for operand in operands))
        return self.add(Node(op, shape, operands))

    def _is_one(self, index: int) -> bool:
        return self.nodes[index].op == "number" and self.nodes[index].text == "1.0"

    def _exp_plus_one(self, index: int) -> int | None:
        """If the node is 1 + exp(a), return the node of exp(a)."""
        node = self.nodes[index]
        if node.op == "add":
            for one, exp in (node.operands, node.operands[::-1]):
                if self._is_one(one) and self.nodes[exp].op == "exp":
                    return exp
        return None


class Recorder:
    """The two lists of a graph. The columns of all the row nodes are numbered in one sequence."""

    def __init__(self, dtype: np.dtype[Any], keeps_products: bool, batch_size: int) -> None:
        self.dtype = dtype
        self.batch_size = batch_size
        # Dropout finds its places by the products, so with it even the smallest must stay one.
        self.keeps_products = keeps_products
        self.weights = NodeList()
        self.rows = NodeList()
        self._first_columns = array.array("q", [0])  # NumPy searches this without a copy.

    def columns_of(self, index: int) -> Array:
        firsts = self._first_columns
        for node in self.rows.nodes[len(firsts) - 1 :]:
            firsts.append(firsts[-1] + node.shape[0])
        return np.arange(firsts[index], firsts[index + 1])

    def without_zeros(self, columns: Array) -> slice:
        """Return the part of a line that is left if constant zeros are cut from its ends."""
        owners = np.searchsorted(self._first_columns, columns, "right") - 1
        nodes = {owner: self.rows.nodes[owner] for owner in np.unique(owners).tolist()}
        zeros = [
            owner for owner, node in nodes.items() if (node.op, node.text) == ("number", "0.0")
        ]
        kept = np.flatnonzero(~np.isin(owners, zeros))
        return slice(kept[0], kept[-1] + 1) if len(kept) else slice(None)

    def gathered(self, columns: Array) -> int:
        """Return a row node whose column k is the sum of the columns in `columns[k]`."""
        width, depth = columns.shape
        flat = columns.ravel()
        owners = np.searchsorted(self._first_columns, flat, "right") - 1
        if depth == 1 and np.array_equal(flat, self.columns_of(owners[0])):
            return int(owners[0])
        sources = list(dict.fromkeys(owners.tolist()))
        attributes: list[int] = []
        for position, source in enumerate(sources):
            own = np.flatnonzero(owners == source)
            for run in runs_between(flat[own] - self._first_columns[source], own // depth):
                attributes += (position, *run)
        return self.rows.add(Node("gather", (width,), tuple(sources), tuple(attributes)))

    def constant(self, values: Array) -> int:
        """Return a node of `weights` with these values."""
        if values.ndim == 0:
            return self.weights.number(values.item(), ())
        return self.weights.add(Node("constant", values.shape, text=encoded("constant", values)))

    def constant_row(self, values: Array) -> int:
        """Return a row node with these values in every row."""
        if (values == values[0]).all():
            return self.rows.number(values[0], values.shape)
        return self.rows.add(Node("vector", values.shape, (), (self.constant(values), 0)))

    def taken(self, index: int, positions: Array) -> int:
        """Return a node of `weights` with the elements at these flat positions of another."""
        return self.weights.add(
            Node("take", positions.shape, (index,), (), encoded("take", positions))
        )

    def weight_row(self, index: int, positions: Array) -> int:
        """Return a row node with these elements of a node of `weights` in every row."""
        start = int(positions[0])
        if (np.diff(positions) != 1).any():
            index, start = self.taken(index, positions), 0
        return self.rows.add(Node("vector", positions.shape, (), (index, start)))
