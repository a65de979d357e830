"""Input, recurrent layer, pooling and output layer: padded sequences in, scores out."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rnnfast._base import checks
from rnnfast._base.types import Array, Seed
from rnnfast._tasks.frames import Normaliser, stacked
from rnnfast._tasks.pooling import POOLINGS, pool
from rnnfast.layers import CELLS
from rnnfast.training import Embedding, Linear, Model, dropout

# Gives the loss and the scores' gradient, from the scores and their lengths.
Loss = Callable[[Array, Array], tuple[float, Array]]
_EMBEDDING_SCALE = 0.1  # a token that training barely saw then stays near the unknown one's zeros


@dataclass(frozen=True, kw_only=True)
class Layout:
    """What lies around the recurrent layer."""

    features: int  # of a frame, or of a token's embedding
    outputs: int
    tokens: int = 0  # with the unknown one, which is 0; or none, for features
    stack: int = 1  # frames in one step
    pooling: str | None = None  # None gives a score for each step

    def __post_init__(self) -> None:
        for name in ("features", "outputs"):
            vars(self)[name] = checks.integer(name, getattr(self, name), 1, checks.MAX_WIDTH)
        vars(self).update(
            tokens=checks.integer("tokens", self.tokens, 0),
            stack=checks.integer("stack", self.stack, 1, 100),
            pooling=checks.choice("pooling", self.pooling, (*POOLINGS, None)),
        )


class SequenceNetwork(Model):
    """Building one allocates no weights, so a file's claims can be checked first."""

    def __init__(self, layout: Layout, cell: str, options: Mapping[str, Any], seed: Seed) -> None:
        self._shape = layout
        rng = np.random.default_rng(checks.draw_seed(seed))
        kind = CELLS[checks.choice("cell", cell, CELLS)]
        self.rnn = kind(layout.features * layout.stack, seed=rng, **options)
        alike: dict[str, Any] = {
            "dtype": self.rnn.dtype,
            "precision": self.rnn.precision,
            "seed": rng,
        }
        self.output = Linear(self.rnn.output_size, layout.outputs, **alike)
        self.input: Any = (
            Embedding(layout.tokens, layout.features, scale=_EMBEDDING_SCALE, **alike)
            if layout.tokens
            else Normaliser(layout.features, result=self.rnn.dtype)
        )

    def _description(self) -> dict[str, Any]:
        """Every option, defaults too, so that a file does not depend on a release's defaults."""
        self._require_one_precision()
        options = self.rnn._config()
        del options["input_size"], options["batch_first"], options["device"]
        layout = dataclasses.asdict(self._shape)
        return {"layout": layout, "cell": self.rnn._cell, "options": options}

    def _scores(self, sequences: Sequence[Array]) -> tuple[Array, Array]:
        """(T, N, outputs), or (N, outputs) if pooled; and each row's steps."""
        given, lengths = self._padded(sequences)
        x, steps = stacked(self.input(given), lengths, self._shape.stack)
        y, _ = self.rnn(x, lengths=steps)
        return self.output(self._pooled(y, steps)[0]), steps

    def _learn(
        self,
        sequences: Sequence[Array],
        loss: Loss,
        rng: np.random.Generator,
        augment: Callable[[Array, Array, np.random.Generator], None] | None = None,
    ) -> tuple[float, dict[str, Any]]:
        """The loss and its gradients. `augment` changes the normalised frames in place."""
        given, lengths = self._padded(sequences)
        rate, has_tokens = self.rnn.dropout, self._shape.tokens > 0
        if has_tokens:
            x, input_backward = self.input.vjp(given)
            x, x_backward = dropout(x, rate, rng)
        else:
            x = self.input(given)
        if augment is not None:
            augment(x, lengths, rng)
        x, steps = stacked(x, lengths, self._shape.stack)
        y, _, rnn_backward = self.rnn.vjp(x, lengths=steps, rng=rng)
        y, pooling_backward = self._pooled(y, steps)
        y, y_backward = dropout(y, rate, rng)
        scores, output_backward = self.output.vjp(y)
        value, dscores = loss(scores, steps)

        output = output_backward(dscores)
        rnn = rnn_backward(pooling_backward(y_backward(output.x)))
        gradients = {"rnn": rnn.params, "output": output.params}
        if has_tokens:
            gradients["input"] = input_backward(x_backward(rnn.x)).params
        return value, gradients

    def _padded(self, sequences: Sequence[Array]) -> tuple[Array, Array]:
        lengths = np.array([len(sequence) for sequence in sequences])
        shape = (max(lengths.max(), 1), len(sequences))
        if self._shape.tokens:
            padded = np.zeros(shape, np.int64)
        else:
            # Wide enough for the normaliser to take a large offset off float64 frames.
            dtype = np.result_type(self.rnn.dtype, *{sequence.dtype for sequence in sequences})
            padded = np.zeros((*shape, self._shape.features), dtype)
        for row, sequence in enumerate(sequences):
            padded[: len(sequence), row] = sequence
        return padded, lengths

    def _pooled(self, y: Array, steps: Array) -> tuple[Array, Callable[[Array], Array]]:
        if self._shape.pooling is None:
            return y, lambda dy: dy
        return pool(self._shape.pooling, y, steps, self.rnn.bidirectional)
