"""Trains a network on whole sequences, with the shared loop."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rnnfast._base import checks
from rnnfast._base.types import Array
from rnnfast._distributed import ShardedSequences
from rnnfast._tasks.batches import Buckets, by_length
from rnnfast._tasks.network import Loss, SequenceNetwork
from rnnfast._tasks.objectives import Objective
from rnnfast.training import AdamW, History, fit, one_cycle


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """AdamW on a one-cycle rate. A `clip_norm` of 0 does not clip."""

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
    sequences: ShardedSequences
    lengths: Array
    targets: Any  # indexed as the sequences
    objective: Objective
    training_rows: Array
    held_out_rows: Array

    def loss(self, rows: Array) -> tuple[Loss, int]:
        """The loss of these rows' scores, and the number of terms that it is the mean of."""
        targets = [self.targets[row] for row in rows.tolist()]
        return functools.partial(self.objective.loss, targets), self.objective.terms(targets)


def train_network(
    network: SequenceNetwork,
    examples: Examples,
    recipe: Recipe,
    vary: Callable[[Array, np.random.Generator], Array] | None = None,
    augment: Callable[[Array, Array, np.random.Generator], None] | None = None,
    **loop_options: Any,
) -> History:
    """The last epoch's weights are kept, or with `patience` the best one's.

    `vary` gives another version of a training sequence, and `augment` is the network's.
    """
    data, held_out = examples.sequences, examples.held_out_rows
    if recipe.patience is not None and len(held_out) == 0:
        raise ValueError("patience needs data to validate on: hold some out, or more")

    def step(rows: Array, _: None, rng: np.random.Generator) -> tuple[float, Any, None, int]:
        rows, sequences = data.batch(rows)
        if len(rows) == 0:  # the last batch may have fewer rows than there are processes
            return 0, {}, None, 0
        loss, terms = examples.loss(rows)
        if vary is not None:
            sequences = [vary(sequence, rng) for sequence in sequences]
        return *network._learn(sequences, loss, rng, augment), None, terms

    def validate() -> float:
        total, count = 0.0, 0
        for rows in by_length(data.held(held_out), examples.lengths):
            loss, terms = examples.loss(rows)
            total += terms * loss(*network._scores(list(data.read(rows))))[0]
            count += terms
        return float(data.sum(total) / max(data.sum(count), 1))

    batches: Any = Buckets(examples.training_rows, examples.lengths, recipe.batch_size)
    rate = one_cycle(recipe.lr, recipe.epochs * len(batches))
    return fit(
        network,
        step,
        batches,
        AdamW(rate, weight_decay=recipe.weight_decay, clip_norm=recipe.clip_norm or None),
        epochs=recipe.epochs,
        shuffle=True,
        validate=validate if len(held_out) else None,
        patience=recipe.patience,
        # As the rate falls to zero the last epoch is nearly always best, and a few rows mislead.
        keep_best=recipe.patience is not None,
        comm=data.comm,
        **loop_options,
    )
