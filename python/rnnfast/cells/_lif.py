"""The leaky integrate-and-fire neuron."""

from typing import Any

import numpy as np

from rnnfast import ops
from rnnfast._base import checks
from rnnfast._base.docstrings import filled
from rnnfast.layers import CELL_SECTIONS, Cell


@filled(**CELL_SECTIONS)
class LIF(Cell):
    """A layer of spiking, leaky integrate-and-fire neurons, trained by a surrogate gradient.

    The state is (v, s): the membrane potential, and the spikes of 0 or 1, which are also the
    output. A spike takes the threshold off v, and no gradient flows through that reset::

        v' = decay * v + W x + U s + b - threshold * s
        s' = 1 if v' > threshold else 0

    The derivative of s' is taken to be 1 / (1 + steepness |v' - threshold|)², as in SuperSpike
    (Zenke and Ganguli 2018).

    $calls

    Parameters
    ----------
    $arguments
    decay : float, default 0.9
        The share of its potential that a neuron keeps at each step.
    threshold : float, default 1.0
        The potential above which it fires.
    steepness : float, default 10.0
        How fast the surrogate gradient falls away from the threshold.
    recurrent : bool, default True
        Whether the neurons receive each other's spikes, through U.

    Attributes
    ----------
    $attributes

    Notes
    -----
    $names

    The weights are `weight_ih` (H, I), `bias` (H,) and, if `recurrent`, `weight_hh` (H, H).

    Examples
    --------
    >>> import numpy as np
    >>> import rnnfast as rf
    >>> spikes, (v, s) = rf.cells.LIF(3, 8, seed=0)(np.ones((20, 2, 3)))
    >>> np.unique(spikes).tolist()
    [0.0, 1.0]
    """

    decay: float = 0.9
    threshold: float = 1.0
    steepness: float = 10.0
    recurrent: bool = True

    def params(self, input_size: Any, hidden_size: int, rng: np.random.Generator) -> dict[str, Any]:
        checks.rate("decay", self.decay)
        checks.positive("threshold", self.threshold)
        checks.number("steepness", self.steepness, 0)
        weights = {
            "weight_ih": rng.uniform(-1, 1, (hidden_size, input_size)) / input_size**0.5,
            "bias": np.zeros(hidden_size),
        }
        if checks.flag("recurrent", self.recurrent):
            weights["weight_hh"] = rng.uniform(-1, 1, (hidden_size, hidden_size)) / hidden_size**0.5
        return weights

    def state_size(self, hidden_size: int) -> tuple[int, ...]:
        return hidden_size, hidden_size

    def step(self, p: Any, x: Any, state: Any) -> tuple[Any, Any]:
        v, spikes = state
        current = x @ p["weight_ih"].T + p["bias"]
        if self.recurrent:
            current = current + spikes @ p["weight_hh"].T
        v = self.decay * v + current - self.threshold * ops.stop_gradient(spikes)
        slope = 1 / (1 + self.steepness * abs(v - self.threshold)) ** 2
        spikes = ops.custom_gradient(v > self.threshold, v, slope)
        return spikes, (v, spikes)
