"""A reference to a span of an audio file, as a line of Kaldi's `segments` gives."""

from typing import NamedTuple

from rnnfast._base.types import PathLike


class Clip(NamedTuple):
    """A span of an audio file, in seconds. An end of None is the end of the file."""

    path: PathLike
    start: float = 0.0
    end: float | None = None
