"""Gradients: the result of a `backward`, and its names matched to a model's weights."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Protocol

from rnnfast._base import checks
from rnnfast._base.module import listed
from rnnfast._base.types import Array, StateLike, StateT

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Gradients(NamedTuple, Generic[StateT]):
    """The gradients of a loss, as the `backward` of any `vjp` returns them.

    Attributes
    ----------
    x : ndarray or None
        The gradient with respect to the input, shaped as it. It is None if the input is token ids.
    state : ndarray, a pair or list of them, or None
        The gradient with respect to the initial state, shaped as it. It is None without a state.
    params : dict of str to ndarray
        The gradient with respect to each weight, with the names and shapes of `state_dict()`.

    Examples
    --------
    >>> import numpy as np
    >>> import rnnfast as rf
    >>> y, h, backward = rf.GRU(3, 8, seed=0).vjp(np.ones((5, 2, 3)))
    >>> grads = backward(np.ones_like(y))
    >>> grads.x.shape, grads.state.shape, grads.params["weight_ih_l0"].shape
    ((5, 2, 3), (1, 2, 8), (24, 3))
    """

    # `Any` stands for None, so that a type checker accepts `grads.x.shape` without a test for it.
    x: Array | Any
    state: StateT
    params: dict[str, Array]


class RecurrentBackward(Protocol[StateT]):
    """The function that a recurrent layer's `vjp` returns."""

    def __call__(self, dy: ArrayLike, dstate: StateLike | None = None) -> Gradients[StateT]:
        """Backpropagate the gradients with respect to y and to the final state."""


def _named(gradients: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each gradient with its dotted name. The mappings in a list share one prefix."""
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
    """Return nested gradients keyed as `weights`, after checking them and summing any repeats."""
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
