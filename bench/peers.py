"""The libraries that rnnfast is measured against. ONNX Runtime's contender is defined here."""

from __future__ import annotations

import contextlib
import logging
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from rnnfast import _core
from rnnfast._base.types import Array
from rnnfast._cli.bench.contenders import JAX, OPENVINO, PYTORCH, SHIPPED, Contender
from rnnfast._cli.bench.timing import Variant
from rnnfast._cli.bench.workload import Workload, flatten, named_tensors

ONNX_RUNTIME = "ONNX Runtime"
# Where each of ONNX's gates stands in PyTorch's order, which is rnnfast's.
_GATES = {"RNN": [0], "GRU": [1, 0, 2], "LSTM": [0, 3, 1, 2]}
_OPSETS = [helper.make_opsetid("", 17)]


def _model(work: Workload, feeds: dict[str, Array]) -> Any:
    """One standard node for each layer, with its own states, to spare a Split and a Concat."""
    layer, weights = work.layer, work.layer._parameters()
    gates = _GATES[layer._cell]
    kinds = "hc"[: len(flatten(work.state))]

    def reordered(name: str) -> Array:
        blocks = np.split(weights[name], len(gates))
        return np.concatenate([blocks[gate] for gate in gates])[None]

    constants: dict[str, Array] = {"direction_axis": np.array([1], np.int64)}
    attributes = {"linear_before_reset": 1} if layer._cell == "GRU" else {}
    nodes, finals = [], []
    for level in range(layer.num_layers):
        biases = [reordered(f"bias_{side}_l{level}") for side in ("ih", "hh")]
        own = {
            f"W{level}": reordered(f"weight_ih_l{level}"),
            f"R{level}": reordered(f"weight_hh_l{level}"),
            f"B{level}": np.hstack(biases),
        }
        constants |= own
        inputs = [f"x{level}", *own, "", *(f"{kind}{level}" for kind in kinds)]
        outputs = [f"y{level}", *(f"final_{kind}{level}" for kind in kinds)]
        finals += outputs[1:]
        nodes += [
            helper.make_node(
                layer._cell, inputs, outputs, hidden_size=layer.hidden_size, **attributes
            ),
            helper.make_node("Squeeze", [f"y{level}", "direction_axis"], [f"x{level + 1}"]),
        ]
    # The last Squeeze would copy y into the graph's output, so it is left to the untimed check.
    nodes.pop()
    describe = partial(helper.make_tensor_value_info, elem_type=TensorProto.FLOAT)
    graph = helper.make_graph(
        nodes,
        layer._cell,
        [describe(name, shape=array.shape) for name, array in feeds.items()],
        [describe(name, shape=None) for name in (f"y{layer.num_layers - 1}", *finals)],
        [
            numpy_helper.from_array(array, name)
            for name, array in constants.items()
            if any(name in node.input for node in nodes)
        ],
    )
    version = helper.find_min_ir_version_for(_OPSETS)
    return helper.make_model(graph, opset_imports=_OPSETS, ir_version=version)


def _quantised(model: Any) -> bytes:
    from onnxruntime.quantization import quantize_dynamic

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        logging.disable(logging.WARNING)  # it advises a step that fuses nodes, which we have fused
        try:
            # Without VNNI its sums of full-range weights saturate.
            quantize_dynamic(
                model, path, per_channel=True, reduce_range=not _core.is_native("int8")
            )
        finally:
            logging.disable(logging.NOTSET)
        quantised = path.read_bytes()
    if b"DynamicQuantizeLSTM" not in quantised:
        raise RuntimeError("ONNX Runtime left the LSTM in float32")
    return quantised


def onnx_variants(work: Workload, threads: Sequence[int], bound: bool = False) -> list[Variant]:
    """With `bound`, the results go into arrays made beforehand, through an I/O binding."""
    is_int8_lstm = (work.layer._cell, work.layer.precision) == ("LSTM", "int8")
    able = {"precision"} if is_int8_lstm else set()  # it quantises no other cell
    if work.training or work.features - able or work.layer._cell not in _GATES:
        return []
    state = flatten(work.state)
    feeds = {"x0": work.x} | {
        f"{kind}{level}": initial[None]
        for kind, part in zip("hc", state, strict=False)
        for level, initial in enumerate(part)
    }
    graph = _model(work, feeds)
    model = _quantised(graph) if is_int8_lstm else graph.SerializeToString()

    def tensors(results: list[Array]) -> dict[str, Array]:
        y, *finals = results
        final = [np.concatenate(finals[part :: len(state)]) for part in range(len(state))]
        return named_tensors(y[:, 0], final)

    def variant(count: int) -> Variant:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = count
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        names = [output.name for output in session.get_outputs()]
        run = partial(session.run, names, feeds)
        if not bound:
            return Variant(count, contextlib.nullcontext, run, tensors)
        binding, results = session.io_binding(), [np.zeros_like(result) for result in run()]
        for name, array in feeds.items():
            binding.bind_cpu_input(name, array)
        for name, array in zip(names, results, strict=True):
            binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
        run = partial(session.run_with_iobinding, binding)
        return Variant(count, contextlib.nullcontext, run, lambda _: tensors(results), "bound")

    return [variant(count) for count in threads]


PEERS: dict[str, Contender] = {
    PYTORCH: SHIPPED[PYTORCH],
    ONNX_RUNTIME: onnx_variants,
    OPENVINO: SHIPPED[OPENVINO],
    JAX: SHIPPED[JAX],
}
