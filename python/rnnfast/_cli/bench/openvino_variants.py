"""Runs a workload's inference in OpenVINO, in float32. It is compiled before it is timed."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import openvino
from openvino import opset13 as ops

from rnnfast._base.types import Array
from rnnfast._cli.bench.timing import Variant
from rnnfast._cli.bench.workload import Workload, flatten, named_tensors

# Where each of OpenVINO's gates stands in PyTorch's order, which is rnnfast's.
_GATES = {"RNN": [0], "GRU": [1, 0, 2], "LSTM": [1, 0, 2, 3]}


def _layer(work: Workload, level: int, x: Any, state: list[Any]) -> Any:
    """Return one layer's node, which takes and gives batch-first sequences."""
    cell, hidden, weights = work.layer._cell, work.layer.hidden_size, work.layer._parameters()

    def gates(name: str) -> Array:
        blocks = np.split(weights[f"{name}_l{level}"], len(_GATES[cell]))
        return np.stack([blocks[gate] for gate in _GATES[cell]])

    bias_ih, bias_hh = gates("bias_ih"), gates("bias_hh")
    bias, options = bias_ih + bias_hh, {}
    if cell == "GRU":
        bias = np.stack([bias[0], bias[1], bias_ih[2], bias_hh[2]])
        options = {"linear_before_reset": True}
    matrices = [np.concatenate(gates(name))[None] for name in ("weight_ih", "weight_hh")]
    constants = np.full(work.rows, work.steps, np.int32), *matrices, bias.reshape(1, -1)
    sequence = getattr(ops, f"{cell.lower()}_sequence")
    return sequence(x, *state, *map(ops.constant, constants), hidden, "forward", **options)


def variants(work: Workload, threads: Sequence[int]) -> list[Variant]:
    if work.training or work.features or work.layer._cell not in _GATES:
        return []
    parts = flatten(work.state)
    feeds = [work.x, *(state[:, None] for layer in zip(*parts, strict=True) for state in layer)]
    inputs = [ops.parameter(feed.shape, np.float32) for feed in feeds]
    # It computes in time-major order, and removes these two transposes.
    swapped = np.array([1, 0, 2])
    x = ops.transpose(inputs[0], swapped)
    finals: list[Any] = []
    for level in range(work.layer.num_layers):
        y, *final = _layer(work, level, x, inputs[1 + level * len(parts) :][: len(parts)]).outputs()
        x, finals = ops.squeeze(y, np.array([1])), finals + final
    model = openvino.Model([ops.transpose(x, swapped).output(0), *finals], inputs)

    def variant(count: int) -> Variant:
        settings = {
            "INFERENCE_PRECISION_HINT": "f32",
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": count,
            # It would otherwise leave the calling thread pinned for the other contenders.
            "ENABLE_CPU_PINNING": False,
        }
        request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
        for tensor, feed in zip(request.input_tensors, feeds, strict=True):
            tensor.data[...] = feed

        def tensors(_: object) -> dict[str, Array]:
            y, *states = (tensor.data for tensor in request.output_tensors)
            final = [np.stack(states[part :: len(parts)])[:, :, 0] for part in range(len(parts))]
            return named_tensors(y, final)

        step = partial(request.infer, share_outputs=True)
        return Variant(count, contextlib.nullcontext, step, tensors)

    return [variant(count) for count in threads]
