"""An LSTM as a user writes it, and its time against the built-in one's."""

from __future__ import annotations

import time
from collections.abc import Sequence
from functools import partial
from statistics import median
from typing import Any

import numpy as np

import rnnfast as rf
from rnnfast._cli.bench.timing import Variant, rnnfast_threads
from rnnfast._cli.bench.workload import Workload, named_tensors

SCAN = "rf.scan"
_NAMES = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


def lstm_step(p: Any, x: Any, state: Any) -> tuple[Any, Any]:
    h, c = state
    gates = x @ p["weight_ih"].T + p["bias_ih"] + h @ p["weight_hh"].T + p["bias_hh"]
    i, f, g, o = np.split(gates, 4, -1)
    c = rf.ops.sigmoid(f) * c + rf.ops.sigmoid(i) * np.tanh(g)
    h = rf.ops.sigmoid(o) * np.tanh(c)
    return h, (h, c)


class LSTM(rf.Cell):
    def params(self, input_size: Any, hidden_size: int, rng: np.random.Generator) -> dict[str, Any]:
        rows = 4 * hidden_size
        shapes: list[Any] = [(rows, input_size), (rows, hidden_size), rows, rows]
        draws = [rng.uniform(-1, 1, shape) / hidden_size**0.5 for shape in shapes]
        return dict(zip(_NAMES, draws, strict=True))

    def state_size(self, hidden_size: int) -> tuple[int, ...]:
        return hidden_size, hidden_size

    def step(self, p: Any, x: Any, state: Any) -> tuple[Any, Any]:
        return lstm_step(p, x, state)


def scan_variants(work: Workload, threads: Sequence[int]) -> list[Variant]:
    """Run a built-in LSTM's workload on one `rf.scan` for each layer, chained in Python."""
    weights = work.layer._parameters()
    layers = []
    for level, width in enumerate(work.layer._widths):
        params = {name: weights[f"{name}_l{level}"] for name in _NAMES}
        layers.append(rf.scan(lstm_step, params, params["weight_ih"].shape[1], (width, width)))
    states = list(zip(*work.state, strict=True))

    def step() -> tuple[Any, ...]:
        y, finals, tape = work.x, [], []
        for layer, state in zip(layers, states, strict=True):
            if work.training:
                layer._replace(layer._parameters())  # as an optimiser's update does
            y, final, *backward = (layer.vjp if work.training else layer)(y, state)
            finals.append(final)
            tape += backward
        dy = work.dy
        params: list[Any] = []
        for back in reversed(tape):
            dy, _, own = back(dy)
            params.insert(0, own)
        return y, finals, dy, params

    def tensors(results: tuple[Any, ...]) -> dict[str, Any]:
        y, finals, dx, params = results
        named = {f"{name}_l{k}": own[name] for k, own in enumerate(params) for name in own}
        state = [np.stack(part) for part in zip(*finals, strict=True)]
        return named_tensors(y, state, dx, named or None)

    return [Variant(count, partial(rnnfast_threads, count), step, tensors) for count in threads]


def seconds_to_trace(layer: rf.Cell) -> float:
    """Return the median time to trace a layer's step, check the trace, and plan a training call."""
    params = layer.params(layer.input_size, layer._widths[0], np.random.default_rng(0))
    x = np.zeros((1, layer.input_size))
    times = []
    for _ in range(5):
        start = time.perf_counter()
        rf.scan(layer.step, params, layer.input_size, layer.state_size(layer._widths[0])).vjp(x)
        times.append(time.perf_counter() - start)
    return median(times)
