"""Divides a task's keyword options between its own settings and its recurrent layer."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any, TypeVar

from rnnfast._tasks.cells import NAMED_CELLS, cell_class
from rnnfast.layers import GRAPHS, Recurrent

# A task sets these layer arguments itself, unless it allows them. For example, a language model
# cannot be bidirectional, because it would then see the tokens that it is to predict.
_RESERVED = {"input_size", "batch_first", "bidirectional", "device", "seed"}
_Settings = TypeVar("_Settings")


def field_names(settings: Any) -> set[str]:
    return {field.name for field in dataclasses.fields(settings)}


def split_options(
    settings: type[_Settings], options: Mapping[str, Any]
) -> tuple[_Settings, dict[str, Any]]:
    """Build the dataclass `settings` from the options that it names, and return the rest too."""
    names = field_names(settings)
    own = {name: value for name, value in options.items() if name in names}
    return settings(**own), {name: options[name] for name in options if name not in names}


def layer_option_names(kind: type[Recurrent]) -> set[str]:
    return field_names(kind) - _RESERVED


def require_layer_options(
    cell: object, options: Mapping[str, Any], task: str, also: Collection[str] = ()
) -> None:
    """Raise unless `cell` takes all of `options`.

    `task` names the caller in the message, and `also` lists the reserved options that it allows.
    """
    kind = cell_class(cell, options)
    for name in options:
        if name in {*layer_option_names(kind), *also, GRAPHS}:
            continue
        owners = [other for other, its in NAMED_CELLS.items() if name in layer_option_names(its)]
        if not owners:
            raise TypeError(f"{name} is not an option of {task}")
        raise ValueError(f"{name} does not apply to {kind.__name__}, only to {', '.join(owners)}")
    if options.get("skip_coupled") is False and options.get("skip") != "highway":
        raise ValueError("skip_coupled does not apply without a highway skip")
