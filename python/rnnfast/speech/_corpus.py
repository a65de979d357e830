"""Holds the recordings and targets to train on, and extracts their frames.

With MPI every rank holds all the targets, but only its own recordings.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rnnfast._base.checks import items_of
from rnnfast._base.types import Array, PathLike
from rnnfast._distributed import Ranks, ShardedSequences
from rnnfast.speech._audio import AudioError, Source, ready_features, sample_rate_of
from rnnfast.speech._cache import UnreadableError, cached_features
from rnnfast.speech._features import MIN_FEATURE_RATE, Features
from rnnfast.speech._targets import checked_targets

_MAX_AUTOMATIC_RATE = 16000


class CorpusFrames(NamedTuple):
    """The recordings' frames. `lengths` and the hash `digest` cover those of every rank."""

    sequences: ShardedSequences
    lengths: Array
    digest: str


class Corpus:
    """The recordings of `audio` and of `valid`, numbered as rows.

    The first `audio_count` rows are those of `audio`, in the order of the ranks. Those of `valid`
    follow in the same way.
    """

    def __init__(self, task: str, audio: Any, targets: Any, valid: Any, ranks: Ranks) -> None:
        self._ranks = ranks
        with ranks.failing_together():
            parts = [_checked(task, "audio", audio, targets)]
            if valid is not None:
                if not isinstance(valid, tuple | list) or len(valid) != 2:
                    raise TypeError("valid must be the pair (audio, targets)")
                parts.append(_checked(task, "valid's audio", *valid))
        self.audio_count: int = ranks.sum(len(parts[0][0]))
        if self.audio_count == 0:
            raise ValueError("audio is empty: there is nothing to train on")
        self._sources: list[Source] = []
        rows: list[Array] = []
        every_target: list[Any] = []
        for sources, own_targets in parts:
            offset, _ = ranks.offset_and_total(len(sources))
            rows.append(len(every_target) + offset + np.arange(len(sources)))
            every_target += itertools.chain(*ranks.gather(own_targets))
            self._sources += sources
        self._rows = np.concatenate(rows)
        self.targets = checked_targets(task, every_target, len(every_target))

    def choose_features(self, sample_rate: int | None, bins: int) -> Features:
        """Return the feature settings that suit the first readable recording.

        Those that cannot be read are skipped here, so that `extracted` can report them together.
        """
        found = None
        with self._ranks.failing_together():
            for source in self._sources:
                with contextlib.suppress(AudioError):
                    found = _features_of(source, sample_rate, bins)
                    break
        others = filter(None, self._ranks.gather(found))
        return next(others, None) or Features(_MAX_AUTOMATIC_RATE, bins)

    @contextlib.contextmanager
    def extracted(
        self, features: Features, folder: PathLike | None, progress: bool
    ) -> Iterator[CorpusFrames]:
        """Yield the frames, cached on disk, or raise one error for all the ranks' bad rows."""
        ranks, faults = self._ranks, []
        with contextlib.ExitStack() as stack:
            with ranks.failing_together():
                try:
                    cache = cached_features(
                        self._sources, features, folder, progress and ranks.is_first
                    )
                    stack.enter_context(cache)
                except UnreadableError as error:
                    faults = [(int(self._rows[index]), reason) for index, reason in error.faults]
            if faults := ranks.sum(faults):
                raise UnreadableError(sorted(faults))
            lengths = np.zeros(len(self.targets), np.int64)
            lengths[self._rows] = cache.lengths
            digest = "".join(ranks.gather(cache.digest))
            yield CorpusFrames(
                ShardedSequences(cache, self._rows, ranks), ranks.sum(lengths), digest
            )


def _checked(task: str, name: str, audio: Any, targets: Any) -> tuple[list[Any], list[Any]]:
    sources = items_of(name, audio, "a list of recordings")
    return sources, checked_targets(task, targets, len(sources))


def _features_of(source: Any, sample_rate: int | None, bins: int) -> Features:
    rate = sample_rate_of(source)
    if rate is None:
        return Features(None, ready_features(source).shape[1])
    automatic = min(max(rate, MIN_FEATURE_RATE), _MAX_AUTOMATIC_RATE)
    return Features(automatic if sample_rate is None else sample_rate, bins)
