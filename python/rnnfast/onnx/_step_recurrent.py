"""ONNX's RNN, GRU and LSTM, unrolled over the steps that one frame holds, which is usually one."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rnnfast._importers.weights import GATES
from rnnfast._tracer import Untraceable
from rnnfast.onnx._operators import pop_activations


class _Direction(NamedTuple):
    """One direction's weights, each cut into its gates, and its options."""

    w: Any
    r: Any
    w_bias: Any
    r_bias: Any
    peepholes: Any
    activations: Any
    clip: float | None
    linear_before_reset: int = 0
    input_forget: int = 0

    def from_x(self, gate: int, x: Any) -> Any:
        product = x @ self.w[gate].T
        return product if self.w_bias is None else product + self.w_bias[gate]

    def from_h(self, gate: int, h: Any) -> Any:
        product = h @ self.r[gate].T
        return product if self.r_bias is None else product + self.r_bias[gate]

    def activate(self, function: int, a: Any) -> Any:
        return self.activations[function](np.clip(a, -self.clip, self.clip) if self.clip else a)

    def gate(self, gate: int, function: int, x: Any, h: Any, c: Any = None) -> Any:
        total = self.from_x(gate, x) + self.from_h(gate, h)
        if c is not None and self.peepholes is not None:
            total = total + self.peepholes[gate] * c
        return self.activate(function, total)


def _rnn(own: _Direction, x: Any, h: Any) -> tuple[Any, ...]:
    return (own.gate(0, 0, x, h),)


def _gru(own: _Direction, x: Any, h: Any) -> tuple[Any, ...]:
    z, r = own.gate(0, 0, x, h), own.gate(1, 0, x, h)
    from_h = r * own.from_h(2, h) if own.linear_before_reset else own.from_h(2, r * h)
    return ((1 - z) * own.activate(1, own.from_x(2, x) + from_h) + z * h,)


def _lstm(own: _Direction, x: Any, h: Any, c: Any) -> tuple[Any, ...]:
    i = own.gate(0, 0, x, h, c)
    f = 1 - i if own.input_forget else own.gate(2, 0, x, h, c)
    c = f * c + i * own.gate(3, 1, x, h)
    return own.gate(1, 0, x, h, c) * own.activations[2](c), c


_STEPS: dict[str, Callable[..., tuple[Any, ...]]] = {"RNN": _rnn, "GRU": _gru, "LSTM": _lstm}


def _unrolled(
    cell: str,
    x: Any,
    w: Any,
    r: Any,
    b: Any = None,
    sequence_lens: Any = None,
    initial_h: Any = None,
    initial_c: Any = None,
    p: Any = None,
    *,
    direction: str = "forward",
    layout: int = 0,
    hidden_size: int = 0,
    clip: float | None = None,
    **options: Any,
) -> tuple[Any, ...]:
    """Return Y, Y_h and, for an LSTM, Y_c."""
    x = x.swapaxes(0, 1) if layout else x
    if sequence_lens is not None and set(sequence_lens) != {len(x)}:
        raise Untraceable("the engine takes only sequence_lens that are the whole length")
    activations = pop_activations(cell, options, len(w))
    width, gates = r.shape[2], GATES[cell]
    starts = [initial_h, initial_c][: 2 if cell == "LSTM" else 1]
    zeros = np.zeros((len(w), x.shape[1], width))
    starts = [zeros if one is None else one.swapaxes(0, 1) if layout else one for one in starts]
    outputs, finals = [], []
    for index in range(len(w)):
        biases = (None, None) if b is None else b[index].reshape(2, gates, width)
        peepholes = None if p is None else p[index].reshape(3, width)
        matrices = (one[index].reshape(gates, width, -1) for one in (w, r))
        own = _Direction(*matrices, *biases, peepholes, activations, clip, **options)  # type: ignore[call-arg]
        order = slice(None, None, -1 if index or direction == "reverse" else 1)
        states = [tuple(start[index] for start in starts)]
        for frame in x[order]:
            states.append(_STEPS[cell](own, frame, *states[-1]))
        outputs.append(np.stack([state[0] for state in states[1:][order]]))
        finals.append(states[-1])
    y = np.stack(outputs, 1)
    ends = (np.stack(parts, layout) for parts in zip(*finals, strict=True))
    return y.transpose(2, 0, 1, 3) if layout else y, *ends


RECURRENT_OPERATORS: dict[str, Callable[..., Any]] = {
    cell: partial(_unrolled, cell) for cell in _STEPS
}
