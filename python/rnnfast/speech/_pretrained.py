"""Carries a finished acoustic model's options, symbols and weights into a new run."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from rnnfast._base.module import listed
from rnnfast.speech._model import AcousticModel
from rnnfast.speech._settings import ARGUMENTS
from rnnfast.training import inherited_options


def options_from(pretrained: AcousticModel, task: str, given: dict[str, Any]) -> dict[str, Any]:
    """Return the model's options, joined with those that are `given`."""
    if task != pretrained.task:
        raise ValueError(
            f"the pretrained model learnt from {ARGUMENTS[pretrained.task]}, "
            f"so it cannot go on with {ARGUMENTS[task]}"
        )
    own = pretrained._description()["options"] | dataclasses.asdict(pretrained._features)
    own |= {"stack": pretrained._shape.stack, "device": pretrained.rnn.device}
    return inherited_options(pretrained.rnn, own, given)


def labels_like(pretrained: AcousticModel, labels: Sequence[Any]) -> list[Any]:
    """Return clips' labels in the model's own type, so that a manifest's "3" is its label 3."""
    if isinstance(pretrained.symbols[0], str):
        return [str(label) for label in labels]
    try:
        return [int(label) for label in labels]
    except ValueError as error:
        raise ValueError(f"the pretrained model's labels are integers: {error}") from None


def init_from(model: AcousticModel, pretrained: AcousticModel) -> None:
    """Take the weights of `pretrained`, and warn of the symbols that only `model` has.

    A new symbol's output starts as the mean of the old ones, so it never wins before it is learnt.
    """
    if added := {*model.symbols} - {*pretrained.symbols}:
        shown = listed(map(repr, added))
        message = f"the pretrained model lacks these symbols, which are added: {shown}"
        warnings.warn(message, stacklevel=3)
    blank = [None] if model.task == "text" else []
    old, new = [*blank, *pretrained.symbols], [*blank, *model.symbols]
    positions = {symbol: index for index, symbol in enumerate(old)}
    rows = [positions.get(symbol, len(old)) for symbol in new]
    weights = pretrained.state_dict()
    for name in ("output.weight", "output.bias"):
        row_shape = weights[name].shape[1:]
        # A frame tagger has a group of outputs for each frame of a step.
        groups = weights[name].reshape(-1, len(old), *row_shape)
        with_mean = np.concatenate([groups, groups.mean(1, keepdims=True)], 1)
        weights[name] = with_mean[:, rows].reshape(-1, *row_shape)
    model.load_state_dict(weights)
