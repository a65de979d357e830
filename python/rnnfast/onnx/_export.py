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
from rnnfast.onnx._graph import Graph, Value, apply, concat, indices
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
    """Write a layer's inference as an ONNX model (opset 17), for any batch size and length.

    The model's inputs are `x`, `h0` and, for the LSTMs, `c0`. Its outputs are `y`, `hn` and `cn`.
    They have the shapes and dtype of a batched call of the layer. If `hidden_size` is a list, each
    layer has its own state, named `h0_l0`, `h0_l1` and so on. To stream, feed the final state back
    as the initial one.

    Plain float32 RNN, GRU and LSTM layers become the standard operators. Other cells and options
    become Scan nodes.

    Parameters
    ----------
    layer : recurrent layer
        An `rnnfast.RNN`, `GRU`, `LSTM`, `HighwayLSTM`, `ResidualLSTM` or `RHN`. For a module of
        `rnnfast.torch`, pass its `to_native()`.
    path : str or os.PathLike
        The file to write. It is replaced whole, or not at all.
    lengths : bool, default False
        Add the int64 input `lengths`, of shape (N,), with each row's number of steps.
    resets : bool, default False
        Add the boolean input `resets`, shaped as the first two axes of `x`. It is true where a row
        restarts from the zero state.
    return_cells : bool, default False
        For the LSTMs, add the output `cells`, with the top layer's c at every step.

    Raises
    ------
    ValueError
        If the weights take more than 2 GB, which is the limit of an ONNX file.

    Examples
    --------
    >>> import onnx
    >>> import rnnfast as rf
    >>> rf.onnx.export(rf.LSTM(3, 8, seed=0), "lstm.onnx", lengths=True)
    >>> graph = onnx.load("lstm.onnx").graph
    >>> [value.name for value in graph.input], [value.name for value in graph.output]
    (['x', 'h0', 'c0', 'lengths'], ['y', 'hn', 'cn'])
    """
    if isinstance(layer, str | os.PathLike):
        raise TypeError("export takes the layer first, then the path")
    if not isinstance(layer, Recurrent):
        kind = f"{type(layer).__module__}.{type(layer).__name__}"
        message = f"layer must be a recurrent layer such as rnnfast.LSTM, got {kind}"
        if hasattr(layer, "flatten_parameters"):
            message += ": pass rf.torch.convert(layer).to_native()"
        raise TypeError(message)
    if flag("return_cells", return_cells) and not hasattr(layer, "proj_size"):
        raise ValueError(f"{layer._cell} has no cell state to return")
    if (size := layer.num_parameters * layer.dtype.itemsize) > _MAX_BYTES:
        raise ValueError(f"the weights take {size:,} bytes, but a file holds {_MAX_BYTES:,}")
    with replacing(path) as partial:
        builder = _GraphBuilder(layer, flag("lengths", lengths), flag("resets", resets))
        model = helper.make_model(
            builder.graph_with_outputs(return_cells),
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
            producer_name="rnnfast",
            producer_version=__version__,
            doc_string=repr(layer),
        )
        partial.write_bytes(model.SerializeToString())


def _slice_state(state: Value, start: int, count: int) -> Value:
    return apply("Slice", state, indices(start), indices(start + count))


class _GraphBuilder:
    """Builds a layer's graph. Inside it time comes first, so batch-first tensors are transposed."""

    def __init__(self, layer: Recurrent, lengths: bool, resets: bool) -> None:
        self.layer = layer
        self.weights = layer._parameters()
        self.graph = graph = Graph(layer.dtype)
        self.directions = 2 if layer.bidirectional else 1
        self.axes = ["N", "T"] if layer.batch_first else ["T", "N"]
        self.x = self._swap_if_batch_first(graph.input("x", [*self.axes, layer.input_size]))
        self.has_state_per_layer = not isinstance(layer.hidden_size, int)
        self.states = [
            graph.input(name, [slots, "N", width])
            for name, (slots, width) in zip(
                self._state_names("0"), layer._state.shapes, strict=True
            )
        ]
        self.lengths = graph.input("lengths", ["N"], np.int64) if lengths else None
        self.masks = self._masks(resets)

    def graph_with_outputs(self, return_cells: bool) -> Any:
        layer = self.layer
        use_operator = _operators.has_operator(layer) and self.masks.resets is None
        x: Any = self.x
        cells: list[Value] = []
        finals = []
        for level in range(layer.num_layers):
            initial = self._initial(level)
            # The operators do not give c at every step.
            if use_operator and not (return_cells and level == layer.num_layers - 1):
                output, final = self._operator(level, x, initial)
            else:
                output, cells, final = self._scans(level, x, initial, cells)
            weights = TracedWeights(self.weights, {}, level)
            x, _ = skip(layer, weights, x, self._zero_padding(output))
            finals.append(final)

        self.graph.output("y", self._swap_if_batch_first(x), self.axes)
        states: list[Value] = []
        for levels in zip(*finals, strict=True):
            states += levels if self.has_state_per_layer else [concat(levels, axis=0)]
        for name, state, shape in zip(
            self._state_names("n"), states, layer._state.shapes, strict=True
        ):
            self.graph.output(name, state, [shape[0], "N"])
        if return_cells:
            self.graph.output(
                "cells", self._swap_if_batch_first(self._zero_padding(concat(cells))), self.axes
            )
        return self.graph.to_proto(layer._cell)

    def _state_names(self, time: str) -> list[str]:
        parts = "hc" if hasattr(self.layer, "proj_size") else "h"
        levels = (
            [f"_l{level}" for level in range(self.layer.num_layers)]
            if self.has_state_per_layer
            else [""]
        )
        return [part + time + level for part in parts for level in levels]

    def _swap_if_batch_first(self, sequence: Value) -> Value:
        return apply("Transpose", sequence, perm=[1, 0, 2]) if self.layer.batch_first else sequence

    def _zero_padding(self, sequence: Value) -> Any:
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
            resets = self._swap_if_batch_first(apply("Unsqueeze", given, indices(2), width=1))
            if valid is not None:
                resets = apply("And", resets, valid)
        return Masks(valid, resets)

    def _initial(self, level: int) -> list[Value]:
        """Return one layer's initial state, with each part shaped (directions, N, width)."""
        if self.has_state_per_layer or self.layer.num_layers == 1:
            return self.states[level :: self.layer.num_layers]
        return [
            _slice_state(part, level * self.directions, self.directions) for part in self.states
        ]

    def _operator(self, level: int, x: Value, initial: list[Value]) -> tuple[Value, list[Value]]:
        """Add one layer as a standard operator. Return (the output, the final state)."""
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
            is_non_empty = apply("Less", indices(0), ends)
            final = [
                apply("Where", is_non_empty, *pair) for pair in zip(final, initial, strict=True)
            ]
        if self.directions == 1:
            return apply("Squeeze", y, indices(1)), final
        by_row = apply("Transpose", y, perm=[0, 2, 1, 3])
        return apply("Reshape", by_row, indices(0, 0, 2 * width), width=2 * width), final

    def _scans(
        self, level: int, x: Value, initial: list[Value], below: list[Value]
    ) -> tuple[Value, list[Value], list[Value]]:
        """Add one layer as Scans. Return (the output, each direction's c sequence, the state)."""
        sequences, finals = [], []
        for direction in range(self.directions):
            weights = TracedWeights(self.weights, {}, level, direction)
            own = [apply("Gather", part, np.array(direction, np.int64)) for part in initial]
            low = below[direction] if below else None
            emitted, final = scan(self.layer, weights, x, own, low, self.masks)
            sequences.append(emitted)
            finals.append([apply("Unsqueeze", part, indices(0)) for part in final])
        return (
            concat([emitted[0] for emitted in sequences]),
            [emitted[-1] for emitted in sequences],
            [concat(parts, axis=0) for parts in zip(*finals, strict=True)],
        )
