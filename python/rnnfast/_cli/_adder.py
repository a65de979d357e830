"""Binary addition, the smallest task that needs memory: a network must learn to carry."""

from __future__ import annotations

from typing import Any

import numpy as np

from rnnfast._base.checks import draw_seed
from rnnfast._base.types import Array, Seed
from rnnfast.layers import RNN
from rnnfast.training import SGD, Linear, Model, fit, squared_error

BITS = 8  # in a sum; an addend has one fewer
ADDENDS = 2 ** (BITS - 1)
STEPS = 20_000
_HIDDEN_SIZE = 16
_LEARNING_RATE = 0.1


def _bits(numbers: Array) -> Array:
    """Return the bits, least significant first, in the shape (BITS, *numbers.shape)."""
    bits: Array = np.moveaxis(numbers[..., None] >> np.arange(BITS) & 1, -1, 0)
    return bits.astype(np.float32)


def _sigmoid(x: Array) -> Array:
    squashed: Array = (1 + np.tanh(x / 2)) / 2  # cannot overflow, unlike exp
    return squashed


class Adder(Model):
    """A 2-16-1 sigmoid network with no biases. It reads one bit of each addend at a step."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rnn = RNN(2, _HIDDEN_SIZE, nonlinearity="sigmoid", bias=False)
        self.output = Linear(_HIDDEN_SIZE, 1, bias=False)
        self.load_state_dict(
            {name: rng.uniform(-1, 1, shape) for name, (shape, _) in self._layout().items()}
        )

    def add(self, pairs: Array) -> Array:
        """Return the network's sums for addends of shape (N, 2)."""
        hidden, _ = self.rnn(_bits(pairs))
        ones = self.output(hidden)[..., 0] > 0
        sums: Array = (ones << np.arange(BITS)[:, None]).sum(axis=0)
        return sums

    def train_step(self, pair: Array, state: None, rng: Seed) -> tuple[float, Any, None]:
        """Return half the squared error of one sum's bits, and its gradients."""
        hidden, _, rnn_backward = self.rnn.vjp(_bits(pair))
        logits, output_backward = self.output.vjp(hidden)
        predicted = _sigmoid(logits)
        loss, dpredicted = squared_error(predicted, _bits(pair.sum(keepdims=True)), reduction="sum")
        output = output_backward(dpredicted / 2 * predicted * (1 - predicted))
        return loss / 2, {"rnn": rnn_backward(output.x).params, "output": output.params}, None


def train_adder(steps: int, seed: Seed, progress: bool) -> Adder:
    rng = np.random.default_rng(draw_seed(seed))
    adder = Adder(rng)
    pairs: Any = rng.integers(ADDENDS, size=(steps, 2))
    fit(adder, adder.train_step, pairs, SGD(_LEARNING_RATE), seed=rng, progress=progress)
    return adder


def all_pairs() -> Array:
    return np.indices((ADDENDS, ADDENDS)).reshape(2, -1).T
