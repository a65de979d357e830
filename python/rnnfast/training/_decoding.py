"""From the logits of a model trained with CTC to a sequence of ids."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from rnnfast import _core
from rnnfast._base import checks
from rnnfast._base.types import Array
from rnnfast.training._ctc import end_to_end

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class _GreedySearch:
    """Each frame's likeliest class, without repeats and blanks."""

    def __init__(self, blank: int) -> None:
        self._blank = blank
        self.reset()

    def reset(self) -> None:
        self._last = self._blank
        self._ids: list[int] = []

    def advance(self, logits: Array) -> None:
        path = logits.argmax(axis=1)
        begins = np.diff(path, prepend=self._last) != 0
        self._ids += path[begins & (path != self._blank)].tolist()
        self._last = int(path[-1])

    def result(self) -> Array:
        return np.array(self._ids, np.int64)


def _frames(logits: ArrayLike) -> Array:
    scores = checks.floats("logits", logits)
    if scores.ndim != 2 or scores.shape[1] == 0:
        raise ValueError(f"logits has shape {scores.shape}, but must be (T, classes)")
    return scores


class Decoder:
    """`ctc_decode` a chunk at a time. How the frames are cut does not change the result."""

    def __init__(
        self,
        classes: int,
        *,
        blank: int = 0,
        beam_size: int = 1,
        words: Iterable[ArrayLike] | None = None,
        separator: int | None = None,
    ) -> None:
        self._classes = classes = checks.integer("classes", classes, 1)
        blank = checks.integer("blank", blank, 0, classes - 1)
        beam_size = checks.integer("beam_size", beam_size, 1, _core.MAX_BEAM_SIZE)
        if separator is not None:
            separator = checks.integer("separator", separator, 0, classes - 1)
        if separator == blank:
            raise ValueError(f"separator must differ from blank, but both are {blank}")
        self._search: _GreedySearch | _core.BeamSearch
        if words is None and beam_size == 1:
            self._search = _GreedySearch(blank)
        else:
            listed = None if words is None else end_to_end("words", words)
            self._search = _core.make_beam_search(classes, blank, beam_size, listed, separator)

    def advance(self, logits: ArrayLike) -> None:
        """Takes the next (T, classes) frames. A chunk that is refused changes nothing."""
        scores = _frames(logits)
        checks.require_shape("logits", scores, (len(scores), self._classes))
        usable = np.isfinite(scores.max(axis=1))
        if not usable.all():
            raise ValueError(f"logits[{usable.argmin()}] holds NaN, +inf or nothing but -inf")
        if len(scores) > 0:
            self._search.advance(scores)

    def result(self) -> Array:
        """The best ids so far. The search can go on."""
        return self._search.result()

    def reset(self) -> None:
        """Forgets the frames, and keeps the words."""
        self._search.reset()


def ctc_decode(
    logits: ArrayLike,
    *,
    blank: int = 0,
    beam_size: int = 1,
    words: Iterable[ArrayLike] | None = None,
    separator: int | None = None,
) -> Array:
    """The ids that (T, classes) unnormalised logits spell.

    Greedy for a `beam_size` of 1 without `words`; otherwise a prefix beam search, of at most 65,536
    hypotheses. With `words`, a list of id sequences, the result is listed words with one
    `separator` between each two, or at most one word if `separator` is None.
    """
    scores = _frames(logits)
    decoder = Decoder(
        scores.shape[1], blank=blank, beam_size=beam_size, words=words, separator=separator
    )
    decoder.advance(scores)
    return decoder.result()
