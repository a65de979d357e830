"""Looking up token ids in a table, which may be an output layer's weight."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rnnfast import _core
from rnnfast._base import checks, int8
from rnnfast._base.gradients import Gradients
from rnnfast._base.module import Layer, Shapes
from rnnfast._base.types import Array, Seed
from rnnfast.training._linear import Linear

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Lookup(ABC):
    @abstractmethod
    def _table(self) -> Array: ...

    def __call__(self, ids: ArrayLike) -> Array:
        """The rows for `ids` of any shape."""
        table = self._table()
        return table.take(_checked_ids(ids, len(table)), axis=0)

    def vjp(self, ids: ArrayLike) -> tuple[Array, Callable[[ArrayLike], Gradients]]:
        """Return (y, backward); `backward(dy).params` holds the table's gradient."""
        table = self._table()
        kept = _checked_ids(ids, len(table)).copy()
        shape = (*kept.shape, table.shape[1])

        def backward(dy: ArrayLike) -> Gradients:
            rows = checks.require_shape("dy", checks.reals("dy", dy, table.dtype), shape)
            gradient = np.zeros(table.shape, table.dtype)
            _core.add_rows(gradient, kept.ravel(), rows.reshape(-1, shape[-1]))
            return Gradients(None, None, {"weight": gradient})

        return table.take(kept, axis=0), backward


def _checked_ids(ids: ArrayLike, count: int) -> Array:
    checked = checks.integers("ids", ids)
    for extreme in (checked.min(initial=0), checked.max(initial=0)):
        if not 0 <= extreme < count:
            raise ValueError(f"ids holds {extreme}, but must be from 0 to {count - 1}")
    return checked


@dataclass(frozen=True, eq=False, repr=False)
class Embedding(Lookup, Layer):
    """A table of vectors, as torch.nn.Embedding. `weight` starts as N(0, scale²)."""

    num_embeddings: int
    embedding_dim: int
    _: KW_ONLY
    scale: float = 1.0
    dtype: Any = "float32"
    precision: str | None = None  # only int8 changes the table
    seed: Seed = None

    def __post_init__(self) -> None:
        width = checks.integer("embedding_dim", self.embedding_dim, 1, checks.MAX_WIDTH)
        self._settle(
            num_embeddings=checks.integer("num_embeddings", self.num_embeddings, 1),
            embedding_dim=width,
            scale=checks.number("scale", self.scale, 0),
            dtype=checks.float_dtype(self.dtype),
            precision=checks.precision(self.precision, self.dtype),
        )
        self._settle_seed()

    @staticmethod
    def tied_to(linear: Linear) -> Lookup:
        """An embedding that reads the weight of `linear`, to which its gradient belongs."""
        if not isinstance(linear, Linear):
            raise TypeError(f"an embedding can be tied to a Linear, got {type(linear).__name__}")
        return _Tied(linear)

    def vjp(self, ids: ArrayLike) -> tuple[Array, Callable[[ArrayLike], Gradients]]:
        if self.precision == "int8":
            raise ValueError(int8.NO_GRADIENTS)
        return super().vjp(ids)

    def _table(self) -> Array:
        return self._parameters()["weight"]

    def _shapes(self) -> Shapes:
        return {"weight": (self.num_embeddings, self.embedding_dim)}

    def _initial(self, rng: np.random.Generator) -> dict[str, Array]:
        return {"weight": rng.normal(0, self.scale, self._shapes()["weight"])}


@dataclass(frozen=True)
class _Tied(Lookup):
    _linear: Linear

    def _table(self) -> Array:
        return self._linear._parameters()["weight"]
