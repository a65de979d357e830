"""Trains a `SequenceNetwork` on whole sequences, with `fit`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rnnfast._base import checks
from rnnfast._base.types import Array, NamedGradients
from rnnfast._distributed import ShardedSequences
from rnnfast._tasks.batches import BucketSampler, inference_batches
from rnnfast._tasks.network import BatchAugmentation, Loss, SequenceNetwork
from rnnfast._tasks.objectives import Objective
from rnnfast.training import AdamW, History, fit, one_cycle


@dataclass(frozen=True, kw_only=True)
class FitSettings:
    """The options of training with AdamW on a one-cycle schedule. A `clip_norm` of 0 is off."""

    epochs: int
    batch_size: int
    lr: float
    weight_decay: float
    clip_norm: float
    patience: int | None

    def __post_init__(self) -> None:
        vars(self).update(
            epochs=checks.integer("epochs", self.epochs, 1),
            batch_size=checks.integer("batch_size", self.batch_size, 1),
            lr=checks.positive("lr", self.lr),
            weight_decay=checks.number("weight_decay", self.weight_decay, 0),
            clip_norm=checks.number("clip_norm", self.clip_norm, 0),
        )
        if self.patience is not None:
            vars(self).update(patience=checks.integer("patience", self.patience, 1))


@dataclass(frozen=True)
class Examples:
    """A data set with its objective, divided by row number into training and held-out rows."""

    sequences: ShardedSequences
    lengths: Array
    targets: Any  # a list or an array, indexed by row
    objective: Objective
    training_rows: Array
    held_out_rows: Array
    weights: Any = None  # indexed by row too, with a weight for each of the row's terms

    def loss(self, rows: Array) -> tuple[Loss, int]:
        """Return the loss function for these rows, and the number of terms in its mean."""
        targets = [self.targets[row] for row in rows.tolist()]
        loss = functools.partial(self.objective.loss, targets)
        if self.weights is not None:
            loss = functools.partial(loss, weights=[self.weights[row] for row in rows.tolist()])
        return loss, self.objective.terms(targets)


def mean_loss(network: SequenceNetwork, examples: Examples, rows: Array) -> float:
    """Return the loss over these rows, without dropout."""
    data, total, count = examples.sequences, 0.0, 0
    for batch in inference_batches(data.held(rows), examples.lengths):
        loss, terms = examples.loss(batch)
        total += terms * loss(*network._scores(list(data.read(batch))))[0]
        count += terms
    return float(data.sum(total) / max(data.sum(count), 1))


def train_network(
    network: SequenceNetwork,
    examples: Examples,
    fit_settings: FitSettings,
    augment_sequence: Callable[[Array, np.random.Generator], Array] | None = None,
    augment_batch: BatchAugmentation | None = None,
    **loop_options: Any,
) -> History:
    """Train `network` in place, keeping the last epoch's weights, or with patience the best one's.

    `augment_sequence` returns a random variant of one training sequence, before normalisation.
    `augment_batch` changes a padded batch after it. `loop_options` go to `fit`.
    """
    data, held_out = examples.sequences, examples.held_out_rows
    if fit_settings.patience is not None and len(held_out) == 0:
        raise ValueError(
            "patience needs data to validate on: give a set, or hold out a larger share"
        )

    def step(
        rows: Array, _: None, rng: np.random.Generator
    ) -> tuple[float, NamedGradients, None, int]:
        rows, sequences = data.batch(rows)
        if len(rows) == 0:  # The last batch may have fewer rows than there are ranks.
            return 0, {}, None, 0
        loss, terms = examples.loss(rows)
        if augment_sequence is not None:
            sequences = [augment_sequence(sequence, rng) for sequence in sequences]
        return *network._loss_and_gradients(sequences, loss, rng, augment_batch), None, terms

    validate = functools.partial(mean_loss, network, examples, held_out)
    batches = BucketSampler(examples.training_rows, examples.lengths, fit_settings.batch_size)
    rate = one_cycle(fit_settings.lr, fit_settings.epochs * len(batches))
    clip_norm = fit_settings.clip_norm or None
    return fit(
        network,
        step,
        batches,
        AdamW(rate, weight_decay=fit_settings.weight_decay, clip_norm=clip_norm),
        epochs=fit_settings.epochs,
        shuffle=True,
        validate=validate if len(held_out) else None,
        patience=fit_settings.patience,
        # The rate anneals to zero, so the last epoch is nearly always the best. A small held-out
        # set would often pick an earlier one by chance.
        keep_best=fit_settings.patience is not None,
        comm=data.comm,
        **loop_options,
    )
