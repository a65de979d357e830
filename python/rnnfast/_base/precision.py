"""Converts a layer or model to another precision."""

from __future__ import annotations

import copy
from typing import Any, TypeVar

from rnnfast._base.module import Layer, Module

_Model = TypeVar("_Model")


def with_precision(model: _Model, precision: str | None) -> _Model:
    """A copy of a layer, model or fitted sequence estimator whose products run in `precision`.

    That is "float32", "bfloat16" or "int8". See docs/precision.md.
    """
    network: Any = getattr(model, "network_", model)
    parts = network._children().values() if isinstance(network, Module) else ()
    converted = {
        id(part): _converted(part, precision) for part in parts if hasattr(part, "precision")
    }
    if not converted:
        cure = ": pass its to_native()" * hasattr(model, "to_native")
        cure = ", which is not fitted" if hasattr(model, "layer_options") else cure
        raise TypeError(
            "with_precision takes a layer, a model of layers or a fitted sequence estimator, "
            f"got {type(model).__name__}{cure}"
        )
    # Whatever refers to a layer, as a tied embedding does, then refers to its conversion.
    return copy.deepcopy(model, converted)


def _converted(layer: Layer, precision: str | None) -> Layer:
    twin = layer._from_config(layer._config() | {"precision": precision})
    twin._replace(layer._parameters())
    return twin
