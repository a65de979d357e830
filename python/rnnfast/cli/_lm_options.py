"""The flags of `lm train` that become `rnnfast.lm.train`'s options, each under the same name."""

from __future__ import annotations

import argparse
from typing import Any

from rnnfast.cli._common import cell_name
from rnnfast.layers._cells import CELLS
from rnnfast.lm._settings import (
    EMBEDDING_SIZE,
    LEARNING_RATES,
    UNITS,
    WEIGHT_DECAYS,
    Architecture,
    Recipe,
)


def _boolean(value: bool) -> dict[str, Any]:
    return {"action": "store_const", "const": value}


def _per_optimizer(defaults: dict[str, float]) -> str:
    return ", ".join(f"{value:g} for {name}" for name, value in defaults.items())


_COUNT = {"type": int, "metavar": "N"}
_NUMBER = {"type": float, "metavar": "X"}
_RATE = {"type": float, "metavar": "P"}
_SWITCH = _boolean(True)
# The switches that turn an option off are named for what they do.
_OFF_SWITCHES = {
    "skip_coupled": "--skip-uncoupled",
    "reset_after": "--reset-before",
    "coupled": "--uncoupled",
}

_GROUPS: dict[str, dict[str, tuple[dict[str, Any], str]]] = {
    "tokens": {
        "unit": ({"choices": UNITS}, "what a token is"),
        "max_vocabulary": (_COUNT, "keep only this many tokens, the commonest"),
        "min_count": (_COUNT, "keep only tokens that occur this often"),
    },
    "model": {
        "cell": ({"type": cell_name, "choices": list(CELLS)}, "in any letter case"),
        "hidden_size": (_COUNT, "units in a layer"),
        "num_layers": (_COUNT, "layers in the stack"),
        "embedding_size": (_COUNT, f"(default: {EMBEDDING_SIZE}, or the output's width if tied)"),
        "tied": (_SWITCH, "share the embedding with the output layer"),
        "layer_norm": (_SWITCH, "normalise the gates' products"),
        "skip": ({"choices": ("residual", "highway")}, "a skip around each layer after the first"),
        "skip_coupled": (_boolean(False), "give a highway skip a carry gate of its own"),
        "init": ({"choices": ("uniform", "orthogonal")}, "the first recurrent weights"),
    },
    "options of some cells": {
        "nonlinearity": ({"choices": ("tanh", "relu", "sigmoid")}, "RNN: its activation"),
        "order": (_COUNT, "RNN: how many past states feed a step"),
        "reset_after": (_boolean(False), "GRU: reset the state before its product"),
        "proj_size": (_COUNT, "LSTMs: project the output to this width"),
        "peephole": (_SWITCH, "LSTMs: let the gates read the cell"),
        "forget_bias": (_NUMBER, "LSTMs: the forget gate's first bias"),
        "highway_dropout": (_RATE, "HighwayLSTM: dropout of the lower layer's cell"),
        "depth": (_COUNT, "RHN: highway layers in a step"),
        "coupled": (_boolean(False), "RHN: a carry gate of its own"),
        "transform_bias": (_NUMBER, "RHN: the transform gate's first bias"),
    },
    "regularisers": {
        "dropout": (_RATE, "before, between and after the layers, drawn at each step"),
        "embedding_dropout": (_RATE, "of whole tokens, drawn once a window"),
        "input_dropout": (_RATE, "of each layer's input, drawn once a window"),
        "recurrent_dropout": (_RATE, "of the state, drawn once a window"),
        "output_dropout": (_RATE, "of the top layer's output, drawn once a window"),
        "weight_dropout": (_RATE, "of the recurrent weights (DropConnect)"),
        "zoneout": (_RATE, "the chance that a unit keeps its old value"),
    },
    "training": {
        "epochs": (_COUNT, "passes over the text"),
        "batch_size": (_COUNT, "rows that the text is cut into"),
        "window": (_COUNT, "steps that a gradient goes back"),
        "optimizer": ({"choices": list(LEARNING_RATES)}, "the update rule"),
        "lr": (_NUMBER, f"the highest learning rate (default: {_per_optimizer(LEARNING_RATES)})"),
        "lr_decay": (_NUMBER, "multiply the rate by this each epoch, in place of one cycle"),
        "decay_after": (_COUNT, "epochs to wait before that decay starts"),
        "momentum": (_NUMBER, "for sgd"),
        "weight_decay": (_NUMBER, f"(default: {_per_optimizer(WEIGHT_DECAYS)})"),
        "clip_norm": (_NUMBER, "the largest gradient norm, or 0 for any"),
        "patience": (_COUNT, "stop after this many epochs with no better validation score"),
        "holdout": (_RATE, "without --valid, the share of the text to validate on"),
    },
}


def flag_of(name: str) -> str:
    return _OFF_SWITCHES.get(name, "--" + name.replace("_", "-"))


def add_options(parser: argparse.ArgumentParser) -> None:
    """A flag that is not given stays None, so the library's default applies."""
    for title, options in _GROUPS.items():
        group = parser.add_argument_group(title)
        for name, (kind, summary) in options.items():
            default = getattr(Architecture, name, None) or getattr(Recipe, name, None)
            shown = f" (default: {default})" if default else ""
            group.add_argument(flag_of(name), dest=name, help=summary + shown, **kind)


def given_options(args: argparse.Namespace) -> dict[str, Any]:
    values = {name: getattr(args, name) for options in _GROUPS.values() for name in options}
    return {name: value for name, value in values.items() if value is not None}
