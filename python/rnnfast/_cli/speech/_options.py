"""The flags of `speech train` that become `rnnfast.speech.train`'s options."""

from __future__ import annotations

import argparse
from typing import Any

from rnnfast._cli import _option_groups
from rnnfast._cli._option_groups import COUNT, NUMBER, RATE
from rnnfast.speech import DEFAULTS

_GROUPS: _option_groups.Groups = {
    "features": {
        "sample_rate": (COUNT, "in Hz (default: the first recording's, up to 16000)"),
        "bins": (COUNT, "mel filters"),
        "stack": (COUNT, "frames of 10 ms in one step of the network"),
    },
    "model": {
        **_option_groups.LAYER_SIZE,
        "bidirectional": (_option_groups.boolean(False), "read only forwards, as live audio needs"),
        **_option_groups.ANY_CELL,
        "skip": ({"choices": ("residual", "highway", "none")}, "around each layer but the first"),
    },
    "options of some cells": _option_groups.SOME_CELLS,
    "regularisers": {
        "time_masks": (COUNT, "stretches of time to hide in each recording"),
        "time_mask_frames": (COUNT, "the longest such stretch"),
        "frequency_masks": (COUNT, "bands to hide in each recording"),
        "frequency_mask_bins": (COUNT, "the widest such band"),
        "stretch": (RATE, "the most by which a recording's duration changes, as a share"),
        "warp": (RATE, "the most by which its spectrum moves, as a share of the bins"),
        "gain": (NUMBER, "the standard deviation of its level, in dB"),
        "dropout": (RATE, "of the layers' outputs, drawn at each step"),
        "input_dropout": (RATE, "of each layer's input, drawn once a recording"),
        "recurrent_dropout": (RATE, "of the state, drawn once a recording"),
        "weight_dropout": (RATE, "of the recurrent weights (DropConnect)"),
        "zoneout": (RATE, "the chance that a unit keeps its old value"),
    },
    "training": {
        "epochs": (COUNT, "passes over the data"),
        "batch_size": (COUNT, "recordings in a step"),
        "lr": (NUMBER, "the highest learning rate"),
        "weight_decay": (NUMBER, "AdamW's decay"),
        "clip_norm": (NUMBER, "the largest gradient norm, or 0 for any"),
        "patience": (COUNT, "stop after this many epochs with no better validation loss"),
        "holdout": (RATE, "without --valid, the share of the data to validate on"),
    },
}


def _shown_default(name: str) -> object:
    by_task = {task: defaults.get(name) for task, defaults in DEFAULTS.items()}
    if len(set(by_task.values())) > 1:
        return ", ".join(f"{value} for {task}" for task, value in by_task.items())
    return None if isinstance(by_task["text"], bool) else by_task["text"]


def add_options(parser: argparse.ArgumentParser) -> None:
    _option_groups.add_groups(parser, _GROUPS, _shown_default)


def given_options(args: argparse.Namespace) -> dict[str, Any]:
    options = _option_groups.given(args, _GROUPS)
    if options.get("skip") == "none":
        options["skip"] = None
    return options
