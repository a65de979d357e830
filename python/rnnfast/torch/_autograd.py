"""Adds a native call to torch's autograd graph, as one node that runs the native `backward`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import torch
from torch.autograd import forward_ad

from rnnfast._base.gradients import Gradients
from rnnfast.torch._tensors import as_lasting_array, as_tensor, leaves, map_leaves, with_leaves

_EMPTY = np.empty(0, np.float32)


@dataclass(slots=True)
class _ZeroGradient:
    """The shape and kind of a result, from which to make zeros if the loss does not use it."""

    shape: tuple[int, ...]
    like: Any  # an empty array with the result's library, dtype and device

    @classmethod
    def of(cls, array: Any) -> _ZeroGradient:
        is_numpy = isinstance(array, np.ndarray)
        return cls(array.shape, np.empty(0, array.dtype) if is_numpy else array.new_empty(0))

    def or_given(self, gradient: torch.Tensor | None) -> Any:
        if gradient is not None:
            return as_lasting_array(gradient)
        if isinstance(self.like, np.ndarray):
            return np.zeros(self.shape, self.like.dtype)
        return self.like.new_zeros(self.shape)


class _NativeCall(torch.autograd.Function):  # type: ignore[misc]
    """The node for one call. Its outputs are an empty anchor, then y's parts, then the state's."""

    @staticmethod
    def forward(ctx: Any, call: Any, *_inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        results, ctx.native_backward, ctx.has_state = call
        # Only the results' shapes are kept, or their memory would live as long as the graph.
        ctx.layout = map_leaves(_ZeroGradient.of, results)
        ctx.set_materialize_grads(False)
        # A saved tensor lets torch report a freed graph, and links `_FirstOrder` to this node. An
        # empty one is used because saving a real input or output would forbid writing to it.
        anchor = torch.from_numpy(_EMPTY)
        ctx.save_for_backward(anchor)
        return anchor, *map(as_tensor, leaves(results))

    @staticmethod
    def backward(ctx: Any, _: None, *given: torch.Tensor | None) -> tuple[Any, ...]:
        (anchor,) = ctx.saved_tensors  # raises torch's own error if the graph has been freed
        remaining = iter(given)
        dy, dstate = map_leaves(lambda template: template.or_given(next(remaining)), ctx.layout)
        gradients = ctx.native_backward(dy, dstate)
        # torch frees only saved tensors. Without this, a loss that is kept for logging would keep
        # the native recording alive through its graph.
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            del ctx.native_backward
        states = leaves(gradients.state) if ctx.has_state else []
        arrays = [gradients.x, *states, *gradients.params.values()]
        if torch.is_grad_enabled():
            return None, *_FirstOrder.apply(arrays, anchor, *given)
        return None, *map(as_tensor, arrays)


class _FirstOrder(torch.autograd.Function):  # type: ignore[misc]
    """Passes gradients through, and raises if they are differentiated again.

    With `once_differentiable`, a gradient penalty would silently count as a constant.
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
    """Return the results (y, state) as tensors. `backward` is None if no gradient is wanted."""
    # Under forward-mode AD the node is added anyway, so that torch raises instead of silently
    # dropping the tangent.
    if backward is None and forward_ad._current_level < 0:
        return map_leaves(as_tensor, results)
    call = results, backward, bool(states)
    return with_leaves(results, _NativeCall.apply(call, x, *states, *weights)[1:])
