"""Trains a language model on a text, by truncated BPTT with the state carried on."""

from __future__ import annotations

import dataclasses
import math
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rnnfast._base import checks
from rnnfast._base.types import PathLike, Seed
from rnnfast._distributed import joined
from rnnfast._tasks.options import split_options
from rnnfast.lm._corpus import ShortTextError, Text, Windows
from rnnfast.lm._evaluation import Score
from rnnfast.lm._model import LanguageModel
from rnnfast.lm._presets import with_preset
from rnnfast.lm._settings import Recipe
from rnnfast.lm._vocabulary import commonest
from rnnfast.training import (
    CHECKPOINT_SECONDS,
    SGD,
    AdamW,
    Epoch,
    History,
    exponential_decay,
    fit,
    one_cycle,
)

_FAR_WORSE = 1.5  # times the loss of a uniform guess


@dataclass(frozen=True)
class Result:
    """The model of the best epoch, the run's history, and that model's validation score."""

    model: LanguageModel
    history: History
    score: Score | None


def train(
    text: str,
    *,
    valid: str | None = None,
    preset: str | None = None,
    callbacks: Sequence[Callable[[Epoch], object]] = (),
    checkpoint: PathLike | None = None,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    resume: bool = False,
    seed: Seed = None,
    progress: bool = True,
    comm: Any = None,
    **options: Any,
) -> Result:
    """Build a model for `text` and train it. The options are described in docs/language-models.md.

    After each epoch the model is scored on `valid`, or else on passages of `text`, which it is
    then not trained on. Options that are given win over the `preset`'s. With `comm`, each rank
    gives its own part of the texts.
    """
    with joined(comm) as ranks:
        ranks.require_same_options(options | {"preset": preset}, valid)
        if preset is not None:
            options = with_preset(preset, options)
        recipe, model_options = split_options(Recipe, options)
        if recipe.init_scale is not None and model_options.get("init") == "orthogonal":
            raise ValueError("init_scale does not apply to orthogonal weights")
        ranks.require_batch_size(recipe.batch_size)
        # An empty model costs nothing, and refuses a bad option before a long text is tokenised.
        unit = LanguageModel((), **model_options).unit
        rng = np.random.default_rng(checks.draw_seed(seed))

        training = Text.checked("text", text, ranks)
        validation = None if valid is None else Text.checked("valid", valid, ranks)
        if validation is None and recipe.holdout > 0:
            training, validation = training.hold_out(recipe.holdout, unit)
        if validation is None and recipe.patience is not None:
            raise ValueError("patience needs a text to validate on: give one, or hold some out")
        counts = training.count_tokens(unit)
        tokens = commonest(counts, recipe.max_vocabulary, recipe.min_count)
        model = LanguageModel(tokens, seed=rng, **model_options)
        vocabulary = model._vocabulary
        seen = training.encode(vocabulary)
        held_out = None if validation is None else validation.encode(vocabulary)
        start = vocabulary.line_end_id
        batches: Any = Windows(seen.ids, start, recipe.batch_size, recipe.window)
        scored = held_out or seen
        if len(scored.ids) == 0:
            raise ShortTextError("the held-out part has no token to validate on: hold out more")
        if unit == "word":
            _warn_of_unknown_words(scored.unknown / len(scored.ids))
        if recipe.init_scale is None:
            _start_at_frequencies(model, counts, seen.unknown)
        else:
            _start_uniform(model, recipe.init_scale, rng)

        history = fit(
            model,
            lambda window, *rest: (*model._train_step(window, *rest), window.shape[1]),
            batches,
            _optimizer(recipe, len(batches)),
            epochs=recipe.epochs,
            validate=None if held_out is None else lambda: model._score(held_out).loss,
            patience=recipe.patience,
            callbacks=callbacks,
            checkpoint=checkpoint,
            checkpoint_seconds=checkpoint_seconds,
            resume=resume,
            settings={
                **dataclasses.asdict(recipe),
                "unit": unit,
                "seed": int(seed) if isinstance(seed, int | np.integer) else None,
                "the text's hash": seen.ids.digest(),
                "the validation text's hash": None if held_out is None else held_out.ids.digest(),
            },
            seed=rng,
            progress=progress,
            comm=comm,
        )
    score = (
        None if held_out is None else Score(_best_loss(history), len(scored.ids), scored.unknown)
    )
    result = Result(model, history, score)
    _warn_of_divergence(result)
    return result


def _warn_of_unknown_words(share: float) -> None:
    if share > 0.5:
        warnings.warn(
            f"the vocabulary lacks {share:.0%} of the words, so a score means little: "
            "give more text, or use characters for a script without spaces",
            stacklevel=3,
        )


def _warn_of_divergence(result: Result) -> None:
    """A rate that is far too high can ruin a model and still leave every loss finite."""
    kept = result.history.epochs[(result.history.best_epoch or 0) - 1]
    if kept.train_loss > _FAR_WORSE * math.log(len(result.model.tokens)):
        message = "the model fits its text far worse than a blind guess: lower the learning rate"
        warnings.warn(message, RuntimeWarning, stacklevel=3)


def _start_at_frequencies(model: LanguageModel, counts: Counter[str], unknown: int) -> None:
    """Make the output's bias the tokens' log frequencies, which saves the steps to learn them."""
    smoothed = np.array([counts[token] + 1 for token in model.tokens], np.float64)
    smoothed[model._vocabulary.unknown_id] += unknown
    bias = np.log(smoothed)
    model.output.load_state_dict(model.output.state_dict() | {"bias": bias - bias.mean()})


def _start_uniform(model: LanguageModel, scale: float, rng: np.random.Generator) -> None:
    """Draw again whatever was drawn. Constants, such as gains and set biases, stay."""
    other = model._from_config(model._config() | {"seed": rng})._parameters()
    model.load_state_dict(
        {
            name: np.where(weight == other[name], weight, rng.uniform(-scale, scale, weight.shape))
            for name, weight in model._parameters().items()
        }
    )


def _optimizer(recipe: Recipe, epoch_steps: int) -> SGD | AdamW:
    assert recipe.lr is not None and recipe.weight_decay is not None
    if recipe.lr_decay is None:
        lr = one_cycle(recipe.lr, recipe.epochs * epoch_steps)
    else:
        after = recipe.decay_after * epoch_steps
        lr = exponential_decay(recipe.lr, recipe.lr_decay, epoch_steps, after=after)
    clip_norm = recipe.clip_norm or None
    if recipe.optimizer == "adamw":
        return AdamW(lr, weight_decay=recipe.weight_decay, clip_norm=clip_norm)
    return SGD(lr, momentum=recipe.momentum, weight_decay=recipe.weight_decay, clip_norm=clip_norm)


def _best_loss(history: History) -> float:
    loss = None if history.best_epoch is None else history.epochs[history.best_epoch - 1].valid_loss
    if loss is None:
        raise FloatingPointError("no epoch had a finite validation loss: lower the learning rate")
    return loss
