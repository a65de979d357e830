"""Divides a text file's lines between the ranks."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TextIO

from rnnfast._distributed._ranks import Ranks

_BLOCK_CHARACTERS = 2**13

# Opens the file, and returns what its argument reads from it, or all of it for None.
Decode = Callable[[Callable[[TextIO], str] | None], str]


def read_own_lines(path: str | None, decode: Decode, ranks: Ranks) -> str:
    """Return this rank's share of the lines. The ranks' shares, end to end, are the file.

    A pipe or the standard input, whose `path` is None, can be read only once, so the first rank
    takes all of it.
    """
    is_shared = ranks.broadcast(ranks.size > 1 and path is not None and Path(path).is_file())
    with ranks.failing_together():
        size = Path(str(path)).stat().st_size if is_shared else 0
    ranks.require_same({f"the size of {ranks.broadcast(path)}": size})
    with ranks.failing_together():
        if is_shared:
            return decode(functools.partial(_lines_in_share, size, ranks))
        return decode(None) if ranks.is_first else ""


def _lines_in_share(size: int, ranks: Ranks, file: TextIO) -> str:
    # Not every encoding can be read from its middle, so the earlier ranks' lines are read too.
    own, blocks = ranks.even_share(size), []
    while (position := file.buffer.tell()) < own.stop or ranks.rank == ranks.size - 1:
        if not (block := file.read(_BLOCK_CHARACTERS) + file.readline()):
            break
        if position >= own.start:
            blocks.append(block)
    return "".join(blocks)
