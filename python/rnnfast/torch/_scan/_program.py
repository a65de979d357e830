"""A traced cell: the work that stays in torch, and the native layer that runs the loop."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx
from torch.nn import functional

from rnnfast._tracer import BATCH_SIZE, TraceError, Untraceable, record
from rnnfast.layers import GRAPHS, Recurrent, described
from rnnfast.layers import Scan as NativeScan
from rnnfast.torch._call import Arguments, run
from rnnfast.torch._scan._capture import Capture, evaluate, is_random
from rnnfast.torch._scan._cell import shaped_as
from rnnfast.torch._scan._operators import OPERATORS
from rnnfast.torch._scan._partition import family_of, indices_of, partition, refusal
from rnnfast.torch._tensors import is_on_engine, numpy_dtype
from rnnfast.torch._weights import Mirror

_MIXES_ROWS = (
    "it mixes the rows of the batch, or treats them differently, but each row is a sequence of its "
    "own. Keep the batch as the first axis, and work along the others"
)


def _width(shape: Sequence[int]) -> int:
    return math.prod(shape[1:])


def _conformed(tensor: Tensor, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """Reshape and cast, but add nothing to autograd's graph for the usual tensor that fits."""
    fits = tensor.shape == shape and tensor.dtype is dtype
    return tensor if fits else tensor.reshape(shape).to(dtype)


def _widens_ids(node: fx.Node, examples: dict[fx.Node, Any]) -> bool:
    """Whether the node casts integers to int64, which changes nothing in the engine's floats."""
    is_cast = family_of(node) is torch.ops.aten._to_copy and examples[node].dtype is torch.int64
    return is_cast and not examples[node.args[0]].is_floating_point()


class Program:
    """Runs a captured step over sequences, with whatever values the cell's tensors then have."""

    def __init__(
        self, step: Capture, names: Sequence[str], is_tuple: tuple[bool, bool], is_whole: bool
    ) -> None:
        """`is_tuple` says whether x and the state are more than a bare tensor.

        With `is_whole`, all that the engine can run is left to it, even where torch is faster.
        """
        self._parts = parts = partition(step, is_whole)
        self._weights, self._inputs = step.weights, step.inputs
        self._constants = {n: value for n, value in step.values.items() if n.op == "get_attr"}
        self._fixed = {node: step.values[node].clone() for node in parts.fixed}
        self._output_tree = step.output_tree
        self._outputs = [step.values[node][:0].clone() for node in step.outputs]
        self._dtype = step.values[step.states[0]].dtype
        # With no work on x in torch, the layer takes x as the cell does, and so can stand alone.
        self._edge = parts.inputs if parts.by_step else step.inputs
        for node in self._edge:
            if step.values[node].shape[:1] != (BATCH_SIZE,):
                raise refusal(
                    node,
                    "what it makes for each step must have the batch as its first axis. Drop "
                    "weights once for the whole call, before the scan",
                )
        known = dict(zip(step.weights, names, strict=True))
        self._names = [known.get(node, f"computed{k}") for k, node in enumerate(parts.weights)]
        self._mirror = Mirror.of(self._layer(step, *is_tuple))
        if any(family_of(node) is torch.ops.rnnfast.with_gradient_of for node in parts.inside):
            self._mirror.refuses_replay = (
                "a scan cannot differentiate the backward of an autograd.Function: call the cell "
                "in a loop where a gradient must itself be differentiated"
            )

    def values_once(self, tensors: Sequence[Tensor]) -> dict[fx.Node, Any] | None:
        """Compute what depends on the cell's tensors alone. Return None if the trace is stale."""
        values = evaluate(
            self._parts.once, dict(zip(self._weights, tensors, strict=True)) | self._constants
        )
        is_valid = all(torch.equal(values[node], fixed) for node, fixed in self._fixed.items())
        return values if is_valid else None

    def run(
        self,
        values: dict[fx.Node, Any],
        inputs: Sequence[Tensor],
        states: Sequence[Tensor],
        arguments: Arguments,
    ) -> tuple[Any, list[Tensor]]:
        """Return the output and the parts of the final state. `values` is from `values_once`."""
        steps, rows = inputs[0].shape[:2]
        if self._parts.by_step:
            inputs = self._by_step(values, inputs, arguments.lengths)
        options = self._mirror.options
        x = tuple(
            _conformed(one, (steps, rows, _width(one.shape[1:])), self._dtype) for one in inputs
        )
        hx = tuple(_conformed(one, (rows, _width(one.shape)), self._dtype) for one in states)
        y, final = run(
            self._mirror,
            self._engine_weights(values),
            x[0] if isinstance(options["input_size"], int) else x,
            hx if options[GRAPHS]["state_is_tuple"] else hx[0],
            arguments,
        )
        pieces = (
            [y]
            if len(self._outputs) == 1
            else y.split([_width(one.shape) for one in self._outputs], -1)
        )
        outputs = [
            _conformed(piece, (steps, rows, *like.shape[1:]), like.dtype)
            for piece, like in zip(pieces, self._outputs, strict=True)
        ]
        pairs = zip(final if isinstance(final, tuple) else [final], states, strict=True)
        return shaped_as(self._output_tree, outputs), [
            _conformed(new, old.shape, old.dtype) for new, old in pairs
        ]

    def native(self, values: dict[fx.Node, Any]) -> Recurrent:
        if self._parts.by_step:
            draws = any(is_random(node.target) for node in self._parts.by_step)
            advice = "call eval() first" if draws else "apply it before the cell"
            node = next(
                (n for n in self._parts.by_step if family_of(n) not in OPERATORS),
                self._parts.by_step[-1],
            )
            raise refusal(
                node, f"it runs in torch at every step, which a native layer cannot: {advice}"
            )
        if weights := self._engine_weights(values):
            return self._mirror.native(weights)
        layer = self._mirror.template(numpy_dtype("", self._dtype))
        return layer._twin({})

    def _engine_weights(self, values: dict[fx.Node, Any]) -> list[Tensor]:
        return [_conformed(values[n], values[n].shape, self._dtype) for n in self._parts.weights]

    def _by_step(self, values: dict[fx.Node, Any], inputs: Sequence[Tensor], lengths: Any) -> Any:
        """Compute the engine's inputs from x, for all steps at once.

        The graph has the traced batch size in its shapes, so the rows go through it in groups.
        """
        steps, rows = inputs[0].shape[:2]
        count = steps * rows
        order = torch.arange(count, device=inputs[0].device)
        if lengths is not None and count:
            # Padding may hold anything, such as an id that is out of range, so it is replaced.
            is_valid = (order // rows) < torch.as_tensor(lengths, device=order.device).repeat(steps)
            order = order.where(is_valid, is_valid.int().argmax())
        order = functional.pad(order, (0, -count % BATCH_SIZE), value=int(order[0]) if count else 0)
        groups = [one.flatten(0, 1)[order].unflatten(0, (-1, BATCH_SIZE)) for one in inputs]

        def of_group(*group: Tensor) -> list[Tensor]:
            found = evaluate(
                self._parts.by_step, values | dict(zip(self._inputs, group, strict=True))
            )
            return [found[node] for node in self._edge]

        results = torch.vmap(of_group, randomness="different")(*groups)
        return [one.flatten(0, 1)[:count].unflatten(0, (steps, rows)) for one in results]

    def _layer(self, step: Capture, x_is_tuple: bool, state_is_tuple: bool) -> Recurrent:
        example = step.values[step.states[0]]
        if not is_on_engine(example):
            raise TypeError(f"the state must be float32 or float64, got {example.dtype}")
        dtype = numpy_dtype("the state", example.dtype)
        widths = [
            tuple(_width(step.values[n].shape) for n in nodes)
            for nodes in (self._edge, step.states)
        ]
        input_size = widths[0] if x_is_tuple or len(widths[0]) > 1 else widths[0][0]
        weights = zip(self._names, self._parts.weights, strict=True)
        shapes = {name: np.empty(step.values[node].shape, np.uint8) for name, node in weights}
        starts = [np.zeros(width) for width in widths[1]]
        try:
            graph = record(
                partial(self._replay, step), shapes, input_size, widths[1], starts, dtype
            )
        except Untraceable as error:
            raise TraceError(f"cannot trace the cell's results: {_MIXES_ROWS}") from error
        config = {"input_size": input_size, "hidden_size": graph.output_width, "dtype": dtype}
        return NativeScan._from_config(config | {GRAPHS: described([graph], state_is_tuple)})

    def _replay(self, step: Capture, p: Any, x: Any, state: Any) -> tuple[Any, Any]:
        """Compute the engine's part of the step in NumPy, on the tracer's stand-ins."""
        values: dict[fx.Node, Any] = {}
        given = [*map(p.get, self._names), *(x if isinstance(x, tuple) else [x]), *state]
        for node, one in zip([*self._parts.weights, *self._edge, *step.states], given, strict=True):
            example = step.values[node]
            values[node] = (one != 0 if example.dtype is torch.bool else one).reshape(example.shape)
        for node in self._parts.inside:
            known = values | {index: self._fixed[index].cpu().numpy() for index in indices_of(node)}
            args, options = fx.node.map_arg((node.args, node.kwargs), known.__getitem__)
            if _widens_ids(node, step.values):
                options = {}
            try:
                values[node] = OPERATORS[family_of(node)](*args, **options)
            except Untraceable as error:
                raise refusal(node, _MIXES_ROWS if "mixes" in str(error) else error) from None
        for node in step.outputs:
            if step.values[node].shape[:1] != (BATCH_SIZE,):
                raise TraceError("the cell's output must have the batch as its first axis")
        outputs, states = (
            [values[node].reshape(BATCH_SIZE, -1) for node in nodes]
            for nodes in (step.outputs, step.next_states)
        )
        return np.concatenate(outputs, -1), tuple(states)
