"""Trains an acoustic model on recordings and their transcripts, labels or alignments."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rnnfast._base import checks
from rnnfast._base.module import listed
from rnnfast._base.types import Array, PathLike, Seed
from rnnfast._distributed import ShardedSequences, joined
from rnnfast._tasks.batches import hold_out
from rnnfast._tasks.options import require_layer_options, split_options
from rnnfast._tasks.training import Examples, Recipe, train_network
from rnnfast.speech import _targets
from rnnfast.speech._corpus import Corpus
from rnnfast.speech._features import Features
from rnnfast.speech._masks import Masks
from rnnfast.speech._model import AcousticModel
from rnnfast.speech._scores import score
from rnnfast.speech._settings import DEFAULTS, FOR_READY_FEATURES, WITHOUT_SKIP
from rnnfast.speech._transcriber import collector_for
from rnnfast.speech._voices import Voices
from rnnfast.training import CHECKPOINT_SECONDS, Epoch, History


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
    comm: Any = None,
    **options: Any,
) -> Result:
    """Build a model for one of `texts`, `labels` and `alignments`, and train it.

    The options are described in docs/speech.md. With `comm`, each rank gives its own recordings.
    """
    given = {"text": texts, "label": labels, "frames": alignments}
    tasks = [task for task, targets in given.items() if targets is not None]
    if len(tasks) != 1:
        raise TypeError("train takes exactly one of texts, labels and alignments")
    (task,) = tasks
    with joined(comm) as ranks:
        ranks.require_same_options(options | {"the task": task}, valid)
        corpus = Corpus(task, audio, given[task], valid, ranks)
        features, settings = _settings(task, corpus, options)
        recipe, options = split_options(Recipe, settings)
        masks, options = split_options(Masks, options)
        voices, options = split_options(Voices, options)
        if task == "frames" and voices.stretch:
            raise ValueError("stretch does not apply to alignments, which fix each frame's label")
        ranks.require_batch_size(recipe.batch_size)
        share = checks.number("holdout", options.pop("holdout"), 0, 0.5)
        rng = np.random.default_rng(checks.draw_seed(seed))

        targets = corpus.targets
        symbols = _targets.symbols_of(task, targets)
        ids = _targets.encoded(task, targets, symbols)
        if valid is None:
            classes = np.array(ids) if task == "label" else np.zeros(corpus.count, int)
            # Not the run's generator: a run that resumes without a seed must hold out the same.
            training, held_out = hold_out(classes, share, np.random.default_rng(0))
        else:
            if unseen := {*symbols} - {*_targets.symbols_of(task, targets[: corpus.count])}:
                shown = listed(map(repr, unseen))
                warnings.warn(f"valid has symbols that training lacks: {shown}", stacklevel=2)
            training, held_out = np.split(np.arange(len(targets)), [corpus.count])
        spoken = (targets[row] for row in training if task == "text")
        words = sorted({word for text in spoken for word in text.split()})
        stack, cell = options.pop("stack"), options.pop("cell")
        require_layer_options(cell, options, "an acoustic model", also=("bidirectional", "device"))
        model = AcousticModel(task, symbols, words, features, stack, cell, options, rng)

        with corpus.frames(features, cache, progress) as (frames, lengths, digest):
            is_usable = np.ones(len(targets), bool)
            if task == "text":
                is_usable = _targets.possible_rows(ids, -(-lengths // stack))
            elif task == "frames":
                ids = _targets.fitted_to_frames(ids, lengths)
            rows = training[is_usable[training]], held_out[is_usable[held_out]]
            if len(rows[0]) == 0:
                raise ValueError("every transcript is too long for its audio: lower stack")
            model.input._fit(frames, rows[0])
            history = train_network(
                model,
                Examples(frames, lengths, ids, _targets.objective_of(task, stack), *rows),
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
                    "the audio's hash": digest,
                    "the targets' hash": _hash([*ids, held_out]),
                },
                seed=rng,
                progress=progress,
            )
            scores = _scores(model, frames, held_out, targets) if len(held_out) else None
    return Result(model, history, scores)


def _settings(
    task: str, corpus: Corpus, options: dict[str, Any]
) -> tuple[Features, dict[str, Any]]:
    """The features, and every other option with its default."""
    settings = DEFAULTS[task] | options
    features = corpus.features(settings.pop("sample_rate"), settings.pop("bins"))
    if features.sample_rate is None:
        if options.get("sample_rate") or options.get("bins", features.bins) != features.bins:
            raise ValueError(
                f"sample_rate and bins are for audio, not for ready features {features.bins} wide"
            )
        settings |= {name: options.get(name, value) for name, value in FOR_READY_FEATURES.items()}
    if settings["cell"] in WITHOUT_SKIP:
        settings["skip"] = options.get("skip")
    return features, settings


def _scores(
    model: AcousticModel, frames: ShardedSequences, rows: Array, targets: Sequence[Any]
) -> dict[str, float]:
    found = model._read_all(frames.read(rows), collector_for(model, None, None))
    # Summing lists joins them, so both are in the same order.
    wanted = [targets[row] for row in frames.sum(frames.held(rows).tolist())]
    return score(model.task, wanted, frames.sum(found))


def _hash(targets: Iterable[Array | int]) -> str:
    digest = hashlib.sha256()
    for target in targets:
        digest.update(json.dumps(np.asarray(target).tolist()).encode())
    return digest.hexdigest()[:16]
