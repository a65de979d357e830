"""SGD and AdamW. A step makes new weights and moments, so a failed one changes nothing."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from rnnfast import _core
from rnnfast._base import checks, int8
from rnnfast._base.gradients import flat_gradients
from rnnfast._base.module import Module
from rnnfast._base.types import Array
from rnnfast.training._schedules import Schedule

Groups = list[list[Array]]  # for each parameter: its weight, then its moments


class OptimizerState(NamedTuple):
    steps: int
    moments: dict[str, list[Array]]


class Optimizer(ABC):
    _moment_count: int

    def __init__(self, lr: float | Schedule, weight_decay: float, clip_norm: float | None) -> None:
        if isinstance(lr, Module):
            raise TypeError("lr must be a number or a schedule: the model goes to step or fit")
        self.lr = lr if callable(lr) else checks.number("lr", lr, 0)
        self._weight_decay = checks.number("weight_decay", weight_decay, 0)
        self._clip_norm = None if clip_norm is None else checks.positive("clip_norm", clip_norm)
        self._state = OptimizerState(0, {})
        self._last_rate: float | None = None

    def step(self, model: Module, gradients: Any) -> bool:
        """Update the weights that have a gradient, and return True.

        `gradients` is keyed as the state dict, or nested as {child: params}; a list of params is
        summed. If a gradient or a new weight is not finite, nothing changes and it returns False.
        """
        require_module(model)
        weights = model._parameters()
        flat = flat_gradients(gradients, weights)
        if not flat.keys().isdisjoint(model._int8_names()):  # a small step would be rounded away
            raise ValueError(int8.NO_GRADIENTS)
        arrays = list(flat.values())
        scale = 1.0
        if self._clip_norm is not None:
            norm = math.sqrt(_core.sum_of_squares(arrays))
            if not math.isfinite(norm):
                return False
            scale = self._clip_norm / max(norm, self._clip_norm)

        steps, moments = self._state
        rate = checks.number("lr", self.lr(steps) if callable(self.lr) else self.lr, 0)
        self._last_rate = rate
        groups = [
            [weights[name], *(moments.get(name) or self._first_moments(weights[name]))]
            for name in flat
        ]
        updated = self._update(arrays, groups, scale, rate)
        if updated is None:
            return False
        by_name = dict(zip(flat, updated, strict=True))
        model._replace(weights | {name: group[0] for name, group in by_name.items()})
        moments = moments | {name: group[1:] for name, group in by_name.items()}
        self._state = OptimizerState(steps + 1, moments)
        return True

    def _settings(self) -> dict[str, object]:
        """Its kind and its arguments but `lr`, which may be a function."""
        names = "weight_decay", "clip_norm", "momentum", "betas", "eps"
        arguments = {name: getattr(self, f"_{name}", None) for name in names}
        return {"the optimiser": type(self).__name__, **arguments}

    def _first_moments(self, weight: Array) -> list[Array]:
        return [np.zeros_like(weight)] * self._moment_count

    @abstractmethod
    def _update(
        self, gradients: list[Array], groups: Groups, scale: float, rate: float
    ) -> Groups | None: ...


def require_module(model: object) -> None:
    if not isinstance(model, Module):
        raise TypeError(
            f"model must be a layer or a rnnfast.training.Model, got {type(model).__name__}"
        )


class SGD(Optimizer):
    """Gradient descent, as torch.optim.SGD. `lr` is a number or a function of the step number.

    With `clip_norm`, gradients whose joint norm is larger are scaled down to it.
    """

    def __init__(
        self,
        lr: float | Schedule,
        *,
        momentum: float = 0.0,
        weight_decay: float = 0.0,
        clip_norm: float | None = None,
    ) -> None:
        super().__init__(lr, weight_decay, clip_norm)
        self._momentum = checks.rate("momentum", momentum)
        self._moment_count = int(self._momentum > 0)

    def _update(
        self, gradients: list[Array], groups: Groups, scale: float, rate: float
    ) -> Groups | None:
        return _core.sgd_step(gradients, groups, scale, rate, self._momentum, self._weight_decay)


class AdamW(Optimizer):
    """Adam with decoupled weight decay, as torch.optim.AdamW. `lr` and `clip_norm` are as SGD's."""

    _moment_count = 2

    def __init__(
        self,
        lr: float | Schedule = 1e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
        clip_norm: float | None = None,
    ) -> None:
        super().__init__(lr, weight_decay, clip_norm)
        if not isinstance(betas, tuple | list) or len(betas) != 2:
            raise TypeError(f"betas must be a pair of numbers, got {betas!r}")
        self._betas = checks.rate("betas", betas[0]), checks.rate("betas", betas[1])
        if 1 in self._betas:
            raise ValueError(f"betas must be below 1, got {betas}")
        self._eps = checks.positive("eps", eps)

    def _update(
        self, gradients: list[Array], groups: Groups, scale: float, rate: float
    ) -> Groups | None:
        number = self._state.steps + 1
        return _core.adamw_step(
            gradients, groups, scale, rate, self._betas, self._eps, self._weight_decay, number
        )
