"""A model made of other modules."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from rnnfast._checks import Array
from rnnfast._module import Module


class Model(Module):
    """The base of a composed model. Its weights are those of its attributes that are modules.

    A weight is named "attribute.name", or "attribute.0.name" in a list or tuple of modules.
    A module that is held twice counts once, under its first name.
    """

    def _children(self) -> dict[str, Module]:
        named: dict[int, tuple[str, Module]] = {}
        for name, value in vars(self).items():
            if isinstance(value, Module):
                named.setdefault(id(value), (name, value))
            # Only the first item decides, so that a long list of words costs nothing at each step.
            elif isinstance(value, list | tuple) and value and isinstance(value[0], Module):
                for index, item in enumerate(value):
                    if isinstance(item, Module):
                        named.setdefault(id(item), (f"{name}.{index}", item))
        return dict(named.values())

    def _layout(self) -> dict[str, tuple[tuple[int, ...], np.dtype[Any]]]:
        return {
            f"{prefix}.{name}": entry
            for prefix, child in self._children().items()
            for name, entry in child._layout().items()
        }

    def _parameters(self) -> dict[str, Array]:
        return {
            f"{prefix}.{name}": array
            for prefix, child in self._children().items()
            for name, array in child._parameters().items()
        }

    def _replace(self, parameters: Mapping[str, Array]) -> None:
        for prefix, child in self._children().items():
            child._replace({name: parameters[f"{prefix}.{name}"] for name in child._layout()})
