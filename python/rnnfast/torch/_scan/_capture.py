"""Records one step of a cell as a graph of torch's core operators, with no writes in place."""

from __future__ import annotations

import linecache
import random
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, fx, nn
from torch._decomp import core_aten_decompositions, decompositions, get_decompositions
from torch.fx import traceback
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing, make_fx
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree

from rnnfast._tracer import TraceError
from rnnfast.torch._scan._cell import (
    call_cell,
    contents_of,
    fresh_leaf,
    shaped_as,
    tensors_in,
    with_copies,
)
from rnnfast.torch._scan._functions import keeping_backwards
from rnnfast.torch._scan._operators import OPERATORS

aten = torch.ops.aten
KEEP_IN_STATE = "keep what changes from step to step in the state, or return it as an output"
_READS = {
    *(Tensor.item, Tensor.tolist, Tensor.numpy, Tensor.__array__, Tensor.is_nonzero),
    *(Tensor.__bool__, Tensor.__float__, Tensor.__int__, Tensor.__index__),
}


class Capture(NamedTuple):
    """The graph's inputs are a probe, the cell's tensors, and the parts of x and of the state."""

    module: fx.GraphModule
    probe: fx.Node
    weights: list[fx.Node]
    inputs: list[fx.Node]
    states: list[fx.Node]
    outputs: list[fx.Node]
    next_states: list[fx.Node]
    reads: list[tuple[fx.Node, str]]  # what Python took the value of, and where
    stored: list[tuple[str, fx.Node, fx.Node | None]]  # an attribute, its new tensor and its old
    functions: list[type]  # the custom Functions that the step applied
    values: dict[fx.Node, Any]  # each node's value in the recorded call
    output_tree: Any


def is_random(operator: Any) -> bool:
    return torch.Tag.nondeterministic_seeded in getattr(operator, "tags", ())


def place_of(node: fx.Node) -> str:
    return node.meta.get("stack_trace") or ""


def evaluate(nodes: Iterable[fx.Node], values: dict[fx.Node, Any]) -> dict[fx.Node, Any]:
    """Compute the nodes in torch, given the values of those that they read."""
    for node in nodes:
        args, options = fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
        values[node] = node.target(*args, **options)
    return values


def _users_line() -> str:
    """Describe the innermost frame that is neither torch's nor rnnfast's."""
    frame: Any = sys._getframe(1)
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in ("torch", "rnnfast"):
        if frame.f_globals["__name__"] == __name__ and frame.f_code.co_name == "step":
            return ""
        frame = frame.f_back
    if frame is None:
        return ""
    file, line = frame.f_code.co_filename, frame.f_lineno
    text = linecache.getline(file, line).strip()
    return f" at {file}, line {line}" + (f", `{text}`" if text else "")


class _Watcher(TorchFunctionMode):  # type: ignore[misc]
    """Notes what a graph of operators would lose: lines, `no_grad`, hooks and Python's reads."""

    def __init__(self) -> None:
        super().__init__()
        self.reads: list[tuple[Tensor, str]] = []

    def __torch_function__(self, function: Any, _: Any, args: Any = (), options: Any = None) -> Any:
        place, options = _users_line(), options or {}
        traceback.set_stack_trace([place])
        if function is Tensor.register_hook:
            raise TraceError(
                f"cannot trace a gradient hook{place}: the engine would never call it. Use an "
                "autograd.Function, or put the hook on the result of the scan"
            )
        if function == Tensor.data.__set__:
            raise TraceError(f"cannot trace an assignment to .data{place}: {KEEP_IN_STATE}")
        if function in _READS:
            self.reads.append((args[0].detach().clone(), place))
            with disable_proxy_modes_tracing():
                return function(*args, **options)
        if not torch.is_grad_enabled() and getattr(function, "__name__", "") != "__get__":
            args, options = pytree.tree_map_only(Tensor, Tensor.detach, (args, options))
        return function(*args, **options)


def _like(make: Callable[..., Tensor], *fixed: Any) -> Callable[..., Tensor]:
    """Return a `*_like` operator that does not read its tensor, and so does not depend on it."""

    def made(like: Tensor, *args: Any, dtype: Any = None, device: Any = None, **_: Any) -> Tensor:
        return make(
            like.shape, *fixed, *args, dtype=dtype or like.dtype, device=device or like.device
        )

    return made


def _batch_norm(
    x: Tensor, weight: Any, bias: Any, mean: Any, variance: Any, training: bool, *rates: float
) -> Any:
    """Fold stored statistics into one scale and one shift, which depend on the weights alone."""
    if training:
        return decompositions.native_batch_norm(x, weight, bias, mean, variance, True, *rates)
    scale = (variance + rates[-1]).rsqrt() * (1 if weight is None else weight)
    shift = (0 if bias is None else bias) - mean * scale
    by_channel = (-1, *[1] * (x.dim() - 2))
    return x * scale.reshape(by_channel) + shift.reshape(by_channel), x.new_zeros(0), x.new_zeros(0)


def _decompositions() -> dict[Any, Callable[..., Any]]:
    table = {**core_aten_decompositions(), **get_decompositions([aten.native_group_norm])}
    kept = {
        op: how
        for op, how in table.items()
        if op.overloadpacket not in OPERATORS and not is_random(op)
    }
    return kept | {
        aten.native_batch_norm.default: _batch_norm,
        aten._native_batch_norm_legit_no_training.default: lambda *args: _batch_norm(
            *args[:5], False, *args[5:]
        ),
        # Functionalising writes this operator, which has no derivative.
        aten.copy.default: lambda like, source, *_: (
            source.to(like.dtype).expand(like.shape).clone()
        ),
        aten.zeros_like.default: _like(torch.full, 0),
        aten.empty_like.default: _like(torch.full, 0),
        aten.ones_like.default: _like(torch.full, 1),
        aten.full_like.default: _like(torch.full),
        aten.rand_like.default: _like(torch.rand),
        aten.randn_like.default: _like(torch.randn),
    }


def _python_generators() -> Any:
    _, numbers, *position = np.random.get_state()  # noqa: NPY002
    return random.getstate(), np.asarray(numbers).tobytes(), position


def capture(cell: nn.Module, x: Any, state: Any) -> Capture:
    """Record a step on these example tensors."""
    for module in cell.modules():
        if module._backward_hooks or module._backward_pre_hooks:
            raise TraceError(
                f"cannot trace the backward hook of a {type(module).__name__}: the engine would "
                "never call it. Put it on the module that scan returns"
            )
    inputs = [fresh_leaf(part) for part in tensors_in("input", x)]
    states = [fresh_leaf(part) for part in tensors_in("state", state)]
    watcher, found, before = _Watcher(), {}, contents_of(cell)
    functions: list[type] = []
    generators = _python_generators()

    def step(
        probe: Tensor, weights: Sequence[Tensor], inputs: Sequence[Tensor], states: Sequence[Tensor]
    ) -> Any:
        # These are copies, because a step may write to its arguments.
        given = [
            shaped_as(tree, [one.clone() for one in parts])
            for tree, parts in ((x, inputs), (state, states))
        ]
        with watcher, keeping_backwards(probe, functions):
            found["output"], new = call_cell(cell, *given)
        after, old = contents_of(cell), dict(zip(before.names, weights, strict=True))
        pairs = zip(after.names, after.tensors, strict=True)
        found["stored"] = {name: one for name, one in pairs if one is not old.get(name)}
        reads = [*found["stored"].values(), *(tensor for tensor, _ in watcher.reads)]
        return [*tensors_in("the output", found["output"]), *tensors_in("the state", new), *reads]

    probe = torch.ones(())
    with (
        with_copies(cell) as weights,
        traceback.preserve_node_meta(),
        # An LSTM would otherwise be one opaque operator of oneDNN.
        torch.backends.mkldnn.flags(False, None, None, None),
    ):
        try:
            recorded = make_fx(step)(probe, weights, inputs, states)
        except RuntimeError as error:
            if "tracing tensor" not in str(error) and "data-dependent" not in str(error):
                raise
            raise TraceError(
                f"cannot trace an operator{traceback.format_stack()[0]}: it reads a tensor's value "
                "into Python. Apply it outside the cell"
            ) from error
    if _python_generators() != generators:
        raise TraceError(
            f"cannot trace {type(cell).__name__}: it draws from Python's or NumPy's random "
            "numbers, which the trace would draw only once. Use torch.rand_like"
        )
    examples = [one.detach().clone() for one in (probe, *before.tensors, *inputs, *states)]
    recorded.graph.set_codegen(fx.graph.CodeGen())
    # Functionalising cannot see through a custom Function, so it is a second pass.
    replay = torch.func.functionalize(
        lambda *flat: fx.Interpreter(recorded).run(*flat, enable_io_processing=False)
    )
    with traceback.preserve_node_meta(), torch.no_grad():
        module = make_fx(replay, _decompositions())(*(one.clone() for one in examples))

    nodes = list(module.graph.nodes)
    given = [node for node in nodes if node.op == "placeholder"]
    values = dict(zip(given, examples, strict=True))
    values |= {node: getattr(module, node.target) for node in nodes if node.op == "get_attr"}
    calls = [node for node in nodes if node.op == "call_function"]
    first_input = 1 + len(weights)
    for node in calls:
        if node.target is aten.copy_.default and node.args[0] in given[1:first_input]:
            name = before.names[given.index(node.args[0]) - 1]
            raise TraceError(
                f"cannot trace a step that writes to its own {name}: {KEEP_IN_STATE}. A batch norm "
                "or a spectral norm needs eval()"
            )
    with torch.no_grad():
        evaluate(calls, values)
    results = list(nodes[-1].args[0])
    first_state = len(tensors_in("the output", found["output"]))
    first_stored = first_state + len(states)
    first_read = first_stored + len(found["stored"])
    old = dict(zip(before.names, given[1:first_input], strict=True))
    stored = zip(found["stored"], results[first_stored:first_read], strict=True)
    return Capture(
        module,
        given[0],
        given[1:first_input],
        given[first_input : first_input + len(inputs)],
        given[first_input + len(inputs) :],
        results[:first_state],
        results[first_state:first_stored],
        [(node, read[1]) for node, read in zip(results[first_read:], watcher.reads, strict=True)],
        [(name, node, old.get(name)) for name, node in stored],
        functions,
        values,
        pytree.tree_map(lambda _: torch.empty(0), found["output"]),
    )
