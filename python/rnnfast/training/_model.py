"""A model made of other modules."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from rnnfast._base.module import Layer, Module
from rnnfast._base.types import Array


def _holds_modules(value: object) -> bool:
    """One item decides, so that a long list of words or batches costs nothing at each step."""
    if isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        return _holds_modules(next((item for item in items if item is not None), None))
    return isinstance(value, Module)


def _layers(holder: Any, prefix: str, seen: set[int]) -> Iterator[tuple[str, Layer]]:
    seen.add(id(holder))
    inside = vars(holder) if isinstance(holder, Model) else holder
    for key, value in inside.items() if isinstance(inside, dict) else enumerate(inside):
        if id(value) in seen or not _holds_modules(value):
            continue
        if isinstance(value, Layer):
            seen.add(id(value))
            yield f"{prefix}{key}.", value
        else:
            yield from _layers(value, f"{prefix}{key}.", seen)


class Model(Module):
    """The base of a composed model. Its weights are those of its attributes that are modules.

    A weight is named "attribute.name", or "attribute.key.name" in a list, tuple or dict of modules.
    A module that is held twice, at any depth, counts once, under its first name.
    """

    def _children(self) -> dict[str, Layer]:
        return dict(_layers(self, "", set()))

    def _require_one_precision(self) -> None:
        """For a model whose file names the precision once."""
        if (
            len(
                {part.precision for part in self._children().values() if hasattr(part, "precision")}
            )
            > 1
        ):
            raise ValueError(
                "the model's layers differ in precision, which its file cannot hold: "
                "convert the whole model with rnnfast.with_precision"
            )

    def _layout(self) -> dict[str, tuple[tuple[int, ...], np.dtype[Any]]]:
        return {
            prefix + name: entry
            for prefix, child in self._children().items()
            for name, entry in child._layout().items()
        }

    def _parameters(self) -> dict[str, Array]:
        return {
            prefix + name: array
            for prefix, child in self._children().items()
            for name, array in child._parameters().items()
        }

    def _replace(self, parameters: Mapping[str, Array]) -> None:
        for prefix, child in self._children().items():
            child._replace({name: parameters[prefix + name] for name in child._layout()})
