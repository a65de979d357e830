"""The closed-form continuous-time network."""

from typing import Any

import numpy as np

from rnnfast import ops
from rnnfast._base import checks
from rnnfast._base.docstrings import filled
from rnnfast.layers import CELL_SECTIONS, Cell


@filled(**CELL_SECTIONS)
class CfC(Cell):
    """The closed-form continuous-time ("liquid") network of Hasani et al. (2022).

    It suits samples at uneven times. With `input_size=(I, 1)`, x is the pair of the samples and the
    time t since the sample before. With a plain `input_size`, t is 1::

        a = 1.7159 tanh(2/3 (weight_backbone [x, h] + bias_backbone))
        g, k, f, b = weight_heads a + bias_heads
        h' = σ(b - f t) * tanh(g) + (1 - σ(b - f t)) * tanh(k)

    $calls

    Parameters
    ----------
    $arguments
    backbone_size : int, default 128
        The width B of the hidden layer a.

    Attributes
    ----------
    $attributes

    Notes
    -----
    $names

    The weights are `weight_backbone` (B, I + H), `bias_backbone` (B,), `weight_heads` (4H, B) and
    `bias_heads` (4H,).

    Examples
    --------
    >>> import numpy as np
    >>> import rnnfast as rf
    >>> samples, elapsed = np.ones((5, 2, 3)), np.full((5, 2, 1), 0.25)
    >>> y, h = rf.cells.CfC((3, 1), 8, seed=0)((samples, elapsed))
    >>> y.shape, h.shape
    ((5, 2, 8), (1, 2, 8))
    """

    backbone_size: int = 128

    def params(self, input_size: Any, hidden_size: int, rng: np.random.Generator) -> dict[str, Any]:
        if isinstance(input_size, tuple):
            if input_size[1:] != (1,):
                raise ValueError(f"input_size must be I or (I, 1), got {input_size}")
            input_size = input_size[0]
        width = checks.integer("backbone_size", self.backbone_size, 1, checks.MAX_WIDTH)

        def glorot(rows: int, columns: int, blocks: int = 1) -> Any:
            return rng.uniform(-1, 1, (blocks * rows, columns)) * (6 / (rows + columns)) ** 0.5

        return {
            "weight_backbone": glorot(width, input_size + hidden_size),
            "bias_backbone": np.zeros(width),
            "weight_heads": glorot(hidden_size, width, blocks=4),
            "bias_heads": np.zeros(4 * hidden_size),
        }

    def step(self, p: Any, x: Any, state: Any) -> tuple[Any, Any]:
        x, elapsed = x if isinstance(x, tuple) else (x, 1.0)
        a = np.concatenate([x, state], -1) @ p["weight_backbone"].T + p["bias_backbone"]
        a = 1.7159 * np.tanh(2 / 3 * a)
        g, k, f, b = np.split(a @ p["weight_heads"].T + p["bias_heads"], 4, -1)
        h = np.tanh(k) + ops.sigmoid(b - f * elapsed) * (np.tanh(g) - np.tanh(k))
        return h, h
