"""Converts a layer or model to another precision."""

from __future__ import annotations

import copy
from typing import Any, TypeVar

from rnnfast._base.module import Layer, Module

_Model = TypeVar("_Model")


def with_precision(model: _Model, precision: str | None) -> _Model:
    """Return a copy of a layer or model whose matrix products run in another precision.

    Only the operands of the products are rounded. Sums, biases, the state and every array that is
    passed or returned stay in float32.

    Parameters
    ----------
    model : layer, model or fitted sequence estimator
        A recurrent layer, `Linear`, `Embedding`, `LanguageModel`, `AcousticModel`, a
        `training.Model` of your own, or a fitted sequence estimator. It is not changed.
    precision : {"float32", "bfloat16", "int8", None}
        None is the dtype's own. "bfloat16" keeps the weights whole, and can train. "int8" rounds
        the weights for good and has no gradients, but its files are about a quarter of the size.

    Returns
    -------
    model
        The copy, of the same class.

    Raises
    ------
    TypeError
        If `model` has no layers to convert.
    ValueError
        If a lower precision is asked of a layer in float64 or on a GPU.

    Examples
    --------
    >>> import numpy as np
    >>> import rnnfast as rf
    >>> layer = rf.LSTM(3, 8, seed=0)
    >>> small = rf.with_precision(layer, "int8")
    >>> small
    LSTM(3, 8, precision='int8')
    >>> x = np.ones((5, 2, 3))
    >>> bool(np.abs(small(x)[0] - layer(x)[0]).max() < 0.01)
    True
    """
    network: Any = getattr(model, "network_", model)
    layers = network._children().values() if isinstance(network, Module) else ()
    converted = {
        id(layer): _converted(layer, precision) for layer in layers if hasattr(layer, "precision")
    }
    if not converted:
        hint = ""
        if hasattr(model, "layer_options"):
            hint = ", which is not fitted"
        elif hasattr(model, "to_native"):
            hint = ": pass its to_native()"
        raise TypeError(
            "with_precision takes a layer, a model of layers or a fitted sequence estimator, "
            f"got {type(model).__name__}{hint}"
        )
    # With `converted` as deepcopy's memo, every reference to a layer, such as a tied embedding's,
    # becomes a reference to its conversion.
    return copy.deepcopy(model, converted)


def _converted(layer: Layer, precision: str | None) -> Layer:
    converted = layer._from_config(layer._config() | {"precision": precision})
    converted._replace(layer._parameters())
    return converted
