"""Finds where a step's x, state and recurrent matrices are, for the three kinds of dropout.

As in the built-in cells, dropout acts where x or the state enters a matrix product. In a GRU,
`(r * h) @ u.T` gets recurrent dropout, because h reaches it. A product of another product's result,
as in a cell with a hidden layer of its own, gets none.
"""

from __future__ import annotations

from rnnfast._graph.graph import Node, StepGraph, ancestors

INPUT, RECURRENT = "input_dropout", "recurrent_dropout"


def _kinds(graph: StepGraph) -> list[str | None]:
    """Return for each node the dropout that it gets if a product reads it."""
    kinds: list[str | None] = []
    for node in graph.rows:
        reaching = {kinds[operand] for operand in node.operands if node.op != "product"}
        if node.op == "state" or RECURRENT in reaching:
            kinds.append(RECURRENT)
        else:
            kinds.append(INPUT if node.op == "input" or INPUT in reaching else None)
    return kinds


def with_dropout(graph: StepGraph, wanted: set[str]) -> StepGraph:
    """Return the graph with nodes for the wanted kinds of dropout in front of its products."""
    kinds = _kinds(graph)
    rows: dict[Node, int] = {}
    numbers: list[int] = []

    def added(node: Node) -> int:
        return rows.setdefault(node, len(rows))

    def dropped(index: int, can_descend: bool) -> int:
        node = graph.rows[index]
        # The parts of concatenate([x, h]) each get their own kind, and a head its share of a mask.
        if node.op == "gather" and can_descend:
            sources = tuple(dropped(source, False) for source in node.operands)
            return added(node._replace(operands=sources))
        if (kind := kinds[index]) is not None and kind in wanted:
            return added(Node(kind, node.shape, (numbers[index],)))
        return numbers[index]

    for node in graph.rows:
        if node.op == "product":
            operands = tuple(dropped(operand, True) for operand in node.operands)
        else:
            operands = tuple(numbers[operand] for operand in node.operands)
        numbers.append(added(node._replace(operands=operands)))
    states = tuple((numbers[start], numbers[after]) for start, after in graph.states)
    return StepGraph(graph.weights, tuple(rows), states, numbers[graph.output]).pruned()


def recurrent_matrices(graph: StepGraph) -> list[str]:
    """Return the parameters, other than vectors, behind the matrices that multiply the state."""
    kinds = _kinds(graph)
    arrays = [
        node.attributes[0]
        for node in graph.rows
        if node.op == "product" and kinds[node.operands[0]] == RECURRENT
    ]
    nodes = [graph.weights[index] for index in ancestors(graph.weights, arrays)]
    return [node.text for node in nodes if node.op == "parameter" and len(node.shape) > 1]
