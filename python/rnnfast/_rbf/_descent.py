"""Tunes a network by minibatch gradient descent: its weights, centres, widths and metric.

The descent is Adam (Kingma and Ba 2015) from the ridge solution, at a rate that falls to zero. It
works in float32, on rows that are centred and divided by their spread, so that one set of rates
suits data of any units.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rnnfast._base.types import Array
from rnnfast._rbf._matrices import dense
from rnnfast._rbf._ridge import OutputLayer, unit_scale
from rnnfast._rbf._samples import Samples
from rnnfast._rbf._units import Units, activations

TUNABLE = ("centers", "widths", "metric")
_BATCH_ROWS = 256
_EPOCHS = 8
_MIN_OPTIONAL_STEPS, _MIN_STEPS, _MAX_STEPS = 200, 1000, 5000
_WARM_UP_STEPS = 20
_MAX_LOG_WIDTH_CHANGE = 10


class Objective(NamedTuple):
    """What the descent changes besides the weights, and what it minimises."""

    tuned: frozenset[str]
    hinge: bool  # If true, a score beyond its target of ±1 costs nothing.
    penalty: float  # alpha over the rows' total weight
    direct_scale: float  # as in `NormalEquations`


def automatic_steps(rows: int, is_optional: bool) -> int:
    """Return the number of steps. A descent that nobody asked for must not slow a fit much."""
    least = _MIN_OPTIONAL_STEPS if is_optional else _MIN_STEPS
    return int(np.clip(_EPOCHS * rows // _BATCH_ROWS, least, _MAX_STEPS))


def _batches(weights: Array, steps: int, rng: np.random.Generator) -> Iterator[Array]:
    """Yield rows that are drawn by weight. With equal weights, each epoch is a permutation."""
    ends, size = np.cumsum(weights), max(len(weights), _BATCH_ROWS)
    queue = np.empty(0, int)
    for _ in range(steps):
        if len(queue) < _BATCH_ROWS:
            epoch = np.searchsorted(ends[:-1], (np.arange(size) + rng.random()) / size * ends[-1])
            queue = np.concatenate([queue, rng.permutation(epoch)])
        yield queue[:_BATCH_ROWS]
        queue = queue[_BATCH_ROWS:]


def gradients(
    network: dict[str, Array], x: Array, targets: Array, tuned: frozenset[str], hinge: bool
) -> dict[str, Array]:
    """Return the gradients of half the summed squared errors. `network` holds the widths' logs."""
    centres, metric, weights = network["centers"], network["metric"], network["weights"]
    z, t = (x @ metric, centres @ metric) if "metric" in tuned else (x, centres)
    widths = np.exp(network["widths"])
    hidden = activations(z, t, widths, "cpu")
    errors = hidden @ weights + x[:, : len(network["direct"])] @ network["direct"]
    errors += network["bias"] - targets
    if hinge:
        errors *= errors * targets < 0
        inside = errors.any(1)  # The rows that are beyond every margin add nothing.
        x, z, hidden, errors = x[inside], z[inside], hidden[inside], errors[inside]
    found = {"weights": hidden.T @ errors, "bias": errors.sum(0)}
    found["direct"] = x[:, : len(network["direct"])].T @ errors
    if not tuned:
        return found

    # `pulls` is the gradient of each unit's exponent, -|z - t|² / (2 σ²). Expanding the square
    # leaves only its sums against z, |z|² and 1, which are one product.
    pulls = errors @ weights.T
    pulls *= hidden
    precisions = widths[:, None] ** -2
    ones = np.ones((max(len(z), len(t)), 1), z.dtype)
    sums = pulls.T @ np.hstack([z, np.square(z).sum(1, keepdims=True), ones[: len(z)]]) * precisions
    along, squares, total = sums[:, :-2], sums[:, -2], sums[:, -1:]
    of_t = along - total * t
    if "centers" in tuned:
        found["centers"] = of_t @ metric.T if "metric" in tuned else of_t
    if "widths" in tuned:
        found["widths"] = squares - ((along + of_t) * t).sum(1)
    if "metric" in tuned:
        sums = pulls @ (np.hstack([t, ones[: len(t)]]) * precisions)
        found["metric"] = x.T @ (sums[:, :-1] - sums[:, -1:] * z) + centres.T @ of_t
    return found


def descend(
    samples: Samples,
    units: Units,
    layer: OutputLayer,
    spread: float,
    objective: Objective,
    steps: int,
    rng: np.random.Generator,
) -> tuple[Units, OutputLayer]:
    """Return the network after `steps` batches. `units` must have dense centres and no metric."""
    tuned, columns, origin = objective.tuned, samples.X.shape[1], samples.mean()
    # The targets are scaled too. Those of a hinge loss must stay at ±1.
    offset = 0 if objective.hinge else samples.average(samples.targets)
    scale = 1.0 if objective.hinge else float(abs(samples.targets - offset).max()) or 1.0
    direct = len(layer.direct_weights)
    start = {
        "centers": (units.centres - origin) / spread,
        "widths": np.log(units.widths / spread).clip(-20, 20),
        "metric": np.eye(columns if "metric" in tuned else 0),
        "weights": layer.unit_weights / scale,
        "direct": layer.direct_weights * spread / scale,
        "bias": (layer.bias + origin[:direct] @ layer.direct_weights - offset) / scale,
    }
    network = {name: np.array(value, np.float32, order="C") for name, value in start.items()}

    def batch(rows: Array) -> tuple[Array, Array]:
        x, targets = (dense(samples.X[rows]) - origin) / spread, samples.targets[rows] - offset
        return x.astype(np.float32), (targets / scale).astype(np.float32)

    penalties = {"weights": objective.penalty * _BATCH_ROWS}
    if direct:
        hidden = units.values(samples.X[: 4 * _BATCH_ROWS], "cpu")
        penalties["direct"] = penalties["weights"] / (spread * objective.direct_scale) ** 2
        penalties["weights"] /= unit_scale(float(hidden.var(0).sum())) ** 2
    optimiser = _Adam(network, _rates(network, columns), steps)
    limits = [network["widths"] + sign * _MAX_LOG_WIDTH_CHANGE for sign in (-1, 1)]
    for rows in _batches(samples.weights, steps, rng):
        found = gradients(network, *batch(rows), tuned, objective.hinge)
        for name, penalty in penalties.items():
            found[name] += min(penalty, 1e12) * network[name]
        optimiser.step(found)
        network["widths"].clip(*limits, out=network["widths"])

    end = {name: value.astype(np.float64) for name, value in network.items()}
    if "centers" in tuned:
        units = units._replace(centres=(end["centers"] * spread + origin).astype(samples.X.dtype))
    if "widths" in tuned:
        units = units._replace(widths=np.exp(end["widths"]) * spread)
    if "metric" in tuned:
        units = units._replace(metric=end["metric"])
    direct_weights = end["direct"] * scale / spread
    bias = end["bias"] * scale + offset - origin[:direct] @ direct_weights
    return units, OutputLayer(end["weights"] * scale, direct_weights, bias)


def _rates(network: dict[str, Array], columns: int) -> dict[str, Array]:
    """Return how far each entry may move in one step, as a share of its natural size."""

    def size(weights: Array) -> Array:
        return np.asarray(np.sqrt(np.square(weights).sum(0) / max(len(weights), 1)))

    rates = {
        "centers": 0.12 * np.exp(network["widths"][:, None]) / columns**0.5,
        "widths": 0.03,
        "metric": 0.03 / columns**0.5,
        "weights": 0.12 * size(network["weights"]),
        "direct": 0.06 * size(network["direct"]),
        "bias": 0.015,
    }
    return {name: np.asarray(rate, np.float32) for name, rate in rates.items()}


class _Adam:
    def __init__(self, values: dict[str, Array], rates: dict[str, Array], steps: int) -> None:
        self._values, self._rates, self._steps, self._done = values, rates, steps, 0
        self._moments = {name: np.zeros((2, *v.shape), v.dtype) for name, v in values.items()}

    def step(self, found: dict[str, Array]) -> None:
        done = self._done = self._done + 1
        schedule = min(1, done / _WARM_UP_STEPS) * (1 - done / (self._steps + 1))
        unbiased = schedule * (1 - 0.99**done) ** 0.5 / (1 - 0.9**done)
        for name, gradient in found.items():
            mean, square = self._moments[name]
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient - square)
            self._values[name] -= unbiased * self._rates[name] * mean / (np.sqrt(square) + 1e-10)
