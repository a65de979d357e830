"""The sLSTM."""

from typing import Any

import numpy as np

from rnnfast import ops
from rnnfast._base import checks
from rnnfast._base.docstrings import filled
from rnnfast.layers import CELL_SECTIONS, Cell


@filled(**CELL_SECTIONS)
class SLSTM(Cell):
    """The sLSTM of Beck et al. (NeurIPS 2024): an LSTM with an exponential input gate, and heads.

    The state is (h, c, n, m): the output, the cell, its normaliser, and a stabiliser that keeps the
    exponentials finite. R is block-diagonal, so a head's gates read only that head's part of h::

        i, f, z, o = W x + R h + b
        m' = max(log σ(f) + m, i)
        c' = exp(log σ(f) + m - m') * c + exp(i - m') * tanh(z)
        n' = exp(log σ(f) + m - m') * n + exp(i - m')
        h' = σ(o) * c' / n'

    $calls

    Parameters
    ----------
    $arguments
    heads : int, default 4
        The number of heads, which must divide the hidden size.
    forget_bias : float, default 1.0
        The forget gate's initial bias.

    Attributes
    ----------
    $attributes

    Notes
    -----
    $names

    The weights are `weight_ih` (4H, I), `bias` (4H,) and `weight_hh` (heads, 4D, D), where D is
    H / heads. The gates are in the order i, f, z, o.

    Examples
    --------
    >>> import numpy as np
    >>> import rnnfast as rf
    >>> y, (h, c, n, m) = rf.cells.SLSTM(3, 8, heads=2, seed=0)(np.ones((5, 2, 3)))
    >>> y.shape, m.shape
    ((5, 2, 8), (1, 2, 8))
    """

    heads: int = 4
    forget_bias: float = 1.0

    def params(self, input_size: Any, hidden_size: int, rng: np.random.Generator) -> dict[str, Any]:
        width, rest = divmod(hidden_size, checks.integer("heads", self.heads, 1))
        if rest:
            raise ValueError(f"heads is {self.heads}, which must divide hidden_size, {hidden_size}")
        forget_bias = checks.number("forget_bias", self.forget_bias, -50, 50)
        return {
            "weight_ih": rng.uniform(-1, 1, (4 * hidden_size, input_size)) / input_size**0.5,
            "weight_hh": rng.uniform(-1, 1, (self.heads, 4 * width, width)) / width**0.5,
            "bias": np.repeat([0, forget_bias, 0, 0], hidden_size),
        }

    def state_size(self, hidden_size: int) -> tuple[int, ...]:
        return (hidden_size,) * 4

    def step(self, p: Any, x: Any, state: Any) -> tuple[Any, Any]:
        h, c, n, m = state
        by_head = np.einsum("nhd,hgd->nhg", h.reshape(len(h), self.heads, -1), p["weight_hh"])
        by_gate = by_head.reshape(len(h), self.heads, 4, -1).swapaxes(1, 2).reshape(len(h), -1)
        i, f, z, o = np.split(x @ p["weight_ih"].T + p["bias"] + by_gate, 4, -1)
        # An empty cell has nothing to keep. Without this, exp(i - m) could underflow, giving 0 / 0.
        log_forget = np.where(n == 0, -np.inf, m - ops.softplus(-f))
        m = np.maximum(log_forget, i)
        forget, admit = np.exp(log_forget - m), np.exp(i - m)
        c = forget * c + admit * np.tanh(z)
        n = forget * n + admit
        h = ops.sigmoid(o) * c / n
        return h, (h, c, n, m)
