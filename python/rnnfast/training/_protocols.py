"""The types of what a caller gives to `fit`: the batches, and the functions that it calls."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Protocol, Self, TypeAlias, TypeVar

import numpy as np

from rnnfast._base.types import NamedGradients
from rnnfast.training._history import Epoch

Batch = TypeVar("Batch")
CarriedState = TypeVar("CarriedState")  # what one step hands to the next, for truncated BPTT
_Batch_co = TypeVar("_Batch_co", covariant=True)

# A step returns its loss, gradients and state, and may add the number of terms in the loss's mean.
TrainStep: TypeAlias = Callable[
    [Batch, CarriedState | None, np.random.Generator],
    tuple[float, NamedGradients, CarriedState | None]
    | tuple[float, NamedGradients, CarriedState | None, float],
]
Validate: TypeAlias = Callable[[], float | tuple[float, float]]
Callback: TypeAlias = Callable[[Epoch], object]


class Batches(Protocol[_Batch_co]):
    """Anything that has a length and is indexed by position, such as a list."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> _Batch_co: ...


class BatchSampler(ABC):
    """Batches that `fit` regroups in each shuffled epoch, besides changing their order."""

    @abstractmethod
    def resampled(self, rng: np.random.Generator) -> Self:
        """Return as many batches of the same rows, grouped anew."""
