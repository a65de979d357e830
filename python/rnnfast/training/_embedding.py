"""Embeddings, which look token ids up in a table of their own or in an output layer's weight."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING

import numpy as np

from rnnfast import _core
from rnnfast._base import checks, int8
from rnnfast._base.gradients import Gradients
from rnnfast._base.module import Layer, Shapes
from rnnfast._base.types import Array, DTypeField, Seed
from rnnfast.training._linear import Linear

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Lookup(ABC):
    """The base of `Embedding` and of a tied embedding, which differ in who owns the table."""

    @abstractmethod
    def _table(self) -> Array: ...

    def _has_gradients(self) -> bool:
        return True

    def __call__(self, ids: ArrayLike) -> Array:
        """Look up the vectors of token ids, for inference.

        Parameters
        ----------
        ids : integer array of shape (...)
            Row numbers in the table, from 0 to ``num_embeddings - 1``.

        Returns
        -------
        ndarray of shape (..., embedding_dim)
            Each id's row.

        Examples
        --------
        >>> import rnnfast as rf
        >>> rf.training.Embedding(10, 4, seed=0)([[1, 2, 3]]).shape
        (1, 3, 4)
        """
        table = self._table()
        return table.take(_checked_ids(ids, len(table)), axis=0)

    def vjp(self, ids: ArrayLike) -> tuple[Array, Callable[[ArrayLike], Gradients[None]]]:
        """Look up the vectors of token ids, and return a function for the table's gradient.

        Parameters
        ----------
        ids : integer array of shape (...)
            Row numbers in the table, from 0 to ``num_embeddings - 1``.

        Returns
        -------
        y : ndarray of shape (..., embedding_dim)
            Each id's row.
        backward : callable
            ``backward(dy)`` takes the loss's gradient with respect to y. In its result,
            ``.params["weight"]`` is the table's gradient, and `.x` is None.

        Examples
        --------
        >>> import numpy as np
        >>> from rnnfast.training import Embedding
        >>> y, backward = Embedding(3, 2, seed=0).vjp([0, 2, 2])
        >>> backward(np.ones_like(y)).params["weight"].tolist()
        [[1.0, 1.0], [0.0, 0.0], [2.0, 2.0]]
        """
        if not self._has_gradients():
            raise ValueError(int8.NO_GRADIENTS)
        table = self._table()
        kept = _checked_ids(ids, len(table)).copy()
        shape = (*kept.shape, table.shape[1])

        def backward(dy: ArrayLike) -> Gradients[None]:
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
    """A table with one vector for each token id, as `torch.nn.Embedding`.

    The state dict holds the table as `weight`, of shape (num_embeddings, embedding_dim).

    Parameters
    ----------
    num_embeddings : int
        The number of ids.
    embedding_dim : int
        The width of a vector.
    scale : float, default 1.0
        The standard deviation of the initial weights, which are normal with a mean of 0.
    dtype : {"float32", "float64"}, default "float32"
        The type of the table.
    precision : {None, "float32", "bfloat16", "int8"}, default None
        "int8" quantises a float32 table, for inference only. "bfloat16" leaves it as it is.
    seed : int, numpy.random.Generator or None, default None
        The source of the initial weights. None takes fresh entropy.

    Examples
    --------
    >>> from rnnfast.training import Embedding
    >>> Embedding(10, 4, seed=0)([[1, 2, 3], [7, 0, 0]]).shape
    (2, 3, 4)
    """

    num_embeddings: int
    embedding_dim: int
    _: KW_ONLY
    scale: float = 1.0
    dtype: DTypeField = "float32"
    precision: str | None = None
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
        """Return an embedding that uses a linear layer's weight as its table.

        Parameters
        ----------
        linear : Linear
            The layer that owns the table, usually the model's output layer.

        Returns
        -------
        embedding
            An object that is called, and has `vjp`, as an `Embedding`. It has no weights of its
            own, so give its gradient to the optimiser under the linear layer's name:
            ``{"output": [output.params, embedding.params]}``.

        Examples
        --------
        >>> from rnnfast.training import Embedding, Linear
        >>> output = Linear(4, 10, seed=0)
        >>> embedding = Embedding.tied_to(output)
        >>> bool((embedding(7) == output.state_dict()["weight"][7]).all())
        True
        """
        if not isinstance(linear, Linear):
            raise TypeError(f"an embedding can be tied to a Linear, got {type(linear).__name__}")
        return _Tied(linear)

    def _has_gradients(self) -> bool:
        return self.precision != "int8"

    def _table(self) -> Array:
        return self._parameters()["weight"]

    def _shapes(self) -> Shapes:
        return {"weight": (self.num_embeddings, self.embedding_dim)}

    def _initial(self, rng: np.random.Generator) -> dict[str, Array]:
        return {"weight": rng.normal(0, self.scale, self._shapes()["weight"])}


@dataclass(frozen=True)
class _Tied(Lookup):
    """An embedding whose table is the current weight of a linear layer."""

    _linear: Linear

    def _table(self) -> Array:
        return self._linear._parameters()["weight"]
