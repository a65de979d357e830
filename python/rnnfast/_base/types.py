"""The types that public signatures share."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

import numpy as np

if TYPE_CHECKING:
    import typing_extensions
    from numpy.typing import ArrayLike

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
PathLike: TypeAlias = str | os.PathLike[str]
Seed: TypeAlias = "int | np.random.Generator | None"
RandomState: TypeAlias = "int | np.random.RandomState | np.random.Generator | None"

# A dataclass field has one type for its argument and its attribute. A layer's `dtype` reads back as
# a NumPy dtype, and `Any` admits the other forms that the argument takes, such as "float32".
DTypeField: TypeAlias = np.dtype[Any] | Any

# A recurrent layer's state is h, or (h, c) for the LSTMs. If `hidden_size` lists the layers'
# widths, h and c are each a list with one array for each layer.
State: TypeAlias = Array | tuple[Array, Array] | list[Array] | tuple[list[Array], list[Array]]
StateLike: TypeAlias = "State | ArrayLike | Sequence[ArrayLike | Sequence[ArrayLike]]"

# The state of one class of layer. Its default lets an annotation name `Recurrent` or `Gradients`
# alone. `typing` has defaults only from Python 3.13, so only type checkers see this one.
if TYPE_CHECKING:
    StateT = typing_extensions.TypeVar("StateT", covariant=True, default=Any)
else:
    StateT = TypeVar("StateT", covariant=True)

# Gradients are keyed as the state dict or nested by child, and those in a list are summed.
NamedGradients: TypeAlias = "Mapping[str, ArrayLike | NamedGradients] | Sequence[NamedGradients]"


class SparseMatrix(Protocol):
    """A SciPy sparse matrix or array, in any format."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def tocsr(self) -> Any: ...


class Communicator(Protocol):
    """An mpi4py intracommunicator, such as `MPI.COMM_WORLD`."""

    def Get_rank(self) -> int: ...

    def Get_size(self) -> int: ...


Matrix: TypeAlias = "ArrayLike | SparseMatrix"
