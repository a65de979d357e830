"""The exchanges between MPI ranks. For a process that is alone, each gives back what it gets."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from rnnfast._checks import Array

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Ranks:
    """Every rank must make the same exchanges in the same order. `_mpi.joined` makes one."""

    comm: Any = None
    rank: int = 0
    size: int = 1

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    def gather(self, value: _Value) -> list[_Value]:
        """Every rank's value, in the ranks' order."""
        return [value] if self.size == 1 else list(self.comm.allgather(value))

    def concatenate(self, values: Array) -> Array:
        """Every rank's array, end to end."""
        return np.concatenate(self.gather(values))

    def first(self, value: Any) -> Any:
        """The first rank's value."""
        return value if self.size == 1 else self.comm.bcast(value)

    def exchange(self, parcels: list[_Value]) -> list[_Value]:
        """Sends each rank its parcel, and returns what each has sent here."""
        return parcels if self.size == 1 else list(self.comm.alltoall(parcels))

    def sum(self, value: Any) -> Any:
        """Of anything that has `+`. An array may be overwritten with the result."""
        if self.size == 1:
            return value
        if not isinstance(value, np.ndarray):
            return self.comm.allreduce(value)
        from mpi4py import MPI

        total = np.require(value, requirements=("C", "W"))
        self.comm.Allreduce(MPI.IN_PLACE, total)
        return total

    def even_share(self, count: int) -> slice:
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def place(self, count: int) -> tuple[int, int]:
        """With the ranks' items end to end: the position of the first one here, and the total."""
        counts = self.gather(count)
        return sum(counts[: self.rank]), sum(counts)

    def fetch(self, values: Array, start: int, stop: int) -> Array:
        """A slice of the ranks' arrays end to end. Each rank may ask for another."""
        if self.size == 1:
            return values[start:stop]
        own, _ = self.place(len(values))
        wanted = np.clip(np.array(self.gather((start, stop))) - own, 0, None)
        return np.concatenate(self.exchange([values[first:end] for first, end in wanted]))

    def merged(self, keys: Array, weights: Array) -> Array:
        """For each key, its total weight on all the ranks; or 0, if an earlier rank has it too.

        A rank's own keys are distinct. Each is sent to one rank, so none has to hold them all.
        """
        if self.size == 1:
            return weights
        routes = [np.flatnonzero(keys % self.size == rank) for rank in range(self.size)]
        parcels = self.exchange([(keys[route], weights[route]) for route in routes])
        met, met_weights = map(np.concatenate, zip(*parcels, strict=True))
        _, firsts, twins = np.unique(met, return_index=True, return_inverse=True)
        totals, own = np.zeros(len(met)), np.empty(len(keys))
        totals[firsts] = np.bincount(twins, met_weights)
        replies = np.split(totals, np.cumsum([len(sent) for sent, _ in parcels])[:-1])
        own[np.concatenate(routes)] = np.concatenate(self.exchange(replies))
        return own

    def require_same(self, values: Mapping[str, object]) -> None:
        """Compares them as they print, which anything can, and names the first that differs."""
        if self.size == 1:
            return
        first, *others = self.gather({name: repr(value) for name, value in values.items()})
        for rank, other in enumerate(others, 1):
            for name in first | other:
                if first.get(name) != other.get(name):
                    raise ValueError(
                        f"{name} must be the same on every rank, but rank 0 has "
                        f"{first.get(name, 'none')} and rank {rank} has {other.get(name, 'none')}"
                    )

    def require_batch_size(self, rows: int) -> None:
        if rows < self.size:
            raise ValueError(
                f"batch_size must be at least {self.size}, as the ranks share a batch, got {rows}"
            )

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        """Around work without exchanges. If it fails on any rank, it raises on all of them."""
        try:
            yield
        except Exception as error:
            self.gather(error)
            raise
        errors: list[Exception | None] = self.gather(None)
        for rank, other in enumerate(errors):
            if other is not None:
                other.add_note(f"(raised on rank {rank})")
                raise other


ALONE = Ranks()
