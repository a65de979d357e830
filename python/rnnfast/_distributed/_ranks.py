"""The collective operations between MPI ranks."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import numpy as np

from rnnfast._base.types import Array

_Value = TypeVar("_Value")


class Ranks:
    """The processes of one communicator. All must call the same collectives in the same order.

    In a lone process each collective returns what it is given, so callers need no second path.
    """

    def __init__(self, comm: Any = None) -> None:
        self.comm = comm
        self.rank: int = 0 if comm is None else comm.Get_rank()
        self.size: int = 1 if comm is None else comm.Get_size()

    @property
    def is_first(self) -> bool:
        """Whether this is rank 0, which alone prints and writes files."""
        return self.rank == 0

    def gather(self, value: _Value) -> list[_Value]:
        """Every rank's value, in the order of the ranks."""
        return [value] if self.size == 1 else list(self.comm.allgather(value))

    def concatenate(self, values: Array) -> Array:
        """Every rank's array, end to end."""
        return np.concatenate(self.gather(values))

    def unique(self, values: Array) -> Array:
        """The sorted distinct values of every rank's array."""
        return np.unique(self.concatenate(np.unique(values)))

    def broadcast(self, value: _Value) -> _Value:
        """The first rank's value."""
        return value if self.size == 1 else self.comm.bcast(value)

    def all_to_all(self, messages: list[_Value]) -> list[_Value]:
        """Send `messages[r]` to rank r, and return what each rank has sent to this one."""
        return messages if self.size == 1 else list(self.comm.alltoall(messages))

    def sum(self, value: Any) -> Any:
        """The sum over the ranks of anything that has `+`. An array may be overwritten with it."""
        if self.size == 1:
            return value
        if not isinstance(value, np.ndarray):
            return self.comm.allreduce(value)
        from mpi4py import MPI

        total = np.require(value, requirements=("C", "W"))
        self.comm.Allreduce(MPI.IN_PLACE, total)
        return total

    def max(self, value: Any) -> Any:
        """The largest of the ranks' numbers."""
        return max(self.gather(value))

    def any(self, flag: object) -> bool:
        """Whether the flag is true on any rank."""
        return any(self.gather(flag))

    def all(self, flag: object) -> bool:
        """Whether the flag is true on every rank."""
        return all(self.gather(flag))

    def any_later(self, flag: object) -> bool:
        """Whether the flag is true on any rank after this one."""
        return any(self.gather(flag)[self.rank + 1 :])

    def even_share(self, count: int) -> slice:
        """This rank's part of `count` items that are divided evenly. Nothing is exchanged."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def offset_and_total(self, count: int) -> tuple[int, int]:
        """With the ranks' items end to end, where this rank's `count` begin, and their total."""
        counts = self.gather(count)
        return sum(counts[: self.rank]), sum(counts)

    def merge_weights(self, keys: Array, weights: Array) -> Array:
        """Give each key's total weight to the first rank that has the key, and 0 to the others.

        A rank's own keys must be distinct. Each key is summed on the rank `key % size`, so no rank
        has to hold them all.
        """
        if self.size == 1:
            return weights
        routes = [np.flatnonzero(keys % self.size == rank) for rank in range(self.size)]
        messages = self.all_to_all([(keys[route], weights[route]) for route in routes])
        received, received_weights = map(np.concatenate, zip(*messages, strict=True))
        _, firsts, groups = np.unique(received, return_index=True, return_inverse=True)
        totals, own = np.zeros(len(received)), np.empty(len(keys))
        totals[firsts] = np.bincount(groups, received_weights)
        replies = np.split(totals, np.cumsum([len(sent) for sent, _ in messages])[:-1])
        own[np.concatenate(routes)] = np.concatenate(self.all_to_all(replies))
        return own

    def require_same(self, values: Mapping[str, object]) -> None:
        """Raise on every rank if any value differs between ranks. They are compared by `repr`."""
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

    def require_same_options(self, options: Mapping[str, object], valid: object) -> None:
        """Raise if any of a task's options except `device` differs between ranks."""
        self.require_same({**options, "device": None, "whether valid is given": valid is not None})

    def require_rows(self, count: int, fault: str) -> None:
        """Raise `fault` on every rank if any has no rows. With several ranks, it names that one."""
        if 0 in (counts := self.gather(count)):
            raise ValueError(f"{fault} on rank {counts.index(0)}" if self.size > 1 else fault)

    def require_batch_size(self, rows: int) -> None:
        """Raise unless a batch has a row for each rank."""
        if rows < self.size:
            raise ValueError(
                f"batch_size must be at least {self.size}, as the ranks share a batch, got {rows}"
            )

    @contextlib.contextmanager
    def failing_together(self) -> Iterator[None]:
        """Raise on every rank if the block raises on any. The block must call no collective.

        Otherwise the other ranks would wait in their next collective for the one that failed.
        """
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

    def on_first(self, function: Callable[[], _Value]) -> _Value:
        """Call `function` on the first rank alone. Every rank gets its result, or its error."""
        with self.failing_together():
            result: Any = function() if self.is_first else None
        shared: _Value = self.broadcast(result)
        return shared


ALONE = Ranks()
