"""The flags of `lm train` that become `rnnfast.lm.train`'s options, each under the same name."""

from __future__ import annotations

import argparse
from typing import Any

from rnnfast._cli import _option_groups
from rnnfast._cli._option_groups import COUNT, NUMBER, RATE, SWITCH
from rnnfast.lm import DEFAULTS, PRESETS, UNITS

_GROUPS: _option_groups.Groups = {
    "presets": {
        "preset": ({"choices": list(PRESETS)}, "a set of the flags below; those given win"),
    },
    "tokens": {
        "unit": ({"choices": tuple(UNITS)}, "what a token is"),
        "max_vocabulary": (COUNT, "keep only this many tokens, the commonest"),
        "min_count": (COUNT, "keep only tokens that occur this often"),
    },
    "model": {
        **_option_groups.LAYER_SIZE,
        "embedding_size": (COUNT, "the width of a token's embedding"),
        "tied": (SWITCH, "share the embedding with the output layer"),
        **_option_groups.ANY_CELL,
    },
    "options of some cells": _option_groups.SOME_CELLS,
    "regularisers": {
        "dropout": (RATE, "before, between and after the layers, drawn at each step"),
        "embedding_dropout": (RATE, "of whole tokens, drawn once a window"),
        "input_dropout": (RATE, "of each layer's input, drawn once a window"),
        "recurrent_dropout": (RATE, "of the state, drawn once a window"),
        "output_dropout": (RATE, "of the top layer's output, drawn once a window"),
        "weight_dropout": (RATE, "of the recurrent weights (DropConnect)"),
        "zoneout": (RATE, "the chance that a unit keeps its old value"),
    },
    "training": {
        "init_scale": (NUMBER, "draw the first weights uniformly from -X to X"),
        "epochs": (COUNT, "passes over the text"),
        "batch_size": (COUNT, "rows that the text is cut into"),
        "window": (COUNT, "steps that a gradient goes back"),
        "optimizer": ({"choices": list(DEFAULTS["lr"])}, "the update rule"),
        "lr": (NUMBER, "the highest learning rate"),
        "lr_decay": (NUMBER, "multiply the rate by this each epoch, in place of one cycle"),
        "decay_after": (COUNT, "epochs to wait before that decay starts"),
        "momentum": (NUMBER, "for sgd"),
        "weight_decay": (NUMBER, "decoupled for adamw, and an L2 penalty for sgd"),
        "clip_norm": (NUMBER, "the largest gradient norm, or 0 for any"),
        "patience": (COUNT, "stop after this many epochs with no better validation score"),
        "holdout": (RATE, "without --valid, the share of the text to validate on"),
    },
}


def _shown_default(name: str) -> object:
    default = DEFAULTS.get(name)
    if isinstance(default, dict):
        return ", ".join(f"{value:g} for {optimizer}" for optimizer, value in default.items())
    if name == "embedding_size":
        return f"{default}, or the output's width if tied"
    return default


def add_options(parser: argparse.ArgumentParser) -> None:
    _option_groups.add_groups(parser, _GROUPS, _shown_default)


def given_options(args: argparse.Namespace) -> dict[str, Any]:
    return _option_groups.given(args, _GROUPS)
