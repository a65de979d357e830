"""The network of the sequence estimators and the acoustic models, with its gradients."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rnnfast._base import checks
from rnnfast._base.types import Array, NamedGradients, Seed
from rnnfast._tasks.cells import new_layer, stored
from rnnfast._tasks.frames import Normaliser, stacked, unstacked
from rnnfast._tasks.pooling import POOLINGS, pool
from rnnfast.training import Embedding, Linear, Model, dropout

# A loss takes a batch's scores and each row's steps, and returns its value and their gradient.
Loss = Callable[[Array, Array], tuple[float, Array]]
# A batch augmentation takes normalised frames, which it changes in place, and each row's length.
BatchAugmentation = Callable[[Array, Array, np.random.Generator], None]
# Embeddings start small, so that a rare token's stays near the zeros of the unknown token.
_EMBEDDING_SCALE = 0.1


@dataclass(frozen=True, kw_only=True)
class Layout:
    """The sizes and kinds of the layers before and after a `SequenceNetwork`'s recurrent layer.

    A network holds it as `_shape`. The method `_layout` is unrelated: it lists the weights' shapes.
    """

    features: int  # the width of a frame, or of a token's embedding
    outputs: int
    tokens: int = 0  # the vocabulary's size, counting the unknown token; 0 if the input is frames
    stack: int = 1  # the number of frames in one step
    pooling: str | None = None  # None gives scores for each step

    def __post_init__(self) -> None:
        for name in ("features", "outputs"):
            vars(self)[name] = checks.integer(name, getattr(self, name), 1, checks.MAX_WIDTH)
        vars(self).update(
            tokens=checks.integer("tokens", self.tokens, 0),
            stack=checks.integer("stack", self.stack, 1, 100),
            pooling=checks.choice("pooling", self.pooling, (*POOLINGS, None)),
        )


class SequenceNetwork(Model):
    """An embedding or a normaliser, a recurrent layer, optional pooling and a linear output layer.

    Building one allocates no weights, so a file's sizes can be checked against its tensors first.
    """

    def __init__(
        self, layout: Layout, cell: object, options: Mapping[str, Any], seed: Seed
    ) -> None:
        self._shape = layout
        rng = np.random.default_rng(checks.draw_seed(seed))
        width = layout.features * layout.stack
        self.rnn = new_layer(cell, dict(input_size=width, seed=rng, **options))
        shared: dict[str, Any] = {
            "dtype": self.rnn.dtype,
            "precision": self.rnn.precision,
            "seed": rng,
        }
        self.output = Linear(self.rnn.output_size, layout.outputs, **shared)
        self.input: Any = (
            Embedding(layout.tokens, layout.features, scale=_EMBEDDING_SCALE, **shared)
            if layout.tokens
            else Normaliser(layout.features, result=self.rnn.dtype)
        )

    def _description(self) -> dict[str, Any]:
        """Return every option for a file, defaults too, since a later release may change those."""
        self._require_one_precision()
        cell, options = stored(self.rnn)
        del options["input_size"], options["batch_first"], options["device"]
        layout = dataclasses.asdict(self._shape)
        return {"layout": layout, "cell": cell, "options": options}

    def _scores(self, sequences: Sequence[Array]) -> tuple[Array, Array]:
        """Return the scores, (T, N, outputs) or pooled (N, outputs), and each row's steps."""
        given, lengths = self._padded(sequences)
        x, steps = stacked(self.input(given), lengths, self._shape.stack)
        y, _ = self.rnn(x, lengths=steps)
        return self.output(self._pooled(y, steps)[0]), steps

    def _loss_and_gradients(
        self,
        sequences: Sequence[Array],
        loss: Loss,
        rng: np.random.Generator,
        augment: BatchAugmentation | None = None,
    ) -> tuple[float, NamedGradients]:
        """Run a batch forward in training mode, with dropout and `augment`, and then backward."""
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
        y, _, rnn_backward = self.rnn._vjp_of_weights(x, steps, rng, with_input=has_tokens)
        y, pooling_backward = self._pooled(y, steps)
        y, y_backward = dropout(y, rate, rng)
        scores, output_backward = self.output.vjp(y)
        value, dscores = loss(scores, steps)

        output = output_backward(dscores)
        rnn = rnn_backward(pooling_backward(y_backward(output.x)))
        gradients = {"rnn": rnn.params, "output": output.params}
        if has_tokens:
            dx = unstacked(rnn.x, lengths, self._shape.stack)
            gradients["input"] = input_backward(x_backward(dx)).params
        return value, gradients

    def _padded(self, sequences: Sequence[Array]) -> tuple[Array, Array]:
        """Return the sequences as one time-major array, padded with zeros, and their lengths."""
        lengths = np.array([len(sequence) for sequence in sequences])
        shape = (max(lengths.max(), 1), len(sequences))
        if self._shape.tokens:
            padded = np.zeros(shape, np.int64)
        else:
            # float64 frames stay float64 until the normaliser has subtracted their mean.
            dtype = np.result_type(self.rnn.dtype, *{sequence.dtype for sequence in sequences})
            padded = np.zeros((*shape, self._shape.features), dtype)
        for row, sequence in enumerate(sequences):
            padded[: len(sequence), row] = sequence
        return padded, lengths

    def _pooled(self, y: Array, steps: Array) -> tuple[Array, Callable[[Array], Array]]:
        if self._shape.pooling is None:
            return y, lambda dy: dy
        return pool(self._shape.pooling, y, steps, self.rnn.bidirectional)
