"""Writes a stack of layers as an ONNX model."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from onnx import TensorProto, helper
from rnnfast._base.checks import flag
from rnnfast._base.types import PathLike
from rnnfast._base.version import __version__
from rnnfast._io.atomic import replacing
from rnnfast.layers import Recurrent
from rnnfast.onnx import _operators
from rnnfast.onnx._graph import Graph, Value, apply, indices, joined
from rnnfast.onnx._scan import Masks, TracedWeights, scan
from rnnfast.reference import skip

_OPSET, _IR_VERSION = 17, 8
_MAX_BYTES = 2_000_000_000  # protobuf's 2 GiB, less room for the nodes


def export(
    layer: Recurrent,
    path: PathLike,
    *,
    lengths: bool = False,
    resets: bool = False,
    return_cells: bool = False,
) -> None:
    """Write the layer's inference, for any batch size and length. The file is replaced whole.

    Inputs are x, h0 and for the LSTMs c0; outputs are y, hn and cn. The flags add the inputs
    `lengths` and `resets` and the output `cells`, which mean what they do in a call.
    """
    if isinstance(layer, str | os.PathLike):
        raise TypeError("export takes the layer first, then the path")
    if not isinstance(layer, Recurrent):
        kind = f"{type(layer).__module__}.{type(layer).__name__}"
        cure = ": pass rf.torch.convert(layer).to_native()" * hasattr(layer, "flatten_parameters")
        raise TypeError(f"layer must be a recurrent layer such as rnnfast.LSTM, got {kind}{cure}")
    if flag("return_cells", return_cells) and not hasattr(layer, "proj_size"):
        raise ValueError(f"{layer._cell} has no cell state to return")
    if (size := layer.num_parameters * layer.dtype.itemsize) > _MAX_BYTES:
        raise ValueError(f"the weights take {size:,} bytes, but a file holds {_MAX_BYTES:,}")
    with replacing(path) as partial:
        stack = _Stack(layer, flag("lengths", lengths), flag("resets", resets))
        model = helper.make_model(
            stack.graph_with_outputs(return_cells),
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
            producer_name="rnnfast",
            producer_version=__version__,
            doc_string=repr(layer),
        )
        partial.write_bytes(model.SerializeToString())


def _slots(state: Value, start: int, count: int) -> Value:
    return apply("Slice", state, indices(start), indices(start + count))


class _Stack:
    """The graph's inputs, and the layers on them. Time comes first, save at the edges."""

    def __init__(self, layer: Recurrent, lengths: bool, resets: bool) -> None:
        self.layer = layer
        self.weights = layer._parameters()
        self.graph = graph = Graph(layer.dtype)
        self.directions = 1 + layer.bidirectional
        self.axes = ["N", "T"] if layer.batch_first else ["T", "N"]
        self.x = self._swapped(graph.input("x", [*self.axes, layer.input_size]))
        self.listed = not isinstance(layer.hidden_size, int)
        self.states = [
            graph.input(name, [slots, "N", width])
            for name, (slots, width) in zip(self._names("0"), layer._state.shapes, strict=True)
        ]
        self.lengths = graph.input("lengths", ["N"], np.int64) if lengths else None
        self.masks = self._masks(resets)

    def graph_with_outputs(self, return_cells: bool) -> Any:
        layer = self.layer
        standard = _operators.fits(layer) and self.masks.resets is None
        x: Any = self.x
        cells: list[Value] = []
        finals = []
        for level in range(layer.num_layers):
            initial = self._initial(level)
            # The operators do not give c at every step.
            if standard and not (return_cells and level == layer.num_layers - 1):
                fresh, final = self._operator(level, x, initial)
            else:
                fresh, cells, final = self._scans(level, x, initial, cells)
            x = skip(layer, TracedWeights(self.weights, {}, level), x, self._unpadded(fresh))[0]
            finals.append(final)

        self.graph.output("y", self._swapped(x), self.axes)
        states: list[Value] = []
        for levels in zip(*finals, strict=True):
            states += levels if self.listed else [joined(levels, axis=0)]
        for name, state, shape in zip(self._names("n"), states, layer._state.shapes, strict=True):
            self.graph.output(name, state, [shape[0], "N"])
        if return_cells:
            self.graph.output("cells", self._swapped(self._unpadded(joined(cells))), self.axes)
        return self.graph.finished(layer._cell)

    def _names(self, time: str) -> list[str]:
        parts = "hc" if hasattr(self.layer, "proj_size") else "h"
        levels = [f"_l{level}" for level in range(self.layer.num_layers)] if self.listed else [""]
        return [part + time + level for part in parts for level in levels]

    def _swapped(self, sequence: Value) -> Value:
        return apply("Transpose", sequence, perm=[1, 0, 2]) if self.layer.batch_first else sequence

    def _unpadded(self, sequence: Value) -> Any:
        valid = self.masks.valid
        return sequence if valid is None else apply("Where", valid, sequence, 0)

    def _masks(self, has_resets: bool) -> Masks:
        valid = resets = None
        if self.lengths is not None:
            steps = apply("Gather", apply("Shape", self.x), np.array(0, np.int64))
            times = apply("Range", np.array(0, np.int64), steps, np.array(1, np.int64))
            ends = apply("Unsqueeze", self.lengths, indices(1), width=1)
            valid = apply("Less", apply("Unsqueeze", times, indices(1, 2)), ends, width=1)
        if has_resets:
            given = self.graph.input("resets", self.axes, np.bool_)
            resets = self._swapped(apply("Unsqueeze", given, indices(2), width=1))
            if valid is not None:
                resets = apply("And", resets, valid)
        return Masks(valid, resets)

    def _initial(self, level: int) -> list[Value]:
        """One layer's state, each part (directions, N, width)."""
        if self.listed or self.layer.num_layers == 1:
            return self.states[level :: self.layer.num_layers]
        return [_slots(part, level * self.directions, self.directions) for part in self.states]

    def _operator(self, level: int, x: Value, initial: list[Value]) -> tuple[Value, list[Value]]:
        tensors = _operators.tensors_of(self.layer, self.weights, level)
        lengths = None
        if self.lengths is not None:
            lengths = apply("Cast", self.lengths, to=TensorProto.INT32, width=1)
        inputs = [x, tensors["W"], tensors["R"], tensors.get("B", ""), lengths or "", *initial]
        width = initial[0].width
        y, *final = self.graph.node(
            self.layer._cell,
            inputs + ([tensors["P"]] if "P" in tensors else []),
            [width] * (1 + len(initial)),
            **_operators.attributes_of(self.layer, level),
        )
        if self.lengths is not None:
            # ONNX Runtime zeroes the state of an empty row, which must keep it.
            ends = apply("Unsqueeze", self.lengths, indices(1), width=1)
            ran = apply("Less", indices(0), ends)
            final = [apply("Where", ran, *pair) for pair in zip(final, initial, strict=True)]
        if self.directions == 1:
            return apply("Squeeze", y, indices(1)), final
        by_row = apply("Transpose", y, perm=[0, 2, 1, 3])
        return apply("Reshape", by_row, indices(0, 0, 2 * width), width=2 * width), final

    def _scans(
        self, level: int, x: Value, initial: list[Value], below: list[Value]
    ) -> tuple[Value, list[Value], list[Value]]:
        """Return (the output, each direction's c at every step, the final state)."""
        sequences, finals = [], []
        for direction in range(self.directions):
            weights = TracedWeights(self.weights, {}, level, direction)
            own = [apply("Gather", part, np.array(direction, np.int64)) for part in initial]
            low = below[direction] if below else None
            emitted, final = scan(self.layer, weights, x, own, low, self.masks)
            sequences.append(emitted)
            finals.append([apply("Unsqueeze", part, indices(0)) for part in final])
        return (
            joined([emitted[0] for emitted in sequences]),
            [emitted[-1] for emitted in sequences],
            [joined(parts, axis=0) for parts in zip(*finals, strict=True)],
        )
