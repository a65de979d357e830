"""The operations that the cells are written with. Each returns its result and its backward."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rnnfast._base.types import Array
from rnnfast.reference._masks import MaskStream, dropout_scale, kept
from rnnfast.reference._rounding import rounded

ArrayBackward = Callable[[Array], Array]
_ALL = slice(None)
_EPSILON = 1e-5  # Layer norm adds this to the variance.


def sigmoid(x: Array) -> Array:
    with np.errstate(over="ignore"):
        result: Array = 1 / (1 + np.exp(-x))
    return result


def _unchanged(gradient: Array) -> Array:
    return gradient


@dataclass
class Weights:
    """The weights of one direction of one layer, and the gradients that backward adds to.

    Methods take a name without its suffixes. In layer 1's reverse direction, "weight_ih" means
    `weight_ih_l1_reverse`, and an RHN's "weight_hh/_d2" means `weight_hh_l1_d2_reverse`.
    """

    values: dict[str, Array]
    gradients: dict[str, Array]
    layer: int
    direction: int = 0
    precision: str | None = None  # The matrices in `values` are already rounded to this.

    def _key(self, name: str) -> str:
        base, _, depth = name.partition("/")
        suffix = "_reverse" if self.direction else ""
        return f"{base}_l{self.layer}{depth}{suffix}"

    def array(self, name: str, gradient: bool = False) -> Array:
        """Return a weight, or the gradient that backward adds to."""
        return (self.gradients if gradient else self.values)[self._key(name)]

    def __contains__(self, name: str) -> bool:
        return self._key(name) in self.values

    def _add_gradient(self, name: str, gradient: Array, rows: slice = _ALL) -> None:
        self.gradients[self._key(name)][rows] += gradient

    def product(
        self, name: str, value: Array, rows: slice = _ALL, pieces: int = 1
    ) -> tuple[Array, ArrayBackward]:
        """Return value @ weight[rows].T, with the operands rounded to the precision."""
        weight = self.values[self._key(name)][rows]
        value = rounded(value, self.precision, pieces)

        def back(gradient: Array) -> Array:
            gradient = rounded(gradient, self.precision)
            self._add_gradient(name, gradient.T @ value, rows)
            result: Array = gradient @ weight
            return result

        return value @ weight.T, back

    def scale(self, name: str, value: Array, rows: slice = _ALL) -> tuple[Array, ArrayBackward]:
        """Return weight * value, or zeros if the layer has no such weight."""
        if name not in self:
            return np.zeros_like(value), np.zeros_like
        weight = self.values[self._key(name)][rows]

        def back(gradient: Array) -> Array:
            self._add_gradient(name, (gradient * value).sum(0), rows)
            result: Array = gradient * weight
            return result

        return value * weight, back

    def biased(
        self, name: str, piece: tuple[Array, ArrayBackward], rows: slice = _ALL
    ) -> tuple[Array, ArrayBackward]:
        """Add a bias to an operation's result, if the layer has that bias."""
        if name not in self:
            return piece
        value, back_piece = piece

        def back(gradient: Array) -> Array:
            self._add_gradient(name, gradient.sum(0), rows)
            return back_piece(gradient)

        return value + self.values[self._key(name)][rows], back

    def normalised(
        self, gain: str, piece: tuple[Array, ArrayBackward], rows: slice = _ALL
    ) -> tuple[Array, ArrayBackward]:
        """Apply layer norm and its gain to an operation's result, if the layer has that gain."""
        if gain not in self:
            return piece
        value, back_piece = piece
        size = np.abs(value).max(1, keepdims=True, initial=1)
        small = value / size  # Scaling keeps the sum and the squares from overflowing.
        inverse = 1 / np.hypot(small.std(1, keepdims=True) * size, _EPSILON**0.5)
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

    def _kept(self, stream: MaskStream, rate: float, width: int) -> Array:
        assert self.seed is not None
        # These two masks are the same at every step (variational dropout).
        times = 0 if stream in (MaskStream.INPUT, MaskStream.RECURRENT) else self.times
        number = stream.of(self.weights.layer, self.weights.direction)
        return kept(rate, self.seed, number, times, self.rows, width)

    def dropout(self, stream: MaskStream, rate: float, like: Array) -> Any:
        """Return the scaled mask for a value shaped as `like`, or 1 if there is none."""
        if self.seed is None or rate == 0:
            return 1
        return (self._kept(stream, rate, like.shape[1]) * dropout_scale(rate)).astype(like.dtype)

    def zoneout(self, part: int, like: Array) -> Any:
        """Return the new value's share of the state: a mask in training, and else its mean."""
        rate = self.layer._zoneout[part]
        if self.seed is None or rate == 0:
            return 1 - rate
        stream = (MaskStream.ZONE_H, MaskStream.ZONE_C)[part]
        return self._kept(stream, rate, like.shape[1]).astype(like.dtype)

    def dropped_product(
        self, name: str, value: Array, mask: Any, rows: slice = _ALL, pieces: int = 1
    ) -> tuple[Array, ArrayBackward]:
        if isinstance(mask, int):
            return self.weights.product(name, value, rows, pieces)
        result, back = self.weights.product(name, value * mask, rows, pieces)
        return result, lambda gradient: back(gradient) * mask

    def input_mask(self, x: Array) -> Any:
        return self.dropout(MaskStream.INPUT, self.layer.input_dropout, x)

    def from_input(self, x: Array) -> tuple[Array, ArrayBackward]:
        """Return weight_ih x + bias_ih, with any dropout and layer norm."""
        product = self.dropped_product("weight_ih", x, self.input_mask(x))
        return self.weights.biased("bias_ih", self.weights.normalised("gain_ih", product))

    def from_state(
        self, h: Array, rows: slice = _ALL, tag: str = "", copies: int = 1
    ) -> tuple[Array, ArrayBackward]:
        """Return weight_hh h + bias_hh, with any dropout and layer norm.

        An RNN of higher order has `copies` states side by side in h, which share one mask.
        """
        one = h[:, : h.shape[1] // copies]
        mask = self.dropout(MaskStream.RECURRENT, self.layer.recurrent_dropout, one)
        if not isinstance(mask, int):
            mask = np.tile(mask, copies)
        product = self.dropped_product("weight_hh" + tag, h, mask, rows, copies)
        normalised = self.weights.normalised("gain_hh" + tag, product, rows)
        return self.weights.biased("bias_hh" + tag, normalised, rows)

    def squashed_cells(self, c: Array) -> tuple[Array, ArrayBackward]:
        """Return tanh(c), or tanh(LN(c)) with layer norm."""
        normalised = self.weights.normalised("gain_c", (c, _unchanged))
        value, back = self.weights.biased("bias_c", normalised)
        result = np.tanh(value)
        return result, lambda gradient: back(gradient * (1 - result**2))

    def optional_product(self, name: str, value: Array) -> tuple[Array, ArrayBackward]:
        return self.weights.product(name, value) if name in self.weights else (value, _unchanged)
