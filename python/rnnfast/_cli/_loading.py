"""Loads the model file that a command is given."""

from __future__ import annotations

from typing import TypeVar

from rnnfast import load, with_precision

_Model = TypeVar("_Model")


def load_as(
    path: str, kind: type[_Model], noun: str, command: str, precision: str | None = None
) -> _Model:
    """Load a model of this `kind`, in `precision` if that is given.

    For a file of any other kind, the error asks for `noun`, as made by `rnnfast <command> train`.
    """
    model = load(path)
    if not isinstance(model, kind):
        raise ValueError(
            f"{path} holds a saved {type(model).__name__}, not {noun}: "
            f"make one with rnnfast {command} train"
        )
    return model if precision is None else with_precision(model, precision)
