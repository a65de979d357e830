"""The engine as a pair of `torch.library` operators, so that `torch.compile` keeps one graph.

An operator takes only tensors and plain values. So the layer comes as its description, and the
forward operator returns a ticket: a number under which it keeps its recording for the backward one.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rnnfast.layers import Recurrent, checked_interval
from rnnfast.torch._native import Arguments, Result, call_engine
from rnnfast.torch._tensors import as_array, as_tensor, leaves, map_leaves, with_leaves
from rnnfast.torch._weights import Mirror

_TICKETS = itertools.count(1)
_RECORDINGS: dict[int, Any] = {}


def _nested(layer: Recurrent, parts: Sequence[Any]) -> Any:
    return with_leaves(layer.initial_state(0), parts)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _outline(description: str) -> tuple[bool, int, int]:
    """Return whether the layer draws masks, and how its state is nested."""
    layer = Mirror.described(description).template()
    list_length = 0 if isinstance(layer.hidden_size, int) else layer.num_layers
    return layer._has_masks, layer._state_parts or 0, list_length


def call_operator(
    description: str, weights: Sequence[Tensor], x: Any, hx: Any, arguments: Arguments
) -> tuple[Any, Any]:
    """Add a call to the graph that is being compiled."""
    has_masks, parts, list_length = _outline(description)
    lengths, resets, training, return_cells, every = arguments
    inputs, states = leaves(x), [] if hx is None else leaves(hx)
    tensors = [*inputs, *states, *weights]
    *results, _ = _forward(
        description,
        tensors,
        len(inputs),
        len(states),
        None if lengths is None else torch.as_tensor(lengths),
        None if resets is None else torch.as_tensor(resets),
        torch.randint(2**63 - 1, (), device="cpu") if training and has_masks else None,
        return_cells,
        every,
        [torch.is_grad_enabled() and tensor.requires_grad for tensor in tensors],
    )
    y, state = (tuple(results[:2]), results[2:]) if return_cells else (results[0], results[1:])
    if list_length:
        state = [state[first : first + list_length] for first in range(0, len(state), list_length)]
    return y, tuple(state) if parts else state[0]


def _run(
    description: str,
    tensors: list[Tensor],
    inputs: int,
    states: int,
    lengths: Tensor | None,
    resets: Tensor | None,
    seed: Tensor | None,
    return_cells: bool,
    every: int | None,
    wanted: list[bool],
) -> Result:
    mirror = Mirror.described(description)
    template = mirror.template()
    if states not in (0, len(template._state.shapes)):
        raise ValueError(f"hx has {states} tensors, but must have {len(template._state.shapes)}")
    return call_engine(
        mirror,
        tensors[inputs + states :],
        tuple(tensors[:inputs]) if isinstance(template.input_size, tuple) else tensors[0],
        _nested(template, tensors[inputs : inputs + states]) if states else None,
        Arguments(lengths, resets, seed is not None, return_cells, checked_interval(every)),
        None if seed is None else template._mask_seed(True, int(seed)),
        wanted if any(wanted) else None,
    )


def _fresh_tensor(array: Any) -> Tensor:
    return as_tensor(array).contiguous()


@torch.library.custom_op("rnnfast::forward", mutates_args=())  # type: ignore[untyped-decorator]
def _forward(
    description: str,
    tensors: list[Tensor],
    inputs: int,
    states: int,
    lengths: Tensor | None,
    resets: Tensor | None,
    seed: Tensor | None,
    return_cells: bool,
    every: int | None,
    wanted: list[bool],
) -> list[Tensor]:
    result = _run(
        description, tensors, inputs, states, lengths, resets, seed, return_cells, every, wanted
    )
    ticket = np.zeros(1, np.int64)
    if any(wanted):
        ticket[0] = number = next(_TICKETS)
        _RECORDINGS[number] = result.backward, map_leaves(lambda _: None, result.arrays)
        weakref.finalize(ticket, _RECORDINGS.pop, number)
    return [*map(_fresh_tensor, leaves(result.arrays)), torch.from_numpy(ticket)]


@_forward.register_fake  # type: ignore[untyped-decorator]
def _forward_shapes(
    description: str, tensors: list[Tensor], inputs: int, *rest: Any
) -> list[Tensor]:
    layer, return_cells = Mirror.described(description).template(), rest[4]
    x = max(tensors[:inputs], key=Tensor.dim)
    widths = [layer.output_size]
    if return_cells:
        widths.append(layer._widths[-1] * (2 if layer.bidirectional else 1))
    rows = [x.shape[0 if layer.batch_first else 1]] if x.dim() == 3 else []
    results = [x.new_empty((*x.shape[:-1], width)) for width in widths]
    for slots, width in layer._state.shapes:
        results.append(x.new_empty((*([slots] if layer._has_layer_axis else []), *rows, width)))
    return [*results, torch.empty(1, dtype=torch.int64, device="cpu")]


@torch.library.custom_op("rnnfast::backward", mutates_args=())  # type: ignore[untyped-decorator]
def _backward(
    ticket: Tensor,
    given: list[Tensor],
    description: str,
    tensors: list[Tensor],
    inputs: int,
    states: int,
    lengths: Tensor | None,
    resets: Tensor | None,
    seed: Tensor | None,
    return_cells: bool,
    every: int | None,
    wanted: list[bool],
) -> list[Tensor]:
    backward, layout = _RECORDINGS.get(int(ticket), (None, None))
    if backward is None:  # The ticket has been copied, as by offloading, and its original freed.
        layout, backward, _ = _run(
            description, tensors, inputs, states, lengths, resets, seed, return_cells, every, wanted
        )
    assert backward is not None
    arrays = backward(*with_leaves(layout, map(as_array, given)))
    # An operator's results may not share memory, but on a GPU these are views of one buffer.
    return [
        _fresh_tensor(array)
        if isinstance(array, np.ndarray)
        else array.clone(memory_format=torch.contiguous_format)
        for array in arrays
        if array is not None
    ]


@_backward.register_fake  # type: ignore[untyped-decorator]
def _backward_shapes(
    _: Tensor, __: Any, ___: str, tensors: list[Tensor], *rest: Any
) -> list[Tensor]:
    return [
        one.new_empty(one.shape)
        for one, is_wanted in zip(tensors, rest[-1], strict=True)
        if is_wanted
    ]


def _save(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    ctx.description, tensors, *ctx.counts, lengths, resets, seed = inputs[:7]
    ctx.options = inputs[7:]
    ctx.save_for_backward(output[-1], lengths, resets, seed, *tensors)


def _differentiate(ctx: Any, given: list[Tensor]) -> tuple[Any, ...]:
    ticket, lengths, resets, seed, *tensors = ctx.saved_tensors
    masks = lengths, resets, seed
    found = iter(
        _backward(ticket, given[:-1], ctx.description, tensors, *ctx.counts, *masks, *ctx.options)
    )
    gradients = [next(found) if is_wanted else None for is_wanted in ctx.options[-1]]
    return None, gradients, *[None] * 8


_forward.register_autograd(_differentiate, setup_context=_save)
