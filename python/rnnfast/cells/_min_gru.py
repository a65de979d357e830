"""The minimal GRU."""

from typing import Any

import numpy as np

from rnnfast import ops
from rnnfast._base.docstrings import filled
from rnnfast.layers import CELL_SECTIONS, Cell


@filled(**CELL_SECTIONS)
class MinGRU(Cell):
    """The minGRU of Feng et al. (2024): a GRU whose gate and candidate read only x.

    No matrix multiplies the state, so every product is hoisted out of the time loop::

        z  = σ(W_z x + b_z)
        h' = (1 - z) * h + z * (W_h x + b_h)

    $calls

    Parameters
    ----------
    $arguments

    Attributes
    ----------
    $attributes

    Notes
    -----
    $names

    The weights are `weight_ih` (2H, I) and `bias` (2H,), with z first.

    Examples
    --------
    >>> import numpy as np
    >>> import rnnfast as rf
    >>> y, h = rf.cells.MinGRU(3, 8, num_layers=2, seed=0)(np.ones((5, 2, 3)))
    >>> y.shape, h.shape
    ((5, 2, 8), (2, 2, 8))
    """

    def params(self, input_size: Any, hidden_size: int, rng: np.random.Generator) -> dict[str, Any]:
        return {
            "weight_ih": rng.uniform(-1, 1, (2 * hidden_size, input_size)) / input_size**0.5,
            "bias": np.zeros(2 * hidden_size),
        }

    def step(self, p: Any, x: Any, state: Any) -> tuple[Any, Any]:
        z, candidate = np.split(x @ p["weight_ih"].T + p["bias"], 2, -1)
        h = state + ops.sigmoid(z) * (candidate - state)
        return h, h
