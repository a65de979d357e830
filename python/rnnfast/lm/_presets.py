"""Named sets of options for `train`."""

from __future__ import annotations

from typing import Any

from rnnfast._base import checks

_WORD_RHN: dict[str, Any] = {"unit": "word", "cell": "RHN", "num_layers": 1, "tied": True}
_WORD_RHN |= {"init": "uniform", "dropout": 0.0, "window": 35}
# Zilly et al. sum the loss over a window's steps, where rnnfast takes the mean. So their rate is
# multiplied by the number of steps, and their clipping norm and weight decay are divided by it.
_STEPS = _WORD_RHN["window"]

PRESETS: dict[str, dict[str, Any]] = {
    "rhn-ptb": _WORD_RHN
    | {
        "hidden_size": 830,
        "depth": 10,
        "transform_bias": -2.0,
        "init_scale": 0.04,
        "embedding_dropout": 0.25,
        "input_dropout": 0.75,
        "recurrent_dropout": 0.25,
        "output_dropout": 0.75,
        "batch_size": 20,
        "optimizer": "sgd",
        "lr": 0.2 * _STEPS,
        "lr_decay": 1 / 1.02,
        "decay_after": 19,  # the 20th epoch is the last at the full rate
        "clip_norm": 10 / _STEPS,
        "weight_decay": 1e-7 / _STEPS,
        "epochs": 500,
    },
    "rhn-ptb-small": _WORD_RHN
    | {
        "hidden_size": 352,
        "depth": 4,
        "embedding_dropout": 0.08,
        "input_dropout": 0.3,
        "recurrent_dropout": 0.2,
        "output_dropout": 0.4,
        "batch_size": 32,
        "optimizer": "adamw",
        "lr": 3e-3,
        "weight_decay": 0.2,
        "epochs": 18,
    },
}
# If the caller overrides a key, the preset's values for the options that depend on it are dropped.
# For example, with optimizer="adamw", "rhn-ptb" must not keep SGD's rate of 7.
_DEPENDENTS = {
    "cell": ("depth", "transform_bias"),
    "optimizer": ("lr", "lr_decay", "decay_after", "weight_decay", "clip_norm"),
    "init": ("init_scale",),
}


def with_preset(name: str, options: dict[str, Any]) -> dict[str, Any]:
    """Return the preset's options, overridden by `options`."""
    preset = PRESETS[checks.choice("preset", name, PRESETS)]
    unsuited = {
        dependent
        for option, dependents in _DEPENDENTS.items()
        if options.get(option, preset[option]) != preset[option]
        for dependent in dependents
    }
    return {key: value for key, value in preset.items() if key not in unsuited} | options
