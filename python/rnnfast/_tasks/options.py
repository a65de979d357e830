"""How a task's keyword options divide between its own settings and its recurrent layer."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

from rnnfast._base import checks
from rnnfast.layers import CELLS

# A task sets these itself. A language model's bidirectional layer would see what it is to predict.
_RESERVED = {"input_size", "batch_first", "bidirectional", "device", "seed"}


def field_names(settings: Any) -> set[str]:
    return {field.name for field in dataclasses.fields(settings)}


def split_options(settings: type, options: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The dataclass `settings` built from its own options, and the options that are left."""
    names = field_names(settings)
    own = {name: value for name, value in options.items() if name in names}
    return settings(**own), {name: options[name] for name in options if name not in names}


def layer_option_names(cell: str) -> set[str]:
    return field_names(CELLS[cell]) - _RESERVED


def require_layer_options(
    cell: str, options: Mapping[str, Any], task: str, also: Collection[str] = ()
) -> None:
    """`also` names the reserved options that this task allows."""
    checks.choice("cell", cell, CELLS)
    for name in options:
        owners = [other for other in CELLS if name in {*layer_option_names(other), *also}]
        if not owners:
            raise TypeError(f"{name} is not an option of {task}")
        if cell not in owners:
            raise ValueError(f"{name} does not apply to {cell}, only to {', '.join(owners)}")
    if options.get("skip_coupled") is False and options.get("skip") != "highway":
        raise ValueError("skip_coupled does not apply without a highway skip")
