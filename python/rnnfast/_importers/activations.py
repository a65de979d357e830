"""The RNN, GRU and LSTM with any activations, for imported layers that the built-in ones lack."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rnnfast import ops
from rnnfast.layers import Cell

# The names are ONNX's, in lower case. Each function comes with the defaults of its parameters.
_FUNCTIONS: dict[str, tuple[Callable[..., Any], tuple[float, ...]]] = {
    "sigmoid": (ops.sigmoid, ()),
    "tanh": (np.tanh, ()),
    "relu": (ops.relu, ()),
    "softplus": (ops.softplus, ()),
    "softsign": (lambda a: a / (1 + abs(a)), ()),
    "hardsigmoid": (lambda a, alpha, beta: np.clip(alpha * a + beta, 0, 1), (0.2, 0.5)),
    "affine": (lambda a, alpha, beta: alpha * a + beta, (1.0, 0.0)),
    "leakyrelu": (lambda a, alpha: np.where(a < 0, alpha * a, a), (0.01,)),
    "elu": (lambda a, alpha: np.where(a < 0, alpha * np.expm1(np.minimum(a, 0)), a), (1.0,)),
}
DEFAULTS = {name: defaults for name, (_, defaults) in _FUNCTIONS.items()}


class Activation(NamedTuple):
    name: str
    parameters: tuple[float, ...] = ()

    def __call__(self, a: Any) -> Any:
        return _FUNCTIONS[self.name][0](a, *self.parameters)

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(f'{p:g}' for p in self.parameters)})".removesuffix("()")


class ImportedRNN(Cell):
    """`rnnfast.RNN` with another activation. The weights and the state are laid out as there."""

    _gates = 1
    activations: tuple[Activation, ...]
    bias: bool = True  # type: ignore[misc]

    def params(self, input_size: Any, hidden_size: int, rng: np.random.Generator) -> dict[str, Any]:
        rows = self._gates * hidden_size
        shapes: dict[str, Any] = {"weight_ih": (rows, input_size), "weight_hh": (rows, hidden_size)}
        if self.bias:
            shapes |= {"bias_ih": rows, "bias_hh": rows}
        return {
            name: rng.uniform(-1, 1, shape) / hidden_size**0.5 for name, shape in shapes.items()
        }

    def step(self, p: Any, x: Any, state: Any) -> tuple[Any, Any]:
        h = self.activations[0](self._affine(p, "ih", x) + self._affine(p, "hh", state))
        return h, h

    def _affine(self, p: Any, kind: str, value: Any) -> Any:
        product = value @ p[f"weight_{kind}"].T
        return product + p[f"bias_{kind}"] if self.bias else product


class ImportedGRU(ImportedRNN):
    """`rnnfast.GRU` with other activations, for its gates and its candidate."""

    _gates = 3
    reset_after: bool = True

    def step(self, p: Any, x: Any, state: Any) -> tuple[Any, Any]:
        gate, candidate = self.activations
        x_r, x_z, x_n = np.split(self._affine(p, "ih", x), 3, -1)
        h_r, h_z, h_n = np.split(self._affine(p, "hh", state), 3, -1)
        r, z = gate(x_r + h_r), gate(x_z + h_z)
        h_n = r * h_n if self.reset_after else np.split(self._affine(p, "hh", r * state), 3, -1)[2]
        h = (1 - z) * candidate(x_n + h_n) + z * state
        return h, h


class ImportedLSTM(ImportedRNN):
    """`rnnfast.LSTM` with other activations, for its gates, its candidate and its output."""

    _gates = 4
    peephole: bool = False

    def params(self, input_size: Any, hidden_size: int, rng: np.random.Generator) -> dict[str, Any]:
        peepholes = {f"weight_c{gate}": np.zeros(hidden_size) for gate in "ifo" if self.peephole}
        return super().params(input_size, hidden_size, rng) | peepholes

    def state_size(self, hidden_size: int) -> tuple[int, ...]:
        return hidden_size, hidden_size

    def step(self, p: Any, x: Any, state: Any) -> tuple[Any, Any]:
        gate, candidate, output = self.activations
        h, c = state
        i, f, g, o = np.split(self._affine(p, "ih", x) + self._affine(p, "hh", h), 4, -1)
        if self.peephole:
            i, f = i + p["weight_ci"] * c, f + p["weight_cf"] * c
        c = gate(f) * c + gate(i) * candidate(g)
        h = gate(o + p["weight_co"] * c if self.peephole else o) * output(c)
        return h, (h, c)


IMPORTED_CELLS: dict[str, type[Cell]] = {
    "RNN": ImportedRNN,
    "GRU": ImportedGRU,
    "LSTM": ImportedLSTM,
}
