"""Binary addition, the smallest task that needs memory: a network must learn to carry."""

from __future__ import annotations

from typing import Any

import numpy as np

from rnnfast._base.checks import draw_seed
from rnnfast._base.types import Array, Seed
from rnnfast.layers import RNN
from rnnfast.training import SGD, Linear, Model, fit, squared_error

BITS = 8  # of a sum; an addend has one fewer
ADDENDS = 2 ** (BITS - 1)
STEPS = 20_000
_HIDDEN_SIZE = 16
_RATE = 0.1


def _bits(numbers: Array) -> Array:
    """(BITS, *numbers.shape), least significant first."""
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
        """The network's answers for (N, 2) addends."""
        hidden, _ = self.rnn(_bits(pairs))
        ones = self.output(hidden)[..., 0] > 0
        sums: Array = (ones << np.arange(BITS)[:, None]).sum(axis=0)
        return sums

    def train_step(self, pair: Array, state: None, rng: Seed) -> tuple[float, Any, None]:
        """Half the squared error of one sum's bits, and its gradients."""
        hidden, _, rnn_backward = self.rnn.vjp(_bits(pair))
        logits, output_backward = self.output.vjp(hidden)
        guesses = _sigmoid(logits)
        loss, dguesses = squared_error(guesses, _bits(pair.sum(keepdims=True)), reduction="sum")
        output = output_backward(dguesses / 2 * guesses * (1 - guesses))
        return loss / 2, {"rnn": rnn_backward(output.x).params, "output": output.params}, None


def train_adder(steps: int, seed: Seed, progress: bool) -> Adder:
    rng = np.random.default_rng(draw_seed(seed))
    adder = Adder(rng)
    pairs: Any = rng.integers(ADDENDS, size=(steps, 2))
    fit(adder, adder.train_step, pairs, SGD(_RATE), seed=rng, progress=progress)
    return adder


def all_pairs() -> Array:
    return np.indices((ADDENDS, ADDENDS)).reshape(2, -1).T
