"""The simple recurrent unit."""

from typing import Any

import numpy as np

from rnnfast import ops
from rnnfast._base.docstrings import filled
from rnnfast.layers import CELL_SECTIONS, Cell


@filled(**CELL_SECTIONS)
class SRU(Cell):
    """The simple recurrent unit of Lei et al. (EMNLP 2018), without its scaling correction.

    The state is c, which the gates read unit by unit. The output is not part of the state::

        f  = σ(W_f x + v_f * c + b_f)
        r  = σ(W_r x + v_r * c + b_r)
        c' = f * c + (1 - f) * (W x)
        y  = r * c' + (1 - r) * x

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

    The weights are `weight_ih` (3H, I), in the order W, W_f, W_r, and `weight_c` and `bias`, each
    (2, H) with f first. If I is not H, x is multiplied by `weight_skip` (H, I) in the last line.

    Examples
    --------
    >>> import numpy as np
    >>> import rnnfast as rf
    >>> y, c = rf.cells.SRU(3, 8, seed=0)(np.ones((5, 2, 3)))
    >>> y.shape, c.shape
    ((5, 2, 8), (1, 2, 8))
    """

    def params(self, input_size: Any, hidden_size: int, rng: np.random.Generator) -> dict[str, Any]:
        bound = (3 / input_size) ** 0.5  # This keeps the variance of x.
        weights = {
            "weight_ih": rng.uniform(-bound, bound, (3 * hidden_size, input_size)),
            "weight_c": rng.uniform(-1, 1, (2, hidden_size)) * (3 / hidden_size) ** 0.5,
            "bias": np.zeros((2, hidden_size)),
        }
        if input_size != hidden_size:
            weights["weight_skip"] = rng.uniform(-bound, bound, (hidden_size, input_size))
        return weights

    def step(self, p: Any, x: Any, state: Any) -> tuple[Any, Any]:
        candidate, f, r = np.split(x @ p["weight_ih"].T, 3, -1)
        f = ops.sigmoid(f + p["bias"][0] + p["weight_c"][0] * state)
        r = ops.sigmoid(r + p["bias"][1] + p["weight_c"][1] * state)
        c = candidate + f * (state - candidate)
        shortcut = x @ p["weight_skip"].T if "weight_skip" in p else x
        return shortcut + r * (c - shortcut), c
