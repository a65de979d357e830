"""The network of a language model, from token ids to logits, with its gradients."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from rnnfast import _core
from rnnfast._base import checks
from rnnfast._base.types import Array, NamedGradients, Seed, State
from rnnfast._tasks.cells import cell_class, new_layer, stored
from rnnfast._tasks.options import layer_option_names, require_layer_options
from rnnfast.layers import GRAPHS
from rnnfast.lm._settings import EMBEDDING_SIZE, Architecture
from rnnfast.training import Embedding, Linear, Model, cross_entropy, dropout

_BLOCK_ELEMENTS = 2**22  # the size of the largest array that inference makes at once


def _embedding_size(architecture: Architecture, layer_options: Mapping[str, Any]) -> int:
    given = architecture.embedding_size
    if not architecture.tied:
        return given or EMBEDDING_SIZE
    projected = checks.integer("proj_size", layer_options.get("proj_size", 0), 0, checks.MAX_WIDTH)
    width = projected or architecture.hidden_size
    if given not in (None, width):
        raise ValueError(
            f"embedding_size must be {width}, the output's width, in a tied model, got {given}"
        )
    return width


class TokenNetwork(Model):
    """An embedding, a recurrent layer and a linear output layer.

    Building one allocates no weights, so a file's sizes can be checked against its tensors first.
    """

    def __init__(
        self, classes: int, architecture: Architecture, layer_options: Mapping[str, Any], seed: Seed
    ) -> None:
        require_layer_options(architecture.cell, layer_options, "a language model")
        width = _embedding_size(architecture, layer_options)
        self._architecture = dataclasses.replace(architecture, embedding_size=width)
        rng = np.random.default_rng(checks.draw_seed(seed))
        sizes = {
            name: getattr(architecture, name) for name in ("hidden_size", "num_layers", "dropout")
        }
        self.rnn = new_layer(
            architecture.cell, dict(input_size=width, seed=rng, **sizes, **layer_options)
        )
        if architecture.tied and self.rnn.output_size != width:
            found = self.rnn.output_size
            raise ValueError(f"tied needs an output {width} wide, but this cell's is {found} wide")
        shared: dict[str, Any] = {
            "dtype": self.rnn.dtype,
            "precision": self.rnn.precision,
            "seed": rng,
        }
        self.output = Linear(self.rnn.output_size, classes, **shared)
        self.embedding = (
            Embedding.tied_to(self.output)
            if architecture.tied
            else Embedding(classes, width, **shared)
        )

    def _options(self) -> dict[str, Any]:
        """Return every option for a file, defaults too, since a later release may change those."""
        self._require_one_precision()
        cell, options = stored(self.rnn)
        names = {*layer_option_names(cell_class(cell, options)), GRAPHS}
        layer = {name: value for name, value in options.items() if name in names}
        return layer | dataclasses.asdict(self._architecture) | {"cell": cell}

    def _block_steps(self, rows: int) -> int:
        """Return how many steps of `rows` rows inference can run at once in bounded memory."""
        widest = max(self.rnn.input_size, self._architecture.hidden_size, self.output.out_features)
        return max(1, _BLOCK_ELEMENTS // (rows * widest))

    def _hidden_states(self, ids: Array, state: State | None) -> tuple[Array, State]:
        """Return the top layer's outputs for (T, N) ids, and the state after them."""
        return self.rnn(self.embedding(ids), state)

    def _train_step(
        self, window: Array, state: State | None, rng: np.random.Generator
    ) -> tuple[float, NamedGradients, State]:
        """Return the mean loss, the gradients and the final state for a window of (T + 1, N) ids.

        The first T steps are the inputs, and the last T are the targets.
        """
        rates, ids = self._architecture, window[:-1]
        x, embedding_backward = self.embedding.vjp(ids)
        token_mask = self._token_mask(ids, rng)
        x, x_backward = dropout(x * token_mask, rates.dropout, rng)
        y, state, rnn_backward = self.rnn.vjp(x, state, rng=rng)
        y, y_backward = dropout(y, rates.dropout, rng)
        y, output_dropout_backward = dropout(y, rates.output_dropout, rng, shared_axes=(0,))
        logits, output_backward = self.output.vjp(y)
        loss, dlogits = cross_entropy(logits, window[1:])

        output = output_backward(dlogits)
        rnn = rnn_backward(y_backward(output_dropout_backward(output.x)))
        dx = x_backward(rnn.x) * token_mask
        gradients = {"rnn": rnn.params, "output": output.params}
        if not self._architecture.tied:
            return loss, {"embedding": embedding_backward(dx).params} | gradients, state
        # The tied embedding's gradient is added to the output layer's in place, because a second
        # table of gradients would cost a twentieth of a word model's step.
        rows = dx.reshape(ids.size, -1)
        _core.add_rows(output.params["weight"], checks.integers("ids", ids).ravel(), rows)
        return loss, gradients, state

    def _token_mask(self, ids: Array, rng: np.random.Generator) -> Array | float:
        """Return the (T, N, 1) mask of embedding dropout (Gal and Ghahramani 2016).

        One value is drawn for each distinct pair of a token and a row, so a dropped token is
        dropped wherever it occurs in that row's window.
        """
        rate = self._architecture.embedding_dropout
        if rate == 0:
            return 1.0
        rows = ids.shape[1]
        pairs, pair_indices = np.unique(
            ids.astype(np.int64) * rows + np.arange(rows), return_inverse=True
        )
        mask, _ = dropout(np.ones(len(pairs), self.rnn.dtype), rate, rng)
        return mask[pair_indices.reshape(*ids.shape, 1)]
