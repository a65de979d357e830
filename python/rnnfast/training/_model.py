"""`Model`, the base class that gathers its layers' weights into one state dict."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from rnnfast._base.module import Layer, Module
from rnnfast._base.types import Array


def _holds_modules(value: object) -> bool:
    """Say whether `value` is a module, or a container of modules.

    Only a container's first item that is not None is looked at. This runs at every training step,
    and a model may also hold a long list of words or batches.
    """
    if isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        return _holds_modules(next((item for item in items if item is not None), None))
    return isinstance(value, Module)


def _layers(holder: Any, prefix: str, seen: set[int]) -> Iterator[tuple[str, Layer]]:
    """Yield each layer under `holder` once, with the prefix of its weights' names."""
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
    """The base class of a model that is composed of layers.

    Assign the layers as attributes. A list, tuple or dict of layers works too, and so does another
    `Model`. Their weights become the model's, under the names "attribute.name", or
    "attribute.key.name" in a container. A layer that is held twice counts once, under its first
    name. There is no need to call ``super().__init__()``.

    Examples
    --------
    A training step runs each layer's `vjp`, and then the `backward` functions in reverse.

    >>> import numpy as np
    >>> import rnnfast as rf
    >>> from rnnfast.training import AdamW, Linear, Model, cross_entropy, fit
    >>> class Tagger(Model):
    ...     def __init__(self):
    ...         self.rnn = rf.GRU(3, 8, seed=0)
    ...         self.output = Linear(8, 2, seed=1)
    ...
    ...     def train_step(self, batch, state, rng):
    ...         x, targets = batch
    ...         h, _, rnn_backward = self.rnn.vjp(x, rng=rng)
    ...         logits, output_backward = self.output.vjp(h)
    ...         loss, dlogits = cross_entropy(logits, targets)
    ...         output = output_backward(dlogits)
    ...         rnn = rnn_backward(output.x)
    ...         return loss, {"rnn": rnn.params, "output": output.params}, None
    >>> model = Tagger()
    >>> sorted(model.state_dict())[:3]
    ['output.bias', 'output.weight', 'rnn.bias_hh_l0']
    >>> inputs = np.random.default_rng(0).normal(size=(30, 10, 4, 3))  # 30 batches of (T, N, 3)
    >>> batches = [(x, (x[..., 0] > 0).astype(int)) for x in inputs]
    >>> history = fit(model, model.train_step, batches, AdamW(0.05), seed=0, progress=False)
    >>> bool(history.losses[-1] < history.losses[0] / 2)
    True
    """

    def _children(self) -> dict[str, Layer]:
        return dict(_layers(self, "", set()))

    def _require_one_precision(self) -> None:
        """Raise if the layers differ in precision, for a model whose file stores only one."""
        layers = self._children().values()
        if len({layer.precision for layer in layers if hasattr(layer, "precision")}) > 1:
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
