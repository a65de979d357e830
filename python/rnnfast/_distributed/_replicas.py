"""Data-parallel training: keeps the ranks' copies of a model identical.

The first weights and the optimiser's state are rank 0's, while each rank has its own `rng` and
carried state. A step that is not finite on one rank is skipped on all. A rank with nothing to
validate on gives a count of 0. If a callback on any rank returns True, the run ends, and if one
loads weights, every rank takes rank 0's.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from rnnfast._base.gradients import flat_gradients
from rnnfast._base.module import Module
from rnnfast._base.types import Array
from rnnfast._distributed._ranks import Ranks


class Replicas(Ranks):
    """Ranks that each train a copy of one model on their own batches, with averaged gradients."""

    def __init__(self, comm: Any) -> None:
        super().__init__(comm)
        # The buffer is kept between steps, because fresh pages would cost more than the all-reduce.
        self._buffer = np.empty(0)
        # Each rank draws masks of its own, and the first draws those of a lone process.
        self.rng_keys = [self.rank] if self.rank else []
        # Ctrl-C may find several ranks at different steps, which make no checkpoint together.
        self.can_save_when_interrupted = self.size == 1

    def mean(self, loss: float, count: float) -> float:
        """The mean of the ranks' losses, each a mean over `count` terms. It is NaN for no terms."""
        total, total_loss = self.sum(np.array([count, count and count * loss], np.float64))
        return float(total_loss / total) if total else math.nan

    def average(
        self, weights: Mapping[str, Array], loss: float, gradients: Any, count: float
    ) -> tuple[float, Any]:
        """The loss and gradients of the ranks' batches together. They last until the next call.

        `count` is the number of terms that this rank's loss is a mean over.
        """
        if self.size == 1:
            return loss, gradients
        own = flat_gradients(gradients, weights) if count and math.isfinite(loss) else {}
        summary = [count, count and count * loss, *(name in own for name in weights)]
        total, total_loss, *uses = self.sum(np.array(summary, np.float64)).tolist()
        loss = total_loss / total if total else 0.0
        used = {name: weights[name] for name, use in zip(weights, uses, strict=True) if use}
        if not (used and math.isfinite(loss)):
            return loss, {}
        views = self._buffer_views(used)
        for name, view in views.items():
            np.multiply(own.get(name, 0), count / total, out=view)
        self.sum(self._buffer)
        return loss, views

    def end_step(self, step: int, rate: float | None, is_checkpoint_due: bool) -> bool:
        """Raise unless the ranks used one learning rate, and say if the first is due to save."""
        dues, rates = zip(*self.gather((is_checkpoint_due, rate)), strict=True)
        if len(set(rates)) > 1:
            raise ValueError(
                f"the ranks' learning rates range from {min(rates)} to {max(rates)} at step "
                f"{step}: give them one schedule, sized by the most batches of any"
            )
        return bool(dues[0])

    def synchronise(self, model: Module, before: Mapping[str, Array]) -> None:
        """If any rank's weights are no longer `before`, give every rank those of the first."""
        weights = model._parameters()
        is_changed = any(array is not before.get(name) for name, array in weights.items())
        if self.size > 1 and self.any(is_changed):
            model._replace(self.broadcast(weights))

    def state_for_checkpoint(self, state: Any) -> Any:
        """A checkpoint holds a lone process's carried state, or the list of the ranks' states."""
        return state if self.size == 1 else self.gather(state)

    def state_from_checkpoint(self, stored: Any) -> Any:
        """This rank's part of what `state_for_checkpoint` gave."""
        return stored if self.size == 1 else stored[self.rank]

    def _buffer_views(self, weights: Mapping[str, Array]) -> dict[str, Array]:
        ends = np.cumsum([weight.size for weight in weights.values()])
        dtype = next(iter(weights.values())).dtype
        if (self._buffer.size, self._buffer.dtype) != (ends[-1], dtype):
            self._buffer = np.empty(ends[-1], dtype)
        pieces = zip(weights.items(), np.split(self._buffer, ends[:-1]), strict=True)
        return {name: piece.reshape(weight.shape) for (name, weight), piece in pieces}
