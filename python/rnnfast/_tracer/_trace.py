"""Traces a step, and checks the graph against the step itself on real arrays."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from rnnfast._base.inputs import Sizes, widths_in
from rnnfast._base.types import Array
from rnnfast._graph.graph import MAX_NODES, Node, StepGraph
from rnnfast._graph.rows import RowInterpreter
from rnnfast._graph.weights import WeightProgram
from rnnfast._tracer import _functions  # noqa: F401
from rnnfast._tracer._errors import TOO_MANY_NODES, TraceError, Untraceable, naming
from rnnfast._tracer._recorder import BATCH_SIZE, Recorder
from rnnfast._tracer._rows import Arrangement
from rnnfast._tracer._values import as_value
from rnnfast._tracer._weight import Weight

Step: TypeAlias = Callable[[Any, Any, Any], tuple[Any, Any]]
# The check's batch differs from the trace's, so it finds a step that computes with the batch size.
_CHECKED_ROWS = BATCH_SIZE + 2
# The check runs in float64, but a step may round some of its values to float32.
_TOLERANCE = 1e-4


def trace(
    step: Step,
    params: Mapping[str, Array],
    input_size: Sizes,
    state_size: Sizes,
    starts: Sequence[Array],
    dtype: np.dtype[Any],
    keeps_products: bool = False,
) -> StepGraph:
    """Return the graph of `step(params, x, state)`. `starts` has a vector for each state."""
    try:
        graph = record(step, params, input_size, state_size, starts, dtype, keeps_products)
    except Exception as error:
        # NumPy raises an error of its own for some of the tracer's.
        for cause in (error, error.__cause__):
            if isinstance(cause, Untraceable):
                raise cause.explained(error).with_traceback(error.__traceback__) from None
        error.add_note(f"rnnfast traces a step with a batch of {BATCH_SIZE} rows.")
        raise
    # The second check serves a step that reads its dtype, as with np.finfo(x.dtype).eps.
    for checked in dict.fromkeys((np.dtype(np.float64), dtype)):
        if not (name := _mismatch(step, graph, params, input_size, state_size, checked)):
            return graph
    raise TraceError(
        f"cannot trace {getattr(step, '__qualname__', 'the step')}: on real arrays its {name} "
        "differs from that of its trace. A step must not draw random numbers, compute with the "
        "batch size, keep anything between calls, round to a narrower dtype, or write to a plain "
        "array or a view of a weight. Pass noise as an input, and keep counters in the state"
    )


def _as_given(sizes: Sizes, parts: Sequence[Any]) -> Any:
    return parts[0] if isinstance(sizes, int) else tuple(parts)


def _split(x: Any, input_size: Sizes) -> Any:
    ends = itertools.accumulate(widths_in(input_size), initial=0)
    return _as_given(input_size, [x[:, a:b].copy() for a, b in itertools.pairwise(ends)])


def _results(returned: Any, state_size: Sizes, rows: int) -> dict[str, Any]:
    """Check what the step returned, and list its arrays by the names that errors use."""
    if not isinstance(returned, tuple | list) or len(returned) != 2:
        raise TraceError("the step must return the pair (output, new state), such as `h, (h, c)`")
    output, state = returned
    widths = widths_in(state_size)
    if isinstance(state_size, int):
        named = {"new state": state}
    elif isinstance(state, tuple | list) and len(state) == len(widths):
        named = {f"new state[{index}]": part for index, part in enumerate(state)}
    else:
        raise TraceError(
            f"the step must return (output, new state) with a tuple of {len(widths)} arrays as the "
            f"state, because state_size is {state_size}"
        )
    results = {}
    for (name, value), width in zip(
        [("output", output), *named.items()], [0, *widths], strict=True
    ):
        if isinstance(value, tuple | list):
            way = (
                "join its parts with np.concatenate" if not width else "give state_size as a tuple"
            )
            raise TraceError(f"the step's {name} must be one array: {way}")
        with naming(f"the step's {name}"):
            shape = (value := as_value(value)).shape
        if len(shape) != 2 or shape[0] != rows or shape[1] != (width or max(shape[1], 1)):
            raise TraceError(
                f"the step's {name} has shape {shape} for a batch of {rows}, but must have shape "
                f"({rows}, {width or 'width'})"
            )
        results[name] = value
    return results


class _Parameters(dict[str, Weight]):
    """The stand-ins for the parameters. An importer may add to `arrays` while it is traced."""

    def __init__(self, recorder: Recorder, arrays: Mapping[str, Array]) -> None:
        self._recorder, self._arrays = recorder, arrays
        for name in arrays:
            self.__missing__(name)

    def __missing__(self, name: str) -> Weight:
        node = Node("parameter", self._arrays[name].shape, text=name)
        self[name] = Weight(self._recorder, self._recorder.weights.add(node))
        return self[name]


def record(
    step: Step,
    params: Mapping[str, Array],
    input_size: Sizes,
    state_size: Sizes,
    starts: Sequence[Array],
    dtype: np.dtype[Any],
    keeps_products: bool = False,
    batch_size: int = BATCH_SIZE,
) -> StepGraph:
    """Return the graph, unchecked. What cannot be traced raises Untraceable."""
    recorder = Recorder(dtype, keeps_products, batch_size)

    def batch(width: int) -> Arrangement:
        return Arrangement.of_batch(recorder, (batch_size, width))

    def argument(op: str, width: int, *attributes: int) -> Any:
        return batch(width).value_of(recorder.rows.add(Node(op, (width,), (), attributes)))

    weights = _Parameters(recorder, params)
    x = _split(argument("input", sum(widths_in(input_size))), input_size)
    state = [argument("state", width, index) for index, width in enumerate(widths_in(state_size))]
    nodes = []
    returned = step(weights, x, _as_given(state_size, state))
    for name, value in _results(returned, state_size, batch_size).items():
        with naming(f"the step's {name}"):
            nodes.append(batch(value.shape[1]).node_of(value))
    states = tuple(zip(map(recorder.constant_row, starts), nodes[1:], strict=True))
    graph = StepGraph(tuple(recorder.weights.nodes), tuple(recorder.rows.nodes), states, nodes[0])
    graph = graph.pruned()
    if len(graph.rows) > MAX_NODES:
        raise ValueError(TOO_MANY_NODES)
    return graph


def _mismatch(
    step: Step,
    graph: StepGraph,
    params: Mapping[str, Array],
    input_size: Sizes,
    state_size: Sizes,
    dtype: np.dtype[Any],
) -> str | None:
    """Return the name of a result in which the step and its graph differ on random arrays."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(_CHECKED_ROWS, sum(widths_in(input_size)))).astype(dtype)
    state = [
        rng.normal(size=(_CHECKED_ROWS, width)).astype(dtype) for width in widths_in(state_size)
    ]
    # Half of the rows are positive, so that a step with a log or a root has finite results too.
    for array in (x, *state):
        array[::2] = abs(array[::2])
    x[-1] = 1  # This is a valid id for an embedding.
    # The weights are moved a little, as one that starts at zero would hide all that it multiplies.
    weights = {name: np.array(array, dtype) for name, array in params.items()}
    for array in weights.values():
        array *= 0.98
        array += 0.01
    arrays = WeightProgram(graph.weights, dtype).values(weights, graph.arrays)
    values = RowInterpreter(graph, arrays).run(x, state)
    with np.errstate(all="ignore"):
        returned = step(
            weights, _split(x, input_size), _as_given(state_size, [a.copy() for a in state])
        )
        nodes = [graph.output, *(after for _, after in graph.states)]
        results = _results(returned, state_size, _CHECKED_ROWS)
        for (name, wanted), node in zip(results.items(), nodes, strict=True):
            finite = np.isfinite(wanted)
            scale = np.median(abs(wanted[finite].astype(float))) if finite.any() else 0
            if wanted.shape != values[node].shape or not np.allclose(
                values[node][finite], wanted[finite], _TOLERANCE, _TOLERANCE * scale + 1e-9
            ):
                return name
    return None
