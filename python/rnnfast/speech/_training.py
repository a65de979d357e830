"""Trains an acoustic model on recordings and their transcripts, labels or alignments."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import json
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rnnfast import _checks
from rnnfast._checks import Array, Seed
from rnnfast._module import listed
from rnnfast._storage import PathLike
from rnnfast.layers._task_options import require_layer_options, split_options
from rnnfast.sequence._batches import hold_out
from rnnfast.sequence._data import items_of
from rnnfast.sequence._training import Examples, Recipe, train_network
from rnnfast.speech import _targets
from rnnfast.speech._audio import AudioError, ready_features, sample_rate_of
from rnnfast.speech._cache import cached_features
from rnnfast.speech._features import Features
from rnnfast.speech._masks import Masks
from rnnfast.speech._model import AcousticModel
from rnnfast.speech._settings import CHECKPOINT_SECONDS, DEFAULTS, FOR_READY_FEATURES, WITHOUT_SKIP
from rnnfast.speech._transcriber import collector_for
from rnnfast.speech._voices import Voices
from rnnfast.training import Epoch, History

_HIGHEST_AUTOMATIC_RATE = 16000


@dataclass(frozen=True)
class Result:
    """The model, the run's history, and the model's scores on what was held out."""

    model: AcousticModel
    history: History
    score: dict[str, float] | None


def train(
    audio: Iterable[Any],
    *,
    texts: Iterable[str] | None = None,
    labels: Iterable[Any] | None = None,
    alignments: Iterable[Any] | None = None,
    valid: tuple[Iterable[Any], Iterable[Any]] | None = None,
    cache: PathLike | None = None,
    callbacks: Sequence[Callable[[Epoch], object]] = (),
    checkpoint: PathLike | None = None,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    resume: bool = False,
    seed: Seed = None,
    progress: bool = True,
    **options: Any,
) -> Result:
    """Build a model for one of `texts`, `labels` and `alignments`, and train it.

    The options are described in docs/speech.md.
    """
    given = {"text": texts, "label": labels, "frames": alignments}
    tasks = [task for task, targets in given.items() if targets is not None]
    if len(tasks) != 1:
        raise TypeError("train takes exactly one of texts, labels and alignments")
    (task,) = tasks
    sources, targets, count = _corpus(task, audio, given[task], valid)
    settings = DEFAULTS[task] | options
    features = _features_for(sources, settings.pop("sample_rate"), settings.pop("bins"))
    if features.sample_rate is None:
        if options.get("sample_rate") or options.get("bins", features.bins) != features.bins:
            raise ValueError(
                f"sample_rate and bins are for audio, not for ready features {features.bins} wide"
            )
        settings |= {name: options.get(name, value) for name, value in FOR_READY_FEATURES.items()}
    if settings["cell"] in WITHOUT_SKIP:
        settings["skip"] = options.get("skip")
    recipe, options = split_options(Recipe, settings)
    masks, options = split_options(Masks, options)
    voices, options = split_options(Voices, options)
    if task == "frames" and voices.stretch:
        raise ValueError("stretch does not apply to alignments, which fix each frame's label")
    share = _checks.number("holdout", options.pop("holdout"), 0, 0.5)
    rng = np.random.default_rng(_checks.draw_seed(seed))

    symbols = _targets.symbols_of(task, targets)
    ids = _targets.encoded(task, targets, symbols)
    if valid is None:
        classes = np.array(ids) if task == "label" else np.zeros(count, int)
        # Not the run's generator: a run that resumes without a seed must hold out the same rows.
        training, held_out = hold_out(classes, share, np.random.default_rng(0))
    else:
        if unseen_symbols := {*symbols} - {*_targets.symbols_of(task, targets[:count])}:
            shown = listed(map(repr, unseen_symbols))
            warnings.warn(f"valid has symbols that training lacks: {shown}", stacklevel=2)
        training, held_out = np.split(np.arange(len(sources)), [count])
    words = {word for row in training for word in targets[row].split()} if task == "text" else ()
    stack, cell = options.pop("stack"), options.pop("cell")
    require_layer_options(cell, options, "an acoustic model", also=("bidirectional", "device"))
    model = AcousticModel(task, symbols, sorted(words), features, stack, cell, options, rng)

    with cached_features(sources, features, cache, progress) as frames:
        is_usable = np.ones(len(sources), bool)
        if task == "text":
            is_usable = _targets.possible_rows(ids, -(-frames.lengths // stack))
        elif task == "frames":
            ids = _targets.fitted_to_frames(ids, frames.lengths)
        rows = training[is_usable[training]], held_out[is_usable[held_out]]
        if len(rows[0]) == 0:
            raise ValueError("every transcript is too long for its audio: lower stack")
        model.input.fit(frames[row] for row in rows[0].tolist())
        history = train_network(
            model,
            Examples(frames, frames.lengths, ids, _targets.objective_of(task, stack), *rows),
            recipe,
            voices,
            masks,
            callbacks=callbacks,
            checkpoint=checkpoint,
            checkpoint_seconds=checkpoint_seconds,
            resume=resume,
            settings={
                **dataclasses.asdict(recipe),
                **dataclasses.asdict(masks),
                **dataclasses.asdict(voices),
                "seed": int(seed) if isinstance(seed, int | np.integer) else None,
                "the audio's hash": frames.digest,
                "the targets' hash": _hash([*ids, held_out]),
            },
            seed=rng,
            progress=progress,
        )
        score = None
        if len(held_out):
            unseen = (frames[row] for row in held_out.tolist())
            wanted = [targets[row] for row in held_out]
            score = model._score(unseen, wanted, collector_for(model, None, None))
    return Result(model, history, score)


def _corpus(task: str, audio: Any, targets: Any, valid: Any) -> tuple[list[Any], list[Any], int]:
    """The sources and targets, with `valid`'s last, and how many come before those."""
    sources = items_of("audio", audio, "a list of recordings")
    if not sources:
        raise ValueError("audio is empty: there is nothing to train on")
    count, checked = len(sources), _targets.checked_targets(task, targets, len(sources))
    if valid is None:
        return sources, checked, count
    if not isinstance(valid, tuple | list) or len(valid) != 2:
        raise TypeError("valid must be the pair (audio, targets)")
    sources += items_of("valid's audio", valid[0], "a list of recordings")
    checked += _targets.checked_targets(task, valid[1], len(sources) - count)
    return sources, _targets.checked_targets(task, checked, len(sources)), count


def _features_for(sources: Sequence[Any], sample_rate: int | None, bins: int) -> Features:
    """By the first source that can be read. The cache reports those that cannot."""
    for source in sources:
        with contextlib.suppress(AudioError):
            rate = sample_rate_of(source)
            if rate is None:
                return Features(None, ready_features(source).shape[1])
            automatic = min(rate, _HIGHEST_AUTOMATIC_RATE)
            return Features(automatic if sample_rate is None else sample_rate, bins)
    return Features(_HIGHEST_AUTOMATIC_RATE, bins)


def _hash(targets: Iterable[Array | int]) -> str:
    digest = hashlib.sha256()
    for target in targets:
        digest.update(json.dumps(np.asarray(target).tolist()).encode())
    return digest.hexdigest()[:16]
