"""Writes a stack of layers as an ONNX model."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from rnnfast._base.checks import flag
from rnnfast._base.inputs import widths_in
from rnnfast._base.types import PathLike
from rnnfast._base.version import __version__
from rnnfast._io.atomic import replacing
from rnnfast.layers import CELLS_ARRAY, INPUT_ARRAY, OUTPUT_ARRAY, Recurrent
from rnnfast.onnx import _operators
from rnnfast.onnx._graph import Graph, Value, apply, columns, concat, indices
from rnnfast.onnx._passes import Masks, PassExporter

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

    For a cell of your own or of `rnnfast.cells`, the state is `state0`, `state1` and so on, and the
    final state is `next_state0`, `next_state1`. Several inputs are `x0`, `x1`, each with a time
    axis.

    Parameters
    ----------
    layer : recurrent layer
        A built-in layer, a `rnnfast.Cell` or the result of `rnnfast.scan`. For a module of
        `rnnfast.torch`, pass its `to_native()`.
    path : str or os.PathLike
        The file to write. It is replaced whole, or not at all.
    lengths : bool, default False
        Add the int64 input `lengths`, of shape (N,), with each row's number of steps.
    resets : bool, default False
        Add the boolean input `resets`, shaped as the first two axes of `x`. It is true where a row
        restarts from `initial_state`.
    return_cells : bool, default False
        For the LSTMs, add the output `cells`, with the top layer's c at every step.

    Raises
    ------
    ValueError
        If the weights take more than 2 GB, which is the limit of an ONNX file.

    Notes
    -----
    RNN, GRU and LSTM layers become the standard operators, with one node for each layer. That
    covers peepholes, either `reset_after`, both directions, skips and lengths. The following
    become Scan nodes, one for each layer and direction, whose body is the graph that rnnfast runs:

    - every other cell
    - `proj_size`, `order`, `layer_norm` and `zoneout`
    - float64, in which ONNX Runtime lacks the standard operators
    - `resets=True`, and the top layer with `return_cells=True`

    Give the model at least one step and one row. ONNX Runtime 1.32 raises an error for a Scan of no
    steps, and aborts the process on an empty input to its GRU or an empty batch to its LSTM.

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
    if flag("return_cells", return_cells) and not layer._has_cell_state:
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


class _GraphBuilder:
    """Builds a layer's graph. Inside it time comes first, so batch-first tensors are transposed.

    `sequences` has the parts of the engine's sequence arrays, by array and first column. `finals`
    has those of its state arrays, by array, slot and first column.
    """

    def __init__(self, layer: Recurrent, lengths: bool, resets: bool) -> None:
        self.layer = layer
        self.weights = layer._parameters()
        self.arrays = layer._engine_arrays(self.weights)
        self.graph = graph = Graph(layer.dtype)
        self.directions = 2 if layer.bidirectional else 1
        self.axes = ["N", "T"] if layer.batch_first else ["T", "N"]
        parts = [
            graph.input(
                f"x{index}" if isinstance(layer.input_size, tuple) else "x", [*self.axes, width]
            )
            for index, width in enumerate(widths_in(layer.input_size))
        ]
        self.x = self._swap_if_batch_first(concat(parts))
        self.states = [
            graph.input(name, [*self._state_axes(slots), width])
            for name, (slots, width) in zip(
                self._state_names(False), layer._state.shapes, strict=True
            )
        ]
        if not layer._has_layer_axis:
            self.states = [apply("Unsqueeze", state, indices(0)) for state in self.states]
        self.lengths = graph.input("lengths", ["N"], np.int64) if lengths else None
        self.masks = self._masks(resets)
        self.sequences = {(INPUT_ARRAY, 0): self.x}
        self.finals: dict[tuple[int, int, int], Value] = {}

    def graph_with_outputs(self, return_cells: bool) -> Any:
        layer = self.layer
        has_resets = self.masks.resets is not None
        use_operator = _operators.has_operator(layer) and not has_resets
        passes = iter(layer._stack.graphs(has_resets, return_cells, False))
        for level in range(layer.num_layers):
            directions = [next(passes) for _ in range(self.directions)]
            # The operators do not give c at every step.
            if use_operator and not (return_cells and level == layer.num_layers - 1):
                self._add_operator(level, directions[0])
            else:
                for direction in directions:
                    self._add_pass(direction)
            if level and layer.skip:
                self._add_pass(next(passes))

        y = self._sequence(OUTPUT_ARRAY, 0, layer.output_size)
        self.graph.output("y", self._swap_if_batch_first(y), self.axes)
        for array, name in enumerate(self._state_names(True)):
            self.graph.output(
                name, self._final_state(array), self._state_axes(layer._state.shapes[array][0])
            )
        if return_cells:
            cells = self._sequence(CELLS_ARRAY, 0, layer._widths[-1] * self.directions)
            self.graph.output("cells", self._swap_if_batch_first(cells), self.axes)
        return self.graph.to_proto(layer._cell)

    def _state_axes(self, slots: int) -> list[int | str]:
        return [slots, "N"] if self.layer._has_layer_axis else ["N"]

    def _state_names(self, is_final: bool) -> list[str]:
        layer = self.layer
        if layer._graphs:
            stem = "next_state" if is_final else "state"
            parts = [f"{stem}{index}" for index in range(layer._state_parts or 1)]
        else:
            parts = [part + ("n" if is_final else "0") for part in "hc"[: layer._state_parts or 1]]
        if isinstance(layer.hidden_size, int):
            return parts
        return [f"{part}_l{level}" for part in parts for level in range(layer.num_layers)]

    def _final_state(self, array: int) -> Value:
        slots: dict[int, list[Value]] = {}
        for key in sorted(key for key in self.finals if key[0] == array):
            slots.setdefault(key[1], []).append(self.finals[key])
        state = concat([concat(parts) for parts in slots.values()], axis=0)
        return state if self.layer._has_layer_axis else apply("Squeeze", state, indices(0))

    def _sequence(self, array: int, column: int, width: int) -> Value:
        parts: list[Value] = []
        while (found := sum(part.width for part in parts)) < column + width:
            parts.append(self.sequences[array, found])
        return columns(concat(parts), column, column + width)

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

    def _add_operator(self, level: int, forward: Mapping[str, Any]) -> None:
        """Add both directions of a layer as a standard operator. `forward` gives the wiring."""
        ((value, source, _),), ((_, target, _),) = forward["inputs"], forward["outputs"]
        x = self._sequence(source, 0, forward["widths"][value])
        ports = [(array, slot, 0) for _, _, array, slot, _ in forward["states"]]
        initial = [
            self.states[array]
            if self.layer._state.shapes[array][0] == self.directions
            else apply("Slice", self.states[array], indices(slot), indices(slot + self.directions))
            for array, slot, _ in ports
        ]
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
            y = apply("Squeeze", y, indices(1))
        else:
            by_row = apply("Transpose", y, perm=[0, 2, 1, 3])
            y = apply("Reshape", by_row, indices(0, 0, 2 * width), width=2 * width)
        self.sequences[target, 0] = self._zero_padding(y)
        self.finals |= zip(ports, final, strict=True)

    def _add_pass(self, graph: Mapping[str, Any]) -> None:
        widths = graph["widths"]
        inputs = [self._sequence(array, at, widths[value]) for value, array, at in graph["inputs"]]
        initial = []
        for value, _, array, slot, column in graph["states"]:
            own = apply("Gather", self.states[array], np.array(slot, np.int64))
            initial.append(columns(own, column, column + widths[value]))
        outputs, final = PassExporter(graph, self.arrays, self.x, self.masks).run(inputs, initial)
        for (_, array, column), output in zip(graph["outputs"], outputs, strict=True):
            self.sequences[array, column] = self._zero_padding(output)
        for (_, _, array, slot, column), state in zip(graph["states"], final, strict=True):
            self.finals[array, slot, column] = apply("Unsqueeze", state, indices(0))
