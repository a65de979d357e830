"""Adds a native call to torch's autograd graph, as one node that runs the native `backward`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from rnnfast.torch._native import Arguments, Result
from rnnfast.torch._tensors import (
    as_array,
    as_tensor,
    is_transforming,
    leaves,
    map_leaves,
    with_leaves,
)
from rnnfast.torch._unrolled import unrolled
from rnnfast.torch._weights import Mirror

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
            return as_array(gradient)
        if isinstance(self.like, np.ndarray):
            return np.zeros(self.shape, self.like.dtype)
        return self.like.new_zeros(self.shape)


class Replay(NamedTuple):
    """What it takes to repeat a call in torch's own operators, with the same masks."""

    mirror: Mirror
    x: Any
    hx: Any
    arguments: Arguments
    seed: int | None

    def gradients(
        self, tensors: Sequence[torch.Tensor], given: Sequence[torch.Tensor | None]
    ) -> list[torch.Tensor | None]:
        """Return the gradients of `tensors`, in a form that torch can differentiate or batch."""
        if self.mirror.refuses_replay:
            raise RuntimeError(self.mirror.refuses_replay)
        create_graph = torch.is_grad_enabled()
        with torch.enable_grad():
            # The state may itself come from the weights. Views leave that path out.
            views = [tensor.view_as(tensor) for tensor in tensors]
            remaining = iter(views)
            x = with_leaves(self.x, remaining)
            hx = None if self.hx is None else with_leaves(self.hx, remaining)
            template = self.mirror.template()
            results = leaves(unrolled(template, list(remaining), x, hx, self.arguments, self.seed))
        pairs = [
            (y, dy)
            for y, dy in zip(results, given, strict=True)
            if dy is not None and y.requires_grad
        ]
        if not pairs:
            return [None] * len(views)
        outputs, seeds = zip(*pairs, strict=True)
        wanted = [view for view in views if view.requires_grad]
        found = iter(
            torch.autograd.grad(
                outputs, wanted, seeds, create_graph=create_graph, materialize_grads=True
            )
        )
        return [next(found) if view.requires_grad else None for view in views]


def _is_batched(gradient: torch.Tensor | None) -> bool:
    """Whether `is_grads_batched` has wrapped a gradient, which then has no memory of its own."""
    return gradient is not None and torch._C._functorch.is_legacy_batchedtensor(gradient)


def _versions(tensors: Sequence[torch.Tensor]) -> list[int]:
    return [0 if tensor.is_inference() else tensor._version for tensor in tensors]


class _NativeCall(torch.autograd.Function):  # type: ignore[misc]
    """The node for one call. Its outputs are y's parts, and then the state's."""

    @staticmethod
    def forward(ctx: Any, call: Any, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        result, ctx.replay, ctx.check = call
        ctx.native_backward = result.backward
        # Only the results' shapes are kept, or their memory would live as long as the graph.
        ctx.layout = map_leaves(_ZeroGradient.of, result.arrays)
        ctx.set_materialize_grads(False)
        # A saved tensor lets torch report a freed graph. An empty one is used because saving the
        # inputs would forbid writing to them, and only a replay reads them.
        ctx.save_for_backward(torch.from_numpy(_EMPTY))
        ctx.tensors, ctx.versions = tensors, _versions(tensors)
        return tuple(map(as_tensor, leaves(result.arrays)))

    @staticmethod
    def backward(ctx: Any, *given: torch.Tensor | None) -> tuple[Any, ...]:
        _ = ctx.saved_tensors  # raises torch's own error if the graph has been freed
        if ctx.check is not None:
            ctx.check()
        if torch.is_grad_enabled() or is_transforming() or any(map(_is_batched, given)):
            if _versions(ctx.tensors) != ctx.versions:
                raise RuntimeError(
                    "an input or weight of a recurrent layer was changed in place since its call, "
                    "so its gradients cannot be differentiated again"
                )
            gradients = ctx.replay.gradients(ctx.tensors, given)
        else:
            remaining = iter(given)
            dy, dstate = map_leaves(lambda zero: zero.or_given(next(remaining)), ctx.layout)
            arrays = ctx.native_backward(dy, dstate)
            gradients = [None if array is None else as_tensor(array) for array in arrays]
        # torch frees only saved tensors. Without this, a loss that is kept for logging would keep
        # the native recording alive through its graph.
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            del ctx.native_backward, ctx.replay, ctx.check, ctx.tensors
        return None, *gradients


def attach(
    result: Result,
    tensors: Sequence[torch.Tensor],
    replay: Replay,
    check: Callable[[], None] | None,
) -> tuple[Any, Any]:
    """Return (y, state) as tensors that depend on `tensors`. `backward` calls `check` first."""
    y, state = with_leaves(result.arrays, _NativeCall.apply((result, replay, check), *tensors))
    return y, state
