"""What a `backward` returns, and matching gradients to a model's weights by name."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from rnnfast._base import checks
from rnnfast._base.module import listed
from rnnfast._base.types import Array


class Gradients(NamedTuple):
    """What a `backward` returns. `params` is keyed as `state_dict`."""

    x: Any
    state: Any
    params: dict[str, Array]


def _named(gradients: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(gradients, Mapping):
        for key, value in gradients.items():
            yield from _named(value, f"{name}.{key}" if name else str(key))
    elif isinstance(gradients, list) and gradients and isinstance(gradients[0], Mapping):
        for part in gradients:
            yield from _named(part, name)
    elif name:
        yield name, gradients
    else:
        raise TypeError(f"gradients must map names to arrays, got {type(gradients).__name__}")


def flat_gradients(gradients: Any, weights: Mapping[str, Array]) -> dict[str, Array]:
    flat: dict[str, Array] = {}
    for name, value in _named(gradients):
        if name not in weights:
            raise ValueError(
                f"there is a gradient for {name}, but no such weight: "
                f"key each child's `.params` by the child's name; the model has {listed(weights)}"
            )
        label = f"the gradient of {name}"
        array = checks.reals(label, value, weights[name].dtype)
        checks.require_shape(label, array, weights[name].shape)
        flat[name] = flat[name] + array if name in flat else array
    if len({array.dtype for array in flat.values()}) > 1:
        raise TypeError("the model mixes float32 and float64 weights: give its parts one dtype")
    return flat
