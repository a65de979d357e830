"""The pieces that the cells are written with. Each returns its result and its own backward."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import singledispatch
from typing import Any

import numpy as np

from rnnfast._base.types import Array
from rnnfast.reference._masks import Stream, dropout_scale, kept
from rnnfast.reference._rounding import rounded

Back = Callable[[Array], Array]
ALL = slice(None)
EPSILON = 1e-5  # of layer norm


@singledispatch  # the ONNX export runs the cells on values of its own
def sigmoid(x: Array) -> Array:
    with np.errstate(over="ignore"):
        result: Array = 1 / (1 + np.exp(-x))
    return result


def _unchanged(gradient: Array) -> Array:
    return gradient


@dataclass
class Weights:
    """One layer and direction's parameters, by their names without the suffix."""

    values: dict[str, Array]
    gradients: dict[str, Array]
    layer: int
    direction: int = 0
    precision: str | None = None  # the matrices are already rounded to it

    def _key(self, name: str) -> str:
        base, _, depth = name.partition("/")
        return f"{base}_l{self.layer}{depth}" + "_reverse" * self.direction

    def __contains__(self, name: str) -> bool:
        return self._key(name) in self.values

    def _add_gradient(self, name: str, gradient: Array, rows: slice = ALL) -> None:
        self.gradients[self._key(name)][rows] += gradient

    def product(
        self, name: str, value: Array, rows: slice = ALL, pieces: int = 1
    ) -> tuple[Array, Back]:
        weight = self.values[self._key(name)][rows]
        value = rounded(value, self.precision, pieces)

        def back(gradient: Array) -> Array:
            gradient = rounded(gradient, self.precision)
            self._add_gradient(name, gradient.T @ value, rows)
            result: Array = gradient @ weight
            return result

        return value @ weight.T, back

    def scale(self, name: str, value: Array, rows: slice = ALL) -> tuple[Array, Back]:
        """weight * value, or zeros if the layer has no such weight."""
        if name not in self:
            return np.zeros_like(value), np.zeros_like
        weight = self.values[self._key(name)][rows]

        def back(gradient: Array) -> Array:
            self._add_gradient(name, (gradient * value).sum(0), rows)
            result: Array = gradient * weight
            return result

        return value * weight, back

    def biased(self, name: str, piece: tuple[Array, Back], rows: slice = ALL) -> tuple[Array, Back]:
        """The piece plus a bias, if the layer has one."""
        if name not in self:
            return piece
        value, back_piece = piece

        def back(gradient: Array) -> Array:
            self._add_gradient(name, gradient.sum(0), rows)
            return back_piece(gradient)

        return value + self.values[self._key(name)][rows], back

    def normalised(
        self, gain: str, piece: tuple[Array, Back], rows: slice = ALL
    ) -> tuple[Array, Back]:
        """gain * LN(piece) in a layer with layer norm; otherwise the piece."""
        if gain not in self:
            return piece
        value, back_piece = piece
        size = np.abs(value).max(1, keepdims=True, initial=1)
        small = value / size  # so that neither its sum nor its squares overflow
        inverse = 1 / np.hypot(small.std(1, keepdims=True) * size, EPSILON**0.5)
        unit = (small - small.mean(1, keepdims=True)) * size * inverse
        result, back_gain = self.scale(gain, unit, rows)

        def back(gradient: Array) -> Array:
            d = back_gain(gradient)
            along = (d * unit).mean(1, keepdims=True)
            return back_piece((d - d.mean(1, keepdims=True) - unit * along) * inverse)

        return result, back


@dataclass
class Step:
    """What a cell needs for one time step of the rows that are still active."""

    layer: Any
    weights: Weights
    seed: int | None
    times: Array
    rows: Array

    def _kept(self, stream: Stream, rate: float, width: int) -> Array:
        assert self.seed is not None
        times = 0 if stream in (Stream.INPUT, Stream.RECURRENT) else self.times
        number = stream.of(self.weights.layer, self.weights.direction)
        return kept(rate, self.seed, number, times, self.rows, width)

    def dropout(self, stream: Stream, rate: float, like: Array) -> Any:
        """The factor for a value shaped as `like`."""
        if self.seed is None or rate == 0:
            return 1
        return (self._kept(stream, rate, like.shape[1]) * dropout_scale(rate)).astype(like.dtype)

    def zoneout(self, part: int, like: Array) -> Any:
        """The share of the new value in the state."""
        rate = self.layer._zoneout[part]
        if self.seed is None or rate == 0:
            return 1 - rate
        stream = (Stream.ZONE_H, Stream.ZONE_C)[part]
        return self._kept(stream, rate, like.shape[1]).astype(like.dtype)

    def dropped_product(
        self, name: str, value: Array, mask: Any, rows: slice = ALL, pieces: int = 1
    ) -> tuple[Array, Back]:
        if isinstance(mask, int):
            return self.weights.product(name, value, rows, pieces)
        result, back = self.weights.product(name, value * mask, rows, pieces)
        return result, lambda gradient: back(gradient) * mask

    def input_mask(self, x: Array) -> Any:
        return self.dropout(Stream.INPUT, self.layer.input_dropout, x)

    def from_input(self, x: Array) -> tuple[Array, Back]:
        """weight_ih x + bias_ih"""
        product = self.dropped_product("weight_ih", x, self.input_mask(x))
        return self.weights.biased("bias_ih", self.weights.normalised("gain_ih", product))

    def from_state(
        self, h: Array, rows: slice = ALL, tag: str = "", copies: int = 1
    ) -> tuple[Array, Back]:
        """weight_hh h + bias_hh. One mask serves each of the `copies` states side by side in h."""
        one = h[:, : h.shape[1] // copies]
        mask = self.dropout(Stream.RECURRENT, self.layer.recurrent_dropout, one)
        if not isinstance(mask, int):
            mask = np.tile(mask, copies)
        product = self.dropped_product("weight_hh" + tag, h, mask, rows, copies)
        normalised = self.weights.normalised("gain_hh" + tag, product, rows)
        return self.weights.biased("bias_hh" + tag, normalised, rows)

    def squashed_cells(self, c: Array) -> tuple[Array, Back]:
        """tanh(c), or tanh(LN(c)) with layer norm."""
        normalised = self.weights.normalised("gain_c", (c, _unchanged))
        value, back = self.weights.biased("bias_c", normalised)
        result = np.tanh(value)
        return result, lambda gradient: back(gradient * (1 - result**2))

    def optional_product(self, name: str, value: Array) -> tuple[Array, Back]:
        return self.weights.product(name, value) if name in self.weights else (value, _unchanged)
