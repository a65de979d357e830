"""Joins the results of a native call, and its `backward`, to torch's graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import torch

from rnnfast._module import Gradients
from rnnfast.torch._tensors import as_array, filled, leaves, mapped


class _Call(NamedTuple):
    results: Any  # (y, state), as arrays
    backward: Callable[..., Gradients] | None
    has_state: bool


class _Sweep(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, call: _Call, *_inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        # Not the results themselves: they would live as long as the graph.
        ctx.call = call._replace(results=mapped(lambda _: None, call.results))
        # An empty output stands for this node. Saving a real input or output would forbid
        # writing to it, though the native `backward` has its own copies.
        anchor = torch.empty(0, device="cpu")
        ctx.save_for_backward(anchor)
        return anchor, *map(torch.from_numpy, leaves(call.results))

    @staticmethod
    def backward(ctx: Any, _: torch.Tensor, *given: torch.Tensor) -> tuple[Any, ...]:
        (anchor,) = ctx.saved_tensors  # raises torch's own error if the graph has been freed
        call = ctx.call
        found = call.backward(*filled(call.results, map(as_array, given)))
        # torch frees only saved tensors, and a loss that is kept for a log keeps its graph.
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            del ctx.call
        states = leaves(found.state) if call.has_state else []
        arrays = [found.x, *states, *found.params.values()]
        if torch.is_grad_enabled():
            return None, *_FirstOrder.apply(arrays, anchor, *given)
        return None, *map(torch.from_numpy, arrays)


class _FirstOrder(torch.autograd.Function):  # type: ignore[misc]
    """Gradients that refuse to be differentiated.

    With `once_differentiable`, a gradient penalty would count as a constant, without a word.
    """

    @staticmethod
    def forward(_ctx: Any, arrays: Any, *_sources: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(map(torch.from_numpy, arrays))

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
    """(y, state) as tensors. A call without `backward` comes too, so that forward mode raises."""
    call = _Call(results, backward, bool(states))
    return filled(results, _Sweep.apply(call, x, *states, *weights)[1:])
