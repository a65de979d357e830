"""Draws a module's first weights from torch's default generator."""

import torch

from rnnfast._base.types import Array


class TorchGenerator:
    """The methods of a NumPy generator that a layer needs, backed by torch's default generator.

    They make the calls that torch.nn makes, so one `torch.manual_seed` gives both the same weights.
    """

    def __init__(self, dtype: torch.dtype) -> None:
        self._dtype = dtype

    def uniform(self, low: float, high: float, shape: tuple[int, ...]) -> Array:
        drawn: Array = (
            torch.empty(shape, dtype=self._dtype, device="cpu").uniform_(low, high).numpy()
        )
        return drawn

    def standard_normal(self, shape: tuple[int, ...]) -> Array:
        drawn: Array = torch.randn(shape, dtype=torch.float64, device="cpu").numpy()
        return drawn
