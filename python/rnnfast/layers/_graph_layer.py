"""The base class of the layers whose step is a traced graph, and not a cell of the engine's own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from rnnfast._base import checks, int8
from rnnfast._base.host import gpu_library_name, to_host
from rnnfast._base.inputs import Sizes, checked_sizes, widths_in
from rnnfast._base.module import listed
from rnnfast._base.types import Array
from rnnfast._gpu.libraries import Library
from rnnfast._graph.dropout import INPUT, RECURRENT, with_dropout
from rnnfast._graph.graph import StepGraph
from rnnfast._graph.stack import GraphStack
from rnnfast._tracer import Step, trace
from rnnfast.layers._recurrent import Recurrent

GRAPHS = "graphs"  # the key of a config that holds the traced steps
_ENGINE_OPTIONS = ("bidirectional", "skip_coupled", "dropout", INPUT, RECURRENT)


def checked_params(params: object, dtype: np.dtype[Any]) -> dict[str, Array]:
    """Return a user's parameters as arrays of the dtype, which may still be the user's own."""
    if not isinstance(params, Mapping):
        raise TypeError(f"params must be a dict of arrays, got {type(params).__name__}")
    arrays = {}
    for name, value in params.items():
        if not isinstance(name, str):
            raise TypeError(f"the names in params must be strings, got {name!r}")
        if not name or name.startswith(("@", "__", "rnnfast.")) or name.endswith(int8.SCALES):
            raise ValueError(f"the name {name!r} is reserved: give that parameter another")
        if isinstance(value, Mapping):
            raise TypeError(f"params[{name!r}] is a dict: use flat names, such as '{name}.w'")
        arrays[name] = checks.reals(f"params[{name!r}]", to_host(value), dtype)
        if arrays[name].size == 0:
            raise ValueError(f"params[{name!r}] is empty: leave it out")
    return arrays


def _start_vectors(start_state: Any, state_size: Sizes) -> list[Array]:
    widths = widths_in(state_size)
    parts = [start_state] * len(widths)
    if isinstance(state_size, tuple) and not np.isscalar(start_state):
        parts = start_state
        if not isinstance(parts, tuple | list) or len(parts) != len(widths):
            raise ValueError(f"start_state must be a number, or a tuple of {len(widths)} values")
    vectors = []
    for part, width in zip(parts, widths, strict=True):
        vector = checks.reals("start_state", part, np.dtype(np.float64))
        if vector.shape not in ((), (width,)) or np.isnan(vector).any():
            raise ValueError(
                f"start_state must give a state of width {width} one number or {width} of them, "
                "and no NaN. To start each row elsewhere, pass `state` to the call"
            )
        vectors.append(np.broadcast_to(vector, width))
    return vectors


def traced(
    step: Step,
    params: Any,
    input_size: Sizes,
    state_size: Sizes,
    start_state: Any,
    dtype: Any,
    has_dropout: bool = False,
) -> StepGraph:
    starts = _start_vectors(start_state, state_size)
    return trace(step, params, input_size, state_size, starts, dtype, has_dropout)


def described(graphs: Sequence[StepGraph], state_is_tuple: bool) -> dict[str, Any]:
    """Return the entry of a config that holds the steps."""
    return {"layers": [graph.to_json() for graph in graphs], "state_is_tuple": state_is_tuple}


@dataclass(frozen=True, eq=False, repr=False)
class GraphLayer(Recurrent[Any]):
    """A layer whose config holds its graphs, so that it is rebuilt without the step's code."""

    # A step has its own biases, norms and initial weights, so these are not arguments.
    bias: ClassVar[bool] = True  # type: ignore[misc]
    layer_norm: ClassVar[bool] = False  # type: ignore[misc]
    init: ClassVar[str] = "uniform"  # type: ignore[misc]

    def __post_init__(self) -> None:
        super().__post_init__()
        engine_shapes = self._stack.parameter_shapes()
        own = self._graphs.parameter_shapes()
        skips = {name: shape for name, shape in engine_shapes.items() if not name.startswith("@")}
        if clashes := own.keys() & skips.keys():
            raise ValueError(f"the skip connections have weights named {listed(clashes)} too")
        self._settle(_parameter_shapes=own | skips, _engine_names=list(engine_shapes))
        self._settle(_starts=self._start_arrays())
        if self.weight_dropout and not self._recurrent_matrices():
            raise ValueError(
                "weight_dropout does not apply: no matrix multiplies this cell's state"
            )

    @property
    def _graphs(self) -> GraphStack:
        graphs: GraphStack = vars(self)["_graph_stack"]
        return graphs

    def _trace(self) -> dict[str, Any]:
        """Return `described` of each layer's step."""
        raise TypeError(f"a {type(self).__name__} has no code, and comes only from a file")

    def _checked_input_size(self) -> Any:
        return checked_sizes("input_size", self.input_size)

    def _checked_cell_options(self) -> dict[str, Any]:
        return {}

    def _spec(self, options: dict[str, Any]) -> dict[str, Any]:
        graphs = [self._with_dropout(graph) for graph in self._read_graphs()]
        directions = 2 if self.bidirectional else 1
        self._settle(_graph_stack=GraphStack(graphs, directions, self._has_layer_axis, self.dtype))
        # A user's options must not reach the engine, which has fields of its own such as `order`.
        spec = super()._spec({name: options[name] for name in _ENGINE_OPTIONS})
        return spec | {"cell": "this cell", "steps": [graph.for_engine() for graph in graphs]}

    def _read_graphs(self) -> list[StepGraph]:
        if "_description" not in vars(self):
            self._settle(_description=self._trace())
        description = vars(self)["_description"]
        if len(description["layers"]) != self.num_layers:
            raise ValueError(f"there must be a graph for each of the {self.num_layers} layers")
        graphs = []
        nodes = 0
        for layer in description["layers"]:
            graphs.append(StepGraph.from_json(layer))
            nodes += len(graphs[-1].weights) + len(graphs[-1].rows)
            checks.integer("the number of operations in all the layers", nodes, 0, 2**17)
        is_tuple = checks.flag("state_is_tuple", description["state_is_tuple"])
        if not is_tuple and len(graphs[0].states) != 1:
            raise ValueError("a state of several arrays must be a tuple")
        self._settle(_state_parts=len(graphs[0].states) if is_tuple else None)
        return graphs

    def _with_dropout(self, graph: StepGraph) -> StepGraph:
        wanted = {kind for kind in (INPUT, RECURRENT) if getattr(self, kind)}
        if not wanted:
            return graph
        graph = with_dropout(graph, wanted)
        for kind in wanted - {node.op for node in graph.rows}:
            what = "x" if kind == INPUT else "state"
            raise ValueError(f"{kind} does not apply: no matrix multiplies this cell's {what}")
        return graph

    def _start_arrays(self) -> list[Array] | None:
        by_layer = [self._graphs.starts(level) for level in range(self.num_layers)]
        directions = 2 if self.bidirectional else 1
        starts: list[Array] = []
        for part in zip(*by_layer, strict=True):
            levels = [np.tile(vector, (directions, 1, 1)) for vector in part]
            starts += [np.concatenate(levels)] if isinstance(self.hidden_size, int) else levels
        if self.zoneout and not all(np.isfinite(start).all() for start in starts):
            raise ValueError("zoneout mixes the old state into the new, so it must start finite")
        return starts if any(start.any() for start in starts) else None

    def _initial(self, rng: np.random.Generator) -> dict[str, Array]:
        raise TypeError(f"a {type(self).__name__} cannot draw weights: use the cell's own class")

    def _engine_arrays(self, arrays: dict[str, Array]) -> list[Array]:
        available = arrays | self._graphs.arrays(arrays)
        return [available[name] for name in vars(self)["_engine_names"]]

    def _engine_flags(self, names: set[str]) -> list[bool]:
        reached = names | self._graphs.arrays_from(names)
        return [name in reached for name in vars(self)["_engine_names"]]

    def _named_gradients(
        self, arrays: dict[str, Array], gradients: list[Array], library: Library
    ) -> dict[str, Any]:
        pairs = zip(vars(self)["_engine_names"], gradients, strict=True)
        named = {name: gradient for name, gradient in pairs if gradient is not None}
        if not any(map(gpu_library_name, gradients)):
            return self._graphs.gradients(arrays, named)
        on_host = {name: np.asarray(to_host(gradient)) for name, gradient in named.items()}
        found = self._graphs.gradients(arrays, on_host)
        return {name: None if d is None else library.from_host(d) for name, d in found.items()}

    def _recurrent_matrices(self) -> set[str]:
        return self._graphs.recurrent_matrices()

    def _matrix_names(self) -> list[str]:
        own, plain = self._graphs.parameter_shapes(), self._graphs.plain_matrices()
        return [name for name in super()._matrix_names() if name in plain or name not in own]

    def _engine_labels(self) -> list[str]:
        labels = {}
        for level, suffix in self._graphs.passes():
            nodes = self._graphs.graphs[level].weights
            for index, sources in self._graphs.sources[level].items():
                label = ", ".join(self._graphs.named(name, suffix) for name in sources)
                if nodes[index].op != "parameter":
                    label = f"f({label})" if sources else "a constant"
                labels[f"@{index}{suffix}"] = label
        return [labels.get(name, name) for name in vars(self)["_engine_names"]]

    def _for_c(self) -> tuple[dict[str, Any], dict[str, Array]]:
        notes = {}
        if self.input_dropout or self.recurrent_dropout:
            notes["steps"] = [graph.to_json() | {"weights": None} for graph in self._graphs.graphs]
        names = self._graphs.computed_names()
        arrays = self._graphs.arrays(self._parameters()) if names else {}
        return notes, {name: arrays[name] for name in names}

    def _config(self) -> dict[str, Any]:
        return super()._config() | {GRAPHS: vars(self)["_description"]}

    def _configure(self, config: dict[str, Any]) -> None:
        self._settle(_description=config[GRAPHS])
        super()._configure({name: value for name, value in config.items() if name != GRAPHS})
