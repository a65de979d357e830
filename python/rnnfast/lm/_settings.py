"""The options of a language model and of its training, with their defaults and checks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from rnnfast._base import checks
from rnnfast._tasks.cells import CellLike

UNITS = {"char": "character", "word": "word"}  # each with its noun in reports
EMBEDDING_SIZE = 64  # a tied embedding has the width of the layer's output instead
LEARNING_RATES = {"adamw": 6e-3, "sgd": 4.0}
WEIGHT_DECAYS = {"adamw": 0.01, "sgd": 0.0}
EVALUATION_ROWS = 32
SAMPLE_LENGTH = 400
TEMPERATURE = 1.0


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """The options of `LanguageModel` itself. Any others go to its recurrent layer."""

    unit: str = "char"
    cell: CellLike = "LSTM"
    hidden_size: int = 256
    num_layers: int = 2
    embedding_size: int | None = None
    tied: bool = False
    dropout: float = 0.1
    embedding_dropout: float = 0.0
    output_dropout: float = 0.0

    def __post_init__(self) -> None:
        vars(self).update(
            unit=checks.choice("unit", self.unit, UNITS),
            hidden_size=_width("hidden_size", self.hidden_size),
            num_layers=checks.integer("num_layers", self.num_layers, 1),
            tied=checks.flag("tied", self.tied),
        )
        if self.embedding_size is not None:
            vars(self).update(embedding_size=_width("embedding_size", self.embedding_size))
        for name in ("dropout", "embedding_dropout", "output_dropout"):
            vars(self)[name] = checks.rate(name, getattr(self, name))


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The options that only `train` takes. The default `lr` and decay depend on `optimizer`."""

    init_scale: float | None = None
    epochs: int = 5
    batch_size: int = 32
    window: int = 64
    optimizer: str = "adamw"
    lr: float | None = None
    lr_decay: float | None = None
    decay_after: int = 0
    momentum: float = 0.0
    weight_decay: float | None = None
    clip_norm: float = 1.0
    patience: int | None = None
    holdout: float = 0.05
    max_vocabulary: int = 30_000
    min_count: int = 1

    def __post_init__(self) -> None:
        optimizer = checks.choice("optimizer", self.optimizer, LEARNING_RATES)
        lr = LEARNING_RATES[optimizer] if self.lr is None else self.lr
        decay = WEIGHT_DECAYS[optimizer] if self.weight_decay is None else self.weight_decay
        vars(self).update(
            lr=checks.positive("lr", lr),
            decay_after=checks.integer("decay_after", self.decay_after, 0),
            momentum=checks.rate("momentum", self.momentum),
            weight_decay=checks.number("weight_decay", decay, 0),
            clip_norm=checks.number("clip_norm", self.clip_norm, 0),
            holdout=checks.number("holdout", self.holdout, 0, 0.5),
            max_vocabulary=checks.integer(
                "max_vocabulary", self.max_vocabulary, 3, checks.MAX_WIDTH
            ),
        )
        for name in ("epochs", "batch_size", "window", "min_count"):
            vars(self)[name] = checks.integer(name, getattr(self, name), 1)
        if self.init_scale is not None:
            vars(self).update(init_scale=checks.positive("init_scale", self.init_scale))
        if self.patience is not None:
            vars(self).update(patience=checks.integer("patience", self.patience, 1))
        if self.lr_decay is not None:
            vars(self).update(lr_decay=checks.rate("lr_decay", self.lr_decay))
        elif self.decay_after:
            raise ValueError("decay_after does not apply to a one-cycle rate: set a decay too")
        if self.momentum and optimizer != "sgd":
            raise ValueError(f"momentum does not apply to {optimizer}, only to sgd")


def _width(name: str, value: object) -> int:
    return checks.integer(name, value, 1, checks.MAX_WIDTH)


# The defaults that the commands show. Those of `lr` and `weight_decay` are keyed by optimiser.
DEFAULTS: dict[str, Any] = {
    **vars(Architecture()),
    **vars(Recipe()),
    "embedding_size": EMBEDDING_SIZE,
    "lr": LEARNING_RATES,
    "weight_decay": WEIGHT_DECAYS,
}
