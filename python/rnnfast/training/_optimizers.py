"""The optimisers. A step makes new weights and moments, so a failed one changes nothing."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from rnnfast import _core
from rnnfast._base import checks, int8
from rnnfast._base.docstrings import filled
from rnnfast._base.gradients import flat_gradients
from rnnfast._base.module import Module
from rnnfast._base.types import Array, NamedGradients
from rnnfast.training._schedules import Schedule

ParameterGroups = list[list[Array]]  # each group is a weight followed by its moments

_CLIP_NORM = """
clip_norm : float or None, default None
    If the norm of all the gradients together is larger, they are scaled down to this norm
    before the update. None does not clip.
"""
_ATTRIBUTES = """
lr : float or callable
    The learning rate or its schedule. It may be set between steps, as by a callback.
"""


class OptimizerState(NamedTuple):
    """The number of updates so far, and each weight's moments by its name."""

    steps: int
    moments: dict[str, list[Array]]


class Optimizer(ABC):
    """The base of the optimisers, which checks and clips the gradients and applies the update."""

    _moment_count: int

    def __init__(self, lr: float | Schedule, weight_decay: float, clip_norm: float | None) -> None:
        if isinstance(lr, Module):
            raise TypeError("lr must be a number or a schedule: the model goes to step or fit")
        self.lr = lr if callable(lr) else checks.number("lr", lr, 0)
        self._weight_decay = checks.number("weight_decay", weight_decay, 0)
        self._clip_norm = None if clip_norm is None else checks.positive("clip_norm", clip_norm)
        self._state = OptimizerState(0, {})
        self._last_rate: float | None = None

    def step(self, model: Module, gradients: NamedGradients) -> bool:
        """Update the model's weights from their gradients.

        The optimiser keeps its moments and its count of updates from one call to the next, so use
        each optimiser for one model.

        Parameters
        ----------
        model : layer or Model
            The model, whose weights are replaced.
        gradients : dict
            Arrays keyed as `model.state_dict()`, or nested by child, as in
            ``{"rnn": rnn.params, "output": output.params}``. A list of such dicts is summed, so key
            a list of layers by index: ``{"stack": {0: first.params, 1: second.params}}``. A weight
            without a gradient stays as it is, which is how to freeze a layer.

        Returns
        -------
        bool
            True, or False if a gradient or a new weight is not finite. Then nothing has changed.

        Raises
        ------
        ValueError
            If a gradient's name or shape is not a weight's, or the weight is int8.

        Examples
        --------
        >>> from rnnfast.training import SGD, Linear
        >>> layer = Linear(2, 1, seed=0)
        >>> SGD(0.1).step(layer, {"bias": [1.0]})
        True
        >>> SGD(0.1).step(layer, {"bias": [float("nan")]})
        False
        """
        require_module(model)
        weights = model._parameters()
        flat = flat_gradients(gradients, weights)
        # An int8 weight cannot be trained, because rounding would undo each small update.
        if not flat.keys().isdisjoint(model._int8_names()):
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
            [weights[name], *(moments.get(name) or self._initial_moments(weights[name]))]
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
        """Return the optimiser's kind and arguments, except `lr`, which may be a function."""
        names = "weight_decay", "clip_norm", "momentum", "betas", "eps"
        arguments = {name: getattr(self, f"_{name}", None) for name in names}
        return {"the optimiser": type(self).__name__, **arguments}

    def _initial_moments(self, weight: Array) -> list[Array]:
        return [np.zeros_like(weight)] * self._moment_count

    @abstractmethod
    def _update(
        self, gradients: list[Array], groups: ParameterGroups, scale: float, rate: float
    ) -> ParameterGroups | None:
        """Return new groups, or None if any is not finite. `scale` clips the gradients."""


def require_module(model: object) -> None:
    if not isinstance(model, Module):
        raise TypeError(
            f"model must be a layer or a rnnfast.training.Model, got {type(model).__name__}"
        )


@filled(clip_norm=_CLIP_NORM, attributes=_ATTRIBUTES)
class SGD(Optimizer):
    """Stochastic gradient descent with momentum, as `torch.optim.SGD`.

    For a weight w with the clipped gradient g, and a velocity v that starts at zero::

        v = momentum * v + g + weight_decay * w
        w = w - lr * v

    Parameters
    ----------
    lr : float or callable
        The learning rate, or a schedule: a function from the number of updates so far to the rate.
    momentum : float, default 0.0
        The share of the velocity that is kept at each update, from 0 to 1.
    weight_decay : float, default 0.0
        The strength of the L2 penalty.
    $clip_norm

    Attributes
    ----------
    $attributes

    Examples
    --------
    >>> from rnnfast.training import SGD, Linear
    >>> layer = Linear(1, 1, bias=False)
    >>> layer.load_state_dict({"weight": [[1.0]]})
    >>> SGD(0.25, momentum=0.9).step(layer, {"weight": [[2.0]]})
    True
    >>> layer.state_dict()["weight"].tolist()
    [[0.5]]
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
        self, gradients: list[Array], groups: ParameterGroups, scale: float, rate: float
    ) -> ParameterGroups | None:
        return _core.sgd_step(gradients, groups, scale, rate, self._momentum, self._weight_decay)


@filled(clip_norm=_CLIP_NORM, attributes=_ATTRIBUTES)
class AdamW(Optimizer):
    """Adam with decoupled weight decay, as `torch.optim.AdamW`.

    At update t = 1, 2, ..., for a weight w with the clipped gradient g, and moments m and v that
    start at zero::

        m = β1 * m + (1 - β1) * g
        v = β2 * v + (1 - β2) * g²
        w = (1 - lr * weight_decay) * w - lr * (m / (1 - β1^t)) / (sqrt(v / (1 - β2^t)) + eps)

    Parameters
    ----------
    lr : float or callable, default 0.001
        The learning rate, or a schedule: a function from the number of updates so far to the rate.
    betas : (float, float), default (0.9, 0.999)
        The moments' decay rates β1 and β2, each at least 0 and below 1.
    eps : float, default 1e-8
        A positive term that keeps the divisor away from zero.
    weight_decay : float, default 0.01
        Each update shrinks the weights by this share times the learning rate.
    $clip_norm

    Attributes
    ----------
    $attributes

    Examples
    --------
    The first update moves a weight by the learning rate, however large its gradient is.

    >>> from rnnfast.training import AdamW, Linear
    >>> layer = Linear(1, 1, bias=False)
    >>> layer.load_state_dict({"weight": [[1.0]]})
    >>> AdamW(0.1, weight_decay=0).step(layer, {"weight": [[50.0]]})
    True
    >>> round(layer.state_dict()["weight"].item(), 4)
    0.9
    """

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
        self, gradients: list[Array], groups: ParameterGroups, scale: float, rate: float
    ) -> ParameterGroups | None:
        number = self._state.steps + 1
        return _core.adamw_step(
            gradients, groups, scale, rate, self._betas, self._eps, self._weight_decay, number
        )
