"""A reference to a span of an audio file, as a manifest's row or Kaldi's `segments` gives."""

from typing import NamedTuple

from rnnfast._base.types import PathLike


class Clip(NamedTuple):
    """A span of an audio file, in seconds. An end of None is the end of the file."""

    path: PathLike
    start: float = 0.0
    end: float | None = None
    channel: int | None = None  # from 0; None averages them all
    may_end_early: bool = False  # whether the file may be much shorter than `end`
