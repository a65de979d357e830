"""Turns each rank's mean loss and gradients into those of all the ranks' batches together."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from rnnfast._checks import Array
from rnnfast._ranks import Ranks
from rnnfast.training._optimizers import flat_gradients


class Averager:
    def __init__(self, ranks: Ranks) -> None:
        self._ranks = ranks
        self._message = np.empty(0)  # kept, as fresh pages would cost more than the exchange

    def __call__(
        self, weights: Mapping[str, Array], loss: float, gradients: Any, count: float
    ) -> tuple[float, Any]:
        """`count` is what the loss is a mean over. The results last until the next call."""
        if self._ranks.size == 1:
            return loss, gradients
        own = flat_gradients(gradients, weights) if count and math.isfinite(loss) else {}
        summary = [count, count and count * loss, *(name in own for name in weights)]
        total, total_loss, *uses = self._ranks.sum(np.array(summary, np.float64)).tolist()
        loss = total_loss / total if total else 0.0
        used = {name: weights[name] for name, use in zip(weights, uses, strict=True) if use}
        if not (used and math.isfinite(loss)):
            return loss, {}
        parts = self._parts(used)
        for name, part in parts.items():
            np.multiply(own.get(name, 0), count / total, out=part)
        self._ranks.sum(self._message)
        return loss, parts

    def _parts(self, weights: Mapping[str, Array]) -> dict[str, Array]:
        """Views of the message, in the weights' shapes."""
        ends = np.cumsum([weight.size for weight in weights.values()])
        dtype = next(iter(weights.values())).dtype
        if (self._message.size, self._message.dtype) != (ends[-1], dtype):
            self._message = np.empty(ends[-1], dtype)
        pieces = zip(weights.items(), np.split(self._message, ends[:-1]), strict=True)
        return {name: piece.reshape(weight.shape) for (name, weight), piece in pieces}
