"""Decodes the logits of a model that was trained with CTC into a sequence of ids."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from rnnfast import _core
from rnnfast._base import checks
from rnnfast._base.types import Array
from rnnfast.training._ctc import concatenate_ids

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class _GreedySearch:
    """Takes each frame's likeliest class, merges repeats and removes blanks."""

    def __init__(self, blank: int) -> None:
        self._blank = blank
        self.reset()

    def reset(self) -> None:
        self._last = self._blank
        self._ids: list[int] = []

    def advance(self, logits: Array) -> None:
        path = logits.argmax(axis=1)
        is_new_class = np.diff(path, prepend=self._last) != 0
        self._ids += path[is_new_class & (path != self._blank)].tolist()
        self._last = int(path[-1])

    def result(self) -> Array:
        return np.array(self._ids, np.int64)


def _checked_logits(logits: ArrayLike) -> Array:
    scores = checks.floats("logits", logits)
    if scores.ndim != 2 or scores.shape[1] == 0:
        raise ValueError(f"logits has shape {scores.shape}, but must be (T, classes)")
    return scores


class Decoder:
    """Runs `ctc_decode` a chunk at a time. The result does not depend on the chunks' sizes."""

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
        self._search: _GreedySearch | _core.BeamSearch
        if words is None and beam_size == 1:
            self._search = _GreedySearch(blank)
        else:
            listed = None if words is None else concatenate_ids("words", words)
            self._search = _core.make_beam_search(classes, blank, beam_size, listed, separator)

    def advance(self, logits: ArrayLike) -> None:
        """Take the next (T, classes) frames. A chunk that is refused changes nothing."""
        scores = _checked_logits(logits)
        checks.require_shape("logits", scores, (len(scores), self._classes))
        usable = np.isfinite(scores.max(axis=1))
        if not usable.all():
            raise ValueError(f"logits[{usable.argmin()}] holds NaN, +inf or nothing but -inf")
        if len(scores) > 0:
            self._search.advance(scores)

    def result(self) -> Array:
        """Return the best ids so far, without ending the search."""
        return self._search.result()

    def reset(self) -> None:
        """Start a new sequence, keeping the prepared word list."""
        self._search.reset()


def ctc_decode(
    logits: ArrayLike,
    *,
    blank: int = 0,
    beam_size: int = 1,
    words: Iterable[ArrayLike] | None = None,
    separator: int | None = None,
) -> Array:
    """Decode one sequence's CTC logits into class ids.

    With a `beam_size` of 1 and no `words`, the search is greedy: it takes each frame's likeliest
    class, merges repeats and removes blanks. Otherwise it is a prefix beam search, which sums the
    probabilities of the paths that spell each hypothesis.

    Parameters
    ----------
    logits : array of shape (T, classes)
        Unnormalised scores.
    blank : int, default 0
        The blank's class.
    beam_size : int, default 1
        The number of hypotheses to keep, at most 65,536. Use several with `words`, because a
        single hypothesis cannot go back on a word's first letters.
    words : list of sequences of int, optional
        The spellings of the only words that the result may hold.
    separator : int, optional
        The id that stands between two words. The blank spells nothing, so with its id the words
        follow one another directly, as in Chinese. With None, the result is at most one of
        `words`. It has no effect without `words`.

    Returns
    -------
    ndarray of int64
        The ids, without blanks.

    Raises
    ------
    ValueError
        If a frame holds NaN, +inf or nothing but -inf.

    Notes
    -----
    With `words`, the result is the likeliest hypothesis that ends at the end of a word, or is empty
    if silence is likelier. If every hypothesis ends inside a word, the best one loses that word.
    Paths with leading, trailing or doubled separators count towards the same words, and the result
    has exactly one separator between each two words. Joined words that spell the same ids are one
    hypothesis, however many ways they split. A logit counts as at most 1e9 below its frame's
    largest, so the search survives a frame that rules out every word.

    The beam search runs on one thread. Every 32 frames, it drops the hypotheses that diverged from
    the best one more than 64 labels ago, since old near ties would fill the beam on a long
    recording. So its memory grows with the length of the result, not with T × `beam_size`.

    Examples
    --------
    >>> import numpy as np
    >>> from rnnfast.training import ctc_decode
    >>> logits = 5 * np.eye(3)[[1, 1, 0, 1, 2]]
    >>> ctc_decode(logits).tolist()
    [1, 1, 2]
    >>> ctc_decode(logits, beam_size=8, words=[[1, 2], [2, 1]]).tolist()
    [1, 2]
    """
    scores = _checked_logits(logits)
    decoder = Decoder(
        scores.shape[1], blank=blank, beam_size=beam_size, words=words, separator=separator
    )
    decoder.advance(scores)
    return decoder.result()
