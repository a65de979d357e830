"""The recordings and targets to train on. Ranks share the targets, but keep their own audio."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rnnfast._base.checks import items_of
from rnnfast._base.types import Array, PathLike
from rnnfast._distributed import Ranks, ShardedSequences
from rnnfast.speech._audio import AudioError, ready_features, sample_rate_of
from rnnfast.speech._cache import UnreadableError, cached_features
from rnnfast.speech._features import LOWEST_RATE, Features
from rnnfast.speech._targets import checked_targets

_HIGHEST_AUTOMATIC_RATE = 16000


class Frames(NamedTuple):
    sequences: ShardedSequences
    lengths: Array  # of every rank's recordings
    digest: str


class Corpus:
    """Rows number every rank's recordings: first the `count` of `audio`, then those of `valid`."""

    def __init__(self, task: str, audio: Any, targets: Any, valid: Any, ranks: Ranks) -> None:
        self._ranks = ranks
        with ranks.failing_together():
            parts = [_checked(task, "audio", audio, targets)]
            if valid is not None:
                if not isinstance(valid, tuple | list) or len(valid) != 2:
                    raise TypeError("valid must be the pair (audio, targets)")
                parts.append(_checked(task, "valid's audio", *valid))
        self.count: int = ranks.sum(len(parts[0][0]))
        if self.count == 0:
            raise ValueError("audio is empty: there is nothing to train on")
        self._sources: list[Any] = []
        rows: list[Array] = []
        every_target: list[Any] = []
        for sources, own_targets in parts:
            rows.append(
                len(every_target)
                + ranks.offset_and_total(len(sources))[0]
                + np.arange(len(sources))
            )
            every_target += itertools.chain(*ranks.gather(own_targets))
            self._sources += sources
        self._rows = np.concatenate(rows)
        self.targets = checked_targets(task, every_target, len(every_target))

    def features(self, sample_rate: int | None, bins: int) -> Features:
        """By the first source that can be read. `frames` reports those that cannot."""
        found = None
        with self._ranks.failing_together():
            for source in self._sources:
                with contextlib.suppress(AudioError):
                    found = _features_of(source, sample_rate, bins)
                    break
        others = filter(None, self._ranks.gather(found))
        return next(others, None) or Features(_HIGHEST_AUTOMATIC_RATE, bins)

    @contextlib.contextmanager
    def frames(self, features: Features, folder: PathLike | None, shown: bool) -> Iterator[Frames]:
        ranks, faults = self._ranks, []
        with contextlib.ExitStack() as stack:
            with ranks.failing_together():
                try:
                    cache = cached_features(
                        self._sources, features, folder, shown and ranks.is_first
                    )
                    stack.enter_context(cache)
                except UnreadableError as error:
                    faults = [(int(self._rows[index]), reason) for index, reason in error.faults]
            if faults := ranks.sum(faults):
                raise UnreadableError(sorted(faults))
            lengths = np.zeros(len(self.targets), np.int64)
            lengths[self._rows] = cache.lengths
            digest = "".join(ranks.gather(cache.digest))
            yield Frames(ShardedSequences(cache, self._rows, ranks), ranks.sum(lengths), digest)


def _checked(task: str, name: str, audio: Any, targets: Any) -> tuple[list[Any], list[Any]]:
    sources = items_of(name, audio, "a list of recordings")
    return sources, checked_targets(task, targets, len(sources))


def _features_of(source: Any, sample_rate: int | None, bins: int) -> Features:
    rate = sample_rate_of(source)
    if rate is None:
        return Features(None, ready_features(source).shape[1])
    automatic = min(max(rate, LOWEST_RATE), _HIGHEST_AUTOMATIC_RATE)
    return Features(automatic if sample_rate is None else sample_rate, bins)
