"""Builds, from tables, the flags that become a training function's options of the same names.

A flag that is not given stays None, so the library's default applies.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import Any

from rnnfast._cli._flags import CELL_NAMES, cell_name, flag_of

Options = dict[str, tuple[dict[str, Any], str]]  # by name: argparse's arguments, and the help
Groups = dict[str, Options]  # by title


def boolean(value: bool) -> dict[str, Any]:
    return {"action": "store_const", "const": value}


COUNT = {"type": int, "metavar": "N"}
NUMBER = {"type": float, "metavar": "X"}
RATE = {"type": float, "metavar": "P"}
SWITCH = boolean(True)

LAYER_SIZE: Options = {
    "cell": ({"type": cell_name, "choices": CELL_NAMES}, "in any letter case"),
    "hidden_size": (COUNT, "units in a layer"),
    "num_layers": (COUNT, "layers in the stack"),
}
ANY_CELL: Options = {
    "layer_norm": (SWITCH, "normalise the gates' products"),
    "skip": ({"choices": ("residual", "highway")}, "a skip around each layer after the first"),
    "skip_coupled": (boolean(False), "give a highway skip a carry gate of its own"),
    "precision": ({"choices": ("float32", "bfloat16")}, "of the products (default: float32)"),
    "init": ({"choices": ("uniform", "orthogonal")}, "the first recurrent weights"),
}
SOME_CELLS: Options = {
    "nonlinearity": ({"choices": ("tanh", "relu", "sigmoid")}, "RNN: its activation"),
    "order": (COUNT, "RNN: how many past states feed a step"),
    "reset_after": (boolean(False), "GRU: reset the state before its product"),
    "proj_size": (COUNT, "LSTMs: project the output to this width"),
    "peephole": (SWITCH, "LSTMs: let the gates read the cell"),
    "forget_bias": (NUMBER, "LSTMs, SLSTM: the forget gate's first bias"),
    "highway_dropout": (RATE, "HighwayLSTM: dropout of the lower layer's cell"),
    "depth": (COUNT, "RHN: highway layers in a step"),
    "coupled": (boolean(False), "RHN: a carry gate of its own"),
    "transform_bias": (NUMBER, "RHN: the transform gate's first bias"),
    "heads": (COUNT, "SLSTM: heads, which divide the hidden size"),
    "backbone_size": (COUNT, "CfC: the width of its hidden layer"),
}


def add_groups(
    parser: argparse.ArgumentParser, groups: Groups, shown_default: Callable[[str], object]
) -> None:
    """Add the flags. `shown_default` gives the default that an option's help shows, if any."""
    for title, options in groups.items():
        group = parser.add_argument_group(title)
        for name, (kind, summary) in options.items():
            default = shown_default(name)
            shown = f" (default: {default})" if default else ""
            group.add_argument(flag_of(name), dest=name, help=(summary + shown).strip(), **kind)


def given(args: argparse.Namespace, groups: Groups) -> dict[str, Any]:
    """Return the options whose flags were given."""
    values = {name: getattr(args, name) for options in groups.values() for name in options}
    return {name: value for name, value in values.items() if value is not None}
