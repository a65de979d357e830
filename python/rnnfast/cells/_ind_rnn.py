"""The independently recurrent network."""

from typing import Any

import numpy as np

from rnnfast import ops
from rnnfast._base import checks
from rnnfast._base.docstrings import filled
from rnnfast.layers import CELL_SECTIONS, Cell


@filled(**CELL_SECTIONS)
class IndRNN(Cell):
    """The IndRNN of Li et al. (CVPR 2018), in which each unit feeds back only to itself.

    Each layer computes::

        h' = relu(W x + clip(u, -recurrent_max, recurrent_max) * h + b)

    $calls

    Parameters
    ----------
    $arguments
    recurrent_max : float, default 1.0
        The bound on the size of u. For T steps, the paper takes the T-th root of the most that a
        gradient may grow.

    Attributes
    ----------
    $attributes

    Notes
    -----
    $names

    The weights are `weight_ih` (H, I), `weight_hh` (H,), which is u, and `bias` (H,).

    Examples
    --------
    >>> import numpy as np
    >>> import rnnfast as rf
    >>> y, h = rf.cells.IndRNN(3, 8, seed=0)(np.ones((5, 2, 3)))
    >>> y.shape, bool((h >= 0).all())
    ((5, 2, 8), True)
    """

    recurrent_max: float = 1.0

    def params(self, input_size: Any, hidden_size: int, rng: np.random.Generator) -> dict[str, Any]:
        largest = checks.positive("recurrent_max", self.recurrent_max)
        return {
            "weight_ih": rng.uniform(-1, 1, (hidden_size, input_size)) / input_size**0.5,
            "weight_hh": rng.uniform(0, min(largest, 1), hidden_size),
            "bias": np.zeros(hidden_size),
        }

    def step(self, p: Any, x: Any, state: Any) -> tuple[Any, Any]:
        u = np.clip(p["weight_hh"], -self.recurrent_max, self.recurrent_max)
        h = ops.relu(x @ p["weight_ih"].T + p["bias"] + u * state)
        return h, h
