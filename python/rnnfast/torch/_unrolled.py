"""Runs any layer as a loop of torch's own operators, for what the engine cannot serve.

That is export, tracing, `torch.func`, a second derivative, and other devices and dtypes. The loop
reads the graphs that the engine would run, so it knows no cell and no option.
csrc/bindings/cpu/inspection.cpp gives their format.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rnnfast import reference
from rnnfast._base.checks import require_shape
from rnnfast._base.inputs import JoinedInputs
from rnnfast._graph.rows import gather_table
from rnnfast.layers import CELLS_ARRAY, INPUT_ARRAY, OUTPUT_ARRAY, Recurrent
from rnnfast.torch._graph_operations import POINTWISE, arrays_of, strided
from rnnfast.torch._native import Arguments
from rnnfast.torch._tensors import leaves


def unrolled(
    layer: Recurrent,
    weights: Sequence[Tensor],
    x: Any,
    hx: Any,
    arguments: Arguments,
    seed: int | None,
) -> tuple[Any, Any]:
    """Return (y, state). With a seed the masks are the engine's. Otherwise torch draws them."""
    if isinstance(layer.input_size, tuple):
        x = JoinedInputs(
            "input", x, layer.input_size, layer.batch_first, layer.dtype, lambda _, a, __: a, torch
        ).array
    if x.dim() not in (2, 3) or x.shape[-1] != layer._input_width:
        raise ValueError(f"input has shape {tuple(x.shape)}, but must be {layer._input_width} wide")
    is_batched = x.dim() == 3

    def time_first(sequence: Tensor) -> Tensor:
        if not is_batched:
            return sequence[:, None]
        return sequence.transpose(0, 1) if layer.batch_first else sequence

    resets = None
    if arguments.resets is not None:
        given = torch.as_tensor(arguments.resets, device=x.device)
        resets = time_first(require_shape("resets", given, tuple(x.shape[:-1]))) != 0
    x = time_first(x)
    training = arguments.training and layer._has_masks
    arrays = _engine_arrays(layer, weights, x, training, seed)
    stack = _Stack(x, _first_states(layer, hx, x, is_batched), arguments.lengths, resets, seed)
    for graph in layer._stack.graphs(resets is not None, arguments.return_cells, training):
        _Pass(stack, graph, arrays).run()

    results = [
        stack.sequence(array) for array in (OUTPUT_ARRAY, CELLS_ARRAY)[: 1 + arguments.return_cells]
    ]
    results = [time_first(y) if is_batched else y[:, 0] for y in results]
    state = layer._state.nest(stack.final_states(), is_batched)
    return tuple(results) if arguments.return_cells else results[0], state


def _first_states(layer: Recurrent, hx: Any, x: Tensor, is_batched: bool) -> list[Any]:
    """Return the state as tensors of shape (slots, N, width)."""
    rows = x.shape[1]
    if hx is None:
        return [torch.tensor(one).to(x).expand(-1, rows, -1) for one in layer._start_states(1)]
    if len(leaves(hx)) != len(layer._state.shapes):
        raise ValueError(
            f"hx has {len(leaves(hx))} tensors, but must have {len(layer._state.shapes)}"
        )
    states = []
    for part, (slots, width) in zip(leaves(hx), layer._state.shapes, strict=True):
        shape = [slots] * layer._has_layer_axis + [rows] * is_batched + [width]
        states.append(require_shape("hx", part, tuple(shape)).reshape(slots, rows, width))
    return states


def _engine_arrays(
    layer: Recurrent, weights: Sequence[Tensor], x: Tensor, training: bool, seed: int | None
) -> list[Tensor]:
    shapes = layer._shapes()
    pairs = zip(shapes.items(), weights, strict=True)
    named: dict[str, Any] = {name: require_shape(name, one, shape) for (name, shape), one in pairs}
    if training and layer.weight_dropout:
        if seed is not None:
            masks = layer._drop_weights({name: np.ones(shapes[name]) for name in shapes}, seed)
        for name in sorted(layer._recurrent_matrices()):
            if seed is None:
                named[name] = functional.dropout(named[name], layer.weight_dropout)
            else:
                named[name] = named[name] * torch.tensor(masks[name]).to(x)
    if (graphs := layer._graphs) is not None:
        for level, suffix in graphs.passes():
            graph = graphs.graphs[level]
            own = {name: named[graphs.named(name, suffix)] for name in graph.parameter_shapes}
            named |= {f"@{k}{suffix}": array for k, array in arrays_of(graph, own, x).items()}
    return [named[name] for name in layer._stack.parameter_shapes()]


class _Stack:
    """What the passes of one call share. A sequence is (T, N, width)."""

    def __init__(
        self, x: Tensor, states: list[Tensor], lengths: Any, resets: Tensor | None, seed: int | None
    ) -> None:
        self.states = states
        self.valid = None
        if lengths is not None:
            lengths = require_shape(
                "lengths", torch.as_tensor(lengths, device=x.device), x.shape[1:2]
            )
            self.valid = (torch.arange(x.shape[0], device=x.device)[:, None] < lengths)[..., None]
        self.x = self.zero_padding(x)
        self.resets = None if resets is None else self.zero_padding(resets[..., None].to(x.dtype))
        self.sequences = {(INPUT_ARRAY, 0): self.x}  # The key is the array and the first column.
        self.finals: dict[tuple[int, int, int], Tensor] = {}  # by array, slot and first column
        self._seed = seed
        self._masks: dict[tuple[int, int], Tensor] = {}

    def zero_padding(self, sequence: Tensor) -> Tensor:
        return sequence if self.valid is None else torch.where(self.valid, sequence, 0)

    def sequence(self, array: int) -> Tensor:
        parts: list[Tensor] = []
        while (key := (array, sum(int(part.shape[-1]) for part in parts))) in self.sequences:
            parts.append(self.sequences[key])
        return torch.cat(parts, -1)

    def final_states(self) -> list[Any]:
        slots: list[dict[int, list[Tensor]]] = [{} for _ in self.states]
        for array, slot, column in sorted(self.finals):
            slots[array].setdefault(slot, []).append(self.finals[array, slot, column])
        return [torch.stack([torch.cat(parts, -1) for parts in one.values()]) for one in slots]

    def mask(self, per_step: bool, rate: float, stream: int, units: range) -> Tensor:
        """Return which of these units are kept. Masks of one stream agree where they overlap."""
        steps, rows = self.x.shape[:2]
        if self._seed is not None:
            numbers = np.arange(steps)[:, None] if per_step else 0
            kept = reference.kept(rate, self._seed, stream, numbers, np.arange(rows), units.stop)
            return torch.tensor(kept[..., units.start :]).to(self.x)
        # torch draws each block of units once, for all the passes that read it.
        block = 1024
        blocks = range(units.stop // block + 1)
        for key in ((stream, index) for index in blocks):
            if key not in self._masks:
                shape = (steps, rows, block) if per_step else (rows, block)
                self._masks[key] = torch.rand(shape, device=self.x.device) >= rate
        joined = torch.cat([self._masks[stream, index] for index in blocks], -1)
        return joined[..., units.start : units.stop].to(self.x.dtype)


class _Pass:
    """One direction of a layer, or a skip. A value with three axes is a whole sequence.

    Each node becomes a function of some values. It runs at once if those are known, and otherwise
    in every step.
    """

    def __init__(self, stack: _Stack, graph: Mapping[str, Any], arrays: Sequence[Tensor]) -> None:
        self._stack = stack
        self._graph = graph
        self._arrays = arrays
        self._widths: list[int] = graph["widths"]
        self._values: dict[int, Any] = {}
        self._step: list[tuple[int, Callable[..., Tensor], Sequence[int]]] = []

    def run(self) -> None:
        graph, stack, values = self._graph, self._stack, self._values
        for value, slices in graph["vectors"].items():
            values[value] = sum(self._block(part)[0] for part in slices)
        for value, number in graph["constants"].items():
            values[value] = torch.full([self._widths[value]], number, dtype=torch.float64).to(
                stack.x
            )
        for value, array, column in graph["inputs"]:
            values[value] = stack.sequence(array)[..., column : column + self._widths[value]]
        for kind, *fields in graph["nodes"]:
            getattr(self, f"_{kind}")(*fields)
        if graph["states"]:
            self._loop()
        for value, array, column in graph["outputs"]:
            whole = values[value].expand(*stack.x.shape[:2], -1)
            stack.sequences[array, column] = stack.zero_padding(whole)

    def _loop(self) -> None:
        graph, stack, values = self._graph, self._stack, self._values
        state = {
            value: stack.states[array][slot][:, column : column + self._widths[value]]
            for value, _, array, slot, column in graph["states"]
        }
        sequences = {key: value.unbind(0) for key, value in values.items() if value.dim() == 3}
        emitted: dict[int, list[Tensor]] = {v: [] for v, *_ in graph["outputs"] if v not in values}
        order = slice(None, None, -1 if graph["reverse"] else 1)
        for t in range(stack.x.shape[0])[order]:
            now = values | {key: steps[t] for key, steps in sequences.items()} | state
            for target, function, operands in self._step:
                now[target] = function(*(now[operand] for operand in operands))
            for value, steps in emitted.items():
                steps.append(now[value])
            for previous, after, *_ in graph["states"]:
                new = now[after].expand_as(now[previous])
                state[previous] = (
                    new if stack.valid is None else new.where(stack.valid[t], now[previous])
                )
        for value, steps in emitted.items():
            values[value] = (
                torch.stack(steps[order]) if steps else stack.x.new_zeros(self._widths[value])
            )
        for previous, _, array, slot, column in graph["states"]:
            stack.finals[array, slot, column] = state[previous]

    def _add(
        self, function: Callable[..., Tensor], operands: Sequence[int], target: int | None = None
    ) -> int:
        """Compute a value now or in each step, and return its number."""
        if target is None:
            target = len(self._widths)
            self._widths.append(0)
        if all(operand in self._values for operand in operands):
            self._values[target] = function(*(self._values[operand] for operand in operands))
        else:
            self._step.append((target, function, operands))
        return target

    def _block(self, part: tuple[int, ...]) -> Tensor:
        array, start, rows, width, row_stride, column_stride = part
        if rows == 1 and column_stride == 1:
            row_stride = width
        return strided(self._arrays[array], (rows, width), start, (row_stride, column_stride))

    def _sum(self, target: int, addend: int | None, terms: Sequence[Any]) -> None:
        def product(matrix: Tensor, read: slice, padding: tuple[int, int], a: Tensor) -> Tensor:
            result = functional.linear(a[..., read], matrix)
            return functional.pad(result, padding) if any(padding) else result

        parts = [] if addend is None else [addend]
        for operand, matrix, read, (start, end) in terms:
            padding = start, self._widths[target] - end
            parts.append(
                self._add(partial(product, self._block(matrix), slice(*read), padding), [operand])
            )
        # Those that are known come first, so that their sum is made outside the loop.
        total, *others = sorted(parts, key=lambda part: part not in self._values)
        for part in others:
            total = self._add(torch.add, [total, part])
        self._add(lambda a: a, [total], target)

    def _pointwise(self, target: int, op: str, operands: Sequence[int]) -> None:
        self._add(POINTWISE[op], operands, target)

    def _gather(self, target: int, runs: Sequence[Any], is_maximum: bool) -> None:
        sources = list(dict.fromkeys(run[0] for run in runs))
        ends = np.cumsum([0, *(self._widths[source] for source in sources)]).tolist()
        moves = [(ends[sources.index(run[0])] + run[1], *run[2:]) for run in runs]
        table = torch.tensor(gather_table(moves, self._widths[target]), device=self._stack.x.device)

        def gathered(*parts: Tensor) -> Tensor:
            # The table's -1 picks the zero that this appends.
            picked = functional.pad(_joined(*parts), (0, 1))[..., table]
            return picked.amax(-1) if is_maximum else picked.sum(-1)

        self._add(gathered, sources, target)

    def _norm(self, parts: Sequence[Any], epsilon: float) -> None:
        def normalised(*inputs: Tensor) -> Tensor:
            centred = (joined := _joined(*inputs)) - joined.mean(-1, keepdim=True)
            return centred * torch.rsqrt(centred.square().mean(-1, keepdim=True) + epsilon)

        def scaled(columns: slice, unit: Tensor, gain: Tensor, addend: Any = 0) -> Tensor:
            return unit[..., columns] * gain + addend

        unit, start = self._add(normalised, [part[0] for part in parts]), 0
        for _, gain, addend, output in parts:
            operands = [unit, gain] if addend is None else [unit, gain, addend]
            self._add(partial(scaled, slice(start, start + self._widths[output])), operands, output)
            start += self._widths[output]

    def _not_reset(self, target: int) -> None:
        resets = self._stack.resets
        assert resets is not None
        if self._graph["reverse"]:  # A reset at t lies between t - 1 and t.
            resets = functional.pad(resets, (0, 0, 0, 0, 0, 1))[1:]
        self._values[target] = 1 - resets

    def _mask(
        self, target: int, per_step: bool, rate: float, kept: float, stream: int, first: int
    ) -> None:
        units = range(first, first + self._widths[target])
        self._values[target] = kept * self._stack.mask(per_step, rate, stream, units)


def _joined(*parts: Tensor) -> Tensor:
    """Put values side by side, though some may lack the batch axis or the time axis."""
    leading = max((part.shape[:-1] for part in parts), key=len)
    return torch.cat([part.expand(*leading, -1) for part in parts], -1)
