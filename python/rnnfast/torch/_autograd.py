"""Joins the results of a native call, and its `backward`, to torch's graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from torch.autograd import forward_ad

import torch
from rnnfast._base.gradients import Gradients
from rnnfast.torch._tensors import as_kept_array, as_tensor, filled, leaves, mapped

_EMPTY = np.empty(0, np.float32)


@dataclass(slots=True)
class _Blank:
    """The zero gradient of a result that the loss does not use."""

    shape: tuple[int, ...]
    like: Any  # an array with no elements

    @classmethod
    def of(cls, array: Any) -> _Blank:
        is_numpy = isinstance(array, np.ndarray)
        return cls(array.shape, np.empty(0, array.dtype) if is_numpy else array.new_empty(0))

    def or_given(self, gradient: torch.Tensor | None) -> Any:
        if gradient is not None:
            return as_kept_array(gradient)
        if isinstance(self.like, np.ndarray):
            return np.zeros(self.shape, self.like.dtype)
        return self.like.new_zeros(self.shape)


class _Sweep(torch.autograd.Function):  # type: ignore[misc]
    """Its outputs are an empty anchor, then y's parts, then the state's."""

    @staticmethod
    def forward(ctx: Any, call: Any, *_inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        results, ctx.native_backward, ctx.has_state = call
        # Not the results themselves: they would live as long as the graph.
        ctx.layout = mapped(_Blank.of, results)
        ctx.set_materialize_grads(False)
        # The anchor stands for this node. Saving a real input or output would forbid writing
        # to it, though the native `backward` has its own copies.
        anchor = torch.from_numpy(_EMPTY)
        ctx.save_for_backward(anchor)
        return anchor, *map(as_tensor, leaves(results))

    @staticmethod
    def backward(ctx: Any, _: None, *given: torch.Tensor | None) -> tuple[Any, ...]:
        (anchor,) = ctx.saved_tensors  # raises torch's own error if the graph has been freed
        remaining = iter(given)
        dy, dstate = mapped(lambda blank: blank.or_given(next(remaining)), ctx.layout)
        found = ctx.native_backward(dy, dstate)
        # torch frees only saved tensors, and a loss that is kept for a log keeps its graph.
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            del ctx.native_backward
        states = leaves(found.state) if ctx.has_state else []
        arrays = [found.x, *states, *found.params.values()]
        if torch.is_grad_enabled():
            return None, *_FirstOrder.apply(arrays, anchor, *given)
        return None, *map(as_tensor, arrays)


class _FirstOrder(torch.autograd.Function):  # type: ignore[misc]
    """Gradients that refuse to be differentiated.

    With `once_differentiable`, a gradient penalty would count as a constant, without a word.
    """

    @staticmethod
    def forward(_ctx: Any, arrays: Any, *_sources: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(map(as_tensor, arrays))

    @staticmethod
    def backward(*_: Any) -> NoReturn:
        raise RuntimeError(
            "rnnfast.torch does not support double backward: "
            "use torch.nn's layer where a gradient must itself be differentiated"
        )


def attach(
    results: Any,
    backward: Callable[..., Gradients] | None,
    x: torch.Tensor,
    states: Sequence[torch.Tensor],
    weights: Sequence[torch.Tensor],
) -> Any:
    """(y, state) as tensors. `backward` is None where no gradient is wanted."""
    # In forward mode a node is needed all the same: it raises, where a tangent would be lost.
    if backward is None and forward_ad._current_level < 0:
        return mapped(as_tensor, results)
    call = results, backward, bool(states)
    return filled(results, _Sweep.apply(call, x, *states, *weights)[1:])
