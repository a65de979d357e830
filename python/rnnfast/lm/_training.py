"""Trains a language model on a text, by truncated BPTT."""

from __future__ import annotations

import dataclasses
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rnnfast._base import checks
from rnnfast._base.docstrings import filled
from rnnfast._base.types import Array, Communicator, NamedGradients, PathLike, Seed, State
from rnnfast._distributed import joined
from rnnfast._tasks.options import split_options
from rnnfast._tasks.shared_docs import LAYER_OPTIONS, LOOP_PARAMETERS
from rnnfast.lm._corpus import ShortTextError, Text, Windows
from rnnfast.lm._evaluation import Score
from rnnfast.lm._first_weights import init_from, init_output_bias, init_uniform
from rnnfast.lm._model import MODEL_OPTIONS, LanguageModel
from rnnfast.lm._presets import with_preset
from rnnfast.lm._settings import UNITS, Recipe
from rnnfast.lm._vocabulary import commonest
from rnnfast.training import (
    CHECKPOINT_SECONDS,
    SGD,
    AdamW,
    Epoch,
    History,
    exponential_decay,
    fit,
    inherited_options,
    one_cycle,
    pretrained_identity,
)

# A model has diverged if its loss is over this many times that of a uniform guess.
_DIVERGED_LOSS_RATIO = 1.5


@dataclass(frozen=True)
class Result:
    r"""What `rnnfast.lm.train` returns.

    Attributes
    ----------
    model : LanguageModel
        The model of the epoch with the best validation score, or without validation the last.
    history : rnnfast.training.History
        The record of each epoch, and each step's loss.
    score : Score or None
        The model's validation score, or None if there was no text to validate on.

    Examples
    --------
    >>> import rnnfast as rf
    >>> text = "one two three\n" * 100
    >>> result = rf.lm.train(text, valid="two one\n", hidden_size=8, seed=0, progress=False)
    >>> result.model.unit, len(result.history.epochs), result.score.tokens
    ('char', 5, 8)
    """

    model: LanguageModel
    history: History
    score: Score | None


@filled(loop=LOOP_PARAMETERS, model_options=MODEL_OPTIONS, layer_options=LAYER_OPTIONS)
def train(
    text: str,
    *,
    valid: str | None = None,
    pretrained: LanguageModel | None = None,
    preset: str | None = None,
    callbacks: Sequence[Callable[[Epoch], object]] = (),
    checkpoint: PathLike | None = None,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    resume: bool = False,
    seed: Seed = None,
    progress: bool = True,
    comm: Communicator | None = None,
    **options: Any,
) -> Result:
    r"""Build a vocabulary and a language model for a text, and train the model.

    The text is cut into `batch_size` rows, and each step takes the next `window` tokens of every
    row. The state carries on from window to window, but the gradient does not (truncated BPTT).
    After each epoch the model is scored on `valid`, or else on held-out passages of `text`, and
    the best epoch's weights are kept.

    Parameters
    ----------
    text : str
        The text itself, not a path. Byte-order marks are dropped, line ends become LF and Unicode
        is normalised to NFC. Its training part must have at least `window` tokens.
    valid : str, optional
        A text to validate on, in place of the `holdout` passages.
    pretrained : LanguageModel, optional
        A model to train further, which is not changed. The new one starts with its options and
        weights, in float32 if they are int8. Of those options, only the dropout rates, `zoneout`
        and `precision` may differ. The text's new tokens are added to its vocabulary, as far as
        `max_vocabulary` and `min_count` allow. They start as copies of `<unk>`, and share its
        probability. The training options have their usual defaults, and `init_scale` is an error.
    preset : {"rhn-ptb", "rhn-ptb-small"}, optional
        A named set of options. Both are word RHNs with a tied embedding: the Penn Treebank recipe
        of Zilly et al. (2017), and a smaller and quicker one. Options that are given win over the
        preset's. Giving another `cell`, `optimizer` or `init` also restores the defaults of the
        options that depend on it, such as `lr`.
    $loop
    comm : mpi4py communicator, optional
        Trains data-parallel over its ranks, which all end with the same model. Each rank gives its
        own part of `text` and of `valid`, cut at line ends and possibly "", and the same options.
        `batch_size` counts the rows of all the ranks, so it must be at least their number. The
        seed is that of rank 0. With several ranks, Ctrl-C writes no checkpoint.
    **options
        Any of those below. One that the chosen cell lacks is an error.

    Returns
    -------
    Result
        It has the trained `model`, the run's `history` and the model's validation `score`.

    Other Parameters
    ----------------
    epochs : int, default 5
        The number of passes over the text.
    batch_size : int, default 32
        The number of rows. A text that is too short to give each a window gets fewer.
    window : int, default 64
        The number of tokens of each row in a step, which is as far as the gradient reaches back.
    optimizer : {"adamw", "sgd"}, default "adamw"
        The optimiser.
    lr : float or None, default None
        The peak of a one-cycle schedule over all the epochs, or with `lr_decay` the initial rate.
        None means 0.006 for "adamw" and 4 for "sgd".
    lr_decay : float or None, default None
        Replaces the one-cycle schedule: the rate is multiplied by this at the end of each epoch
        after the first `decay_after`. 1 keeps the rate constant.
    decay_after : int, default 0
        With `lr_decay`, the number of epochs at whose end the rate does not decay yet.
    momentum : float, default 0.0
        For "sgd" only, its momentum.
    weight_decay : float or None, default None
        Decoupled decay for "adamw", and an L2 penalty for "sgd". None means 0.01 and 0.
    clip_norm : float, default 1.0
        The largest norm of the gradients. 0 turns clipping off.
    patience : int or None, default None
        Stop after this many epochs without a better validation score.
    holdout : float, default 0.05
        Without `valid`, the share of `text` that is validated on and not trained on, up to 0.5.
        It is taken as up to 20 evenly spaced passages. With 0, the last weights are kept.
    max_vocabulary : int, default 30000
        Keep this many tokens, the commonest, counting `<unk>` and the line end. The others are
        read and scored as `<unk>`.
    min_count : int, default 1
        Keep only the tokens that occur this often. For raw words use 2, so that the model learns
        how often `<unk>` comes.
    init_scale : float or None, default None
        Draw every random initial weight uniformly within ± this, the output's bias included. With
        None, each layer draws its own, and that bias starts at the tokens' log frequencies.
    $model_options
    $layer_options

    Raises
    ------
    TypeError
        If an option is unknown.
    ValueError
        If the text is too short, an option does not apply, or the checkpoint is another run's.
    FloatingPointError
        If the loss stays NaN or infinite, as after too high a rate.

    Notes
    -----
    The vocabulary comes from the training part of the text alone. Letter case and blank lines are
    kept. A word of over 100 characters is never in the vocabulary. A literal `<unk>` in a text of
    words, as in the Penn Treebank, is that token, and is not counted as unknown.

    Each epoch starts from the zero state. The rows have equal lengths, so fewer than one token for
    each row is left over. The loss is the mean over a step's tokens. Besides the text, memory holds
    one to four bytes for each token's id.

    A model that ends far worse than a uniform guess, as after too high a rate, is kept with a
    warning. There is also a warning if the vocabulary lacks most of the words, or has no room for
    the new tokens of a `pretrained` run.

    Examples
    --------
    >>> import rnnfast as rf
    >>> result = rf.lm.train(
    ...     "one two three four\n" * 200, unit="word", hidden_size=32, num_layers=1,
    ...     batch_size=4, window=10, lr=0.03, seed=0, progress=False,
    ... )
    >>> result.model.sample("one", length=3, temperature=0)
    'one two three four'
    """
    with joined(comm) as ranks:
        with ranks.failing_together():
            origin = pretrained_identity(pretrained, LanguageModel)
        ranks.require_same_options(options | {"preset": preset} | origin, valid)
        recipe, model_options = _resolve_options(options, preset, pretrained)
        ranks.require_batch_size(recipe.batch_size)
        # Building an empty model checks the options before a long text is tokenised.
        unit = LanguageModel((), **model_options).unit
        rng = np.random.default_rng(checks.draw_seed(seed))

        training = Text.checked("text", text, ranks)
        validation = None if valid is None else Text.checked("valid", valid, ranks)
        if validation is None and recipe.holdout > 0:
            training, validation = training.hold_out(recipe.holdout, unit)
        if validation is None and recipe.patience is not None:
            raise ValueError("patience needs a text to validate on: give one, or hold some out")
        counts = training.count_tokens(unit)
        known = () if pretrained is None else pretrained.tokens
        tokens = commonest(counts, recipe.max_vocabulary, recipe.min_count, known)
        model = LanguageModel(tokens, seed=rng, **model_options)
        vocabulary = model._vocabulary
        encoded = training.encode(vocabulary)
        held_out = None if validation is None else validation.encode(vocabulary)
        start = vocabulary.line_end_id
        batches = Windows(encoded.ids, start, recipe.batch_size, recipe.window)
        scored = held_out or encoded
        if len(scored.ids) == 0:
            raise ShortTextError("the held-out part has no token to validate on: hold out more")
        if unit == "word":
            _warn_of_unknown_words(scored.unknown / len(scored.ids))
        if pretrained is not None:
            init_from(model, pretrained, counts, encoded.unknown)
            if encoded.unknown and len(tokens) >= recipe.max_vocabulary:
                warnings.warn(
                    f"the vocabulary is full, so {encoded.unknown:,} of the text's "
                    f"{len(encoded.ids):,} tokens are read as <unk>: raise max_vocabulary",
                    stacklevel=2,
                )
        elif recipe.init_scale is None:
            init_output_bias(model, counts, encoded.unknown)
        else:
            twin = LanguageModel(tokens, seed=rng, **model_options)
            init_uniform(model, twin, recipe.init_scale, rng)

        def train_step(
            window: Array, state: State | None, step_rng: np.random.Generator
        ) -> tuple[float, NamedGradients, State, int]:
            return *model._train_step(window, state, step_rng), window.shape[1]

        history = fit(
            model,
            train_step,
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
                **origin,
                **dataclasses.asdict(recipe),
                "unit": unit,
                "tied": model._architecture.tied,  # or an error would blame the embedding's size
                "seed": int(seed) if isinstance(seed, int | np.integer) else None,
                "the text's hash": encoded.ids.digest(),
                "the validation text's hash": None if held_out is None else held_out.ids.digest(),
            },
            seed=rng,
            progress=progress,
            bits_per=UNITS[unit],
            comm=comm,
        )
    score = None
    if held_out is not None:
        score = Score(_best_loss(history), len(held_out.ids), held_out.unknown)
    result = Result(model, history, score)
    _warn_of_divergence(result, pretrained is not None)
    return result


def _resolve_options(
    options: dict[str, Any], preset: str | None, pretrained: LanguageModel | None
) -> tuple[Recipe, dict[str, Any]]:
    """Return the options of training, and those of the model."""
    if pretrained is not None:
        if options.get("init_scale") is not None:
            raise ValueError("init_scale does not apply to a pretrained model")
        options = options | {"init_scale": None}  # This overrides a preset's.
    if preset is not None:
        options = with_preset(preset, options)
    recipe, model_options = split_options(Recipe, options)
    if recipe.init_scale is not None and model_options.get("init") == "orthogonal":
        raise ValueError("init_scale does not apply to orthogonal weights")
    if pretrained is not None:
        own = pretrained._options()
        model_options = inherited_options(pretrained.rnn, own, model_options)
    return recipe, model_options


def _warn_of_unknown_words(share: float) -> None:
    if share > 0.5:
        warnings.warn(
            f"the vocabulary lacks {share:.0%} of the words, so a score means little: "
            "give more text, or use characters for a script without spaces",
            stacklevel=3,
        )


def _warn_of_divergence(result: Result, is_pretrained: bool) -> None:
    """Warn of a ruined model, which too high a rate can give with every loss still finite."""
    epochs, best = result.history.epochs, result.history.best_epoch
    kept = epochs[-1] if best is None else epochs[best - 1]
    # A pretrained model may start far worse than a blind guess, on a text unlike its first.
    start = result.history.losses[0] if is_pretrained else 0
    if kept.train_loss > _DIVERGED_LOSS_RATIO * max(math.log(len(result.model.tokens)), start):
        message = "the model fits its text far worse than a blind guess: lower the learning rate"
        warnings.warn(message, RuntimeWarning, stacklevel=3)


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
