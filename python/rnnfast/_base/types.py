"""The types that public signatures share."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
PathLike: TypeAlias = str | os.PathLike[str]
Seed: TypeAlias = "int | np.random.Generator | None"
RandomState: TypeAlias = "int | np.random.RandomState | np.random.Generator | None"

# A recurrent layer's state is h, or (h, c) for the LSTMs. If `hidden_size` lists the layers'
# widths, h and c are each a list with one array for each layer.
State: TypeAlias = Array | tuple[Array, Array] | list[Array] | tuple[list[Array], list[Array]]
StateLike: TypeAlias = "State | ArrayLike | Sequence[ArrayLike | Sequence[ArrayLike]]"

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
