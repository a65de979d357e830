"""The linear recurrent unit."""

from typing import Any

import numpy as np

from rnnfast import ops
from rnnfast._base import checks
from rnnfast._base.docstrings import filled
from rnnfast.layers import CELL_SECTIONS, Cell


@filled(**CELL_SECTIONS)
class LRU(Cell):
    """The linear recurrent unit of Orvieto et al. (ICML 2023).

    The state s is complex, and is held as the pair (real part, imaginary part)::

        λ  = exp(-exp(nu_log) + i exp(theta_log))
        s' = λ * s + exp(gamma_log) * (B x)
        y  = activation(Re(C s') + D x)

    $calls

    Parameters
    ----------
    $arguments
    r_min : float, default 0.0
        The least initial size of λ.
    r_max : float, default 0.99
        The greatest, below 1. A unit forgets over about 1 / (1 - |λ|) steps.
    max_phase : float, default 6.28
        The greatest initial angle of λ.
    activation : {"gelu", None}, default "gelu"
        None gives the paper's linear unit alone. A stack of those is linear too.

    Attributes
    ----------
    $attributes

    Notes
    -----
    $names

    The weights are `nu_log`, `theta_log` and `gamma_log` (H,), `b_real` and `b_imag` (H, I),
    `c_real` and `c_imag` (H, H), and `d` (H, I).

    Examples
    --------
    >>> import numpy as np
    >>> import rnnfast as rf
    >>> y, (real, imaginary) = rf.cells.LRU(3, 8, r_min=0.9, seed=0)(np.ones((5, 2, 3)))
    >>> y.shape, real.shape
    ((5, 2, 8), (1, 2, 8))
    """

    r_min: float = 0.0
    r_max: float = 0.99
    max_phase: float = 6.28
    activation: str | None = "gelu"

    def params(self, input_size: Any, hidden_size: int, rng: np.random.Generator) -> dict[str, Any]:
        checks.choice("activation", self.activation, ("gelu", None))
        high = checks.number("r_max", self.r_max, 1e-6, 1 - 1e-6)
        low = checks.number("r_min", self.r_min, 0, high)
        squared = rng.uniform(low**2, high**2, hidden_size)  # uniform over a ring
        phase = rng.uniform(0, checks.positive("max_phase", self.max_phase), hidden_size)
        b = rng.normal(0, (2 * input_size) ** -0.5, (3, hidden_size, input_size))
        c = rng.normal(0, hidden_size**-0.5, (2, hidden_size, hidden_size))
        return {
            "nu_log": np.log(-np.log(squared) / 2),
            "theta_log": np.log(phase),
            "gamma_log": np.log1p(-squared) / 2,
            **{"b_real": b[0], "b_imag": b[1], "c_real": c[0], "c_imag": c[1], "d": b[2]},
        }

    def state_size(self, hidden_size: int) -> tuple[int, ...]:
        return hidden_size, hidden_size

    def step(self, p: Any, x: Any, state: Any) -> tuple[Any, Any]:
        size, angle = np.exp(-np.exp(p["nu_log"])), np.exp(p["theta_log"])
        cos, sin, gamma = size * np.cos(angle), size * np.sin(angle), np.exp(p["gamma_log"])
        real = cos * state[0] - sin * state[1] + gamma * (x @ p["b_real"].T)
        imaginary = sin * state[0] + cos * state[1] + gamma * (x @ p["b_imag"].T)
        y = real @ p["c_real"].T - imaginary @ p["c_imag"].T + x @ p["d"].T
        if self.activation:
            y = y * (1 + ops.erf(y * 0.5**0.5)) * 0.5
        return y, (real, imaginary)
