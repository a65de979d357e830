"""Runs one call of a module: on the engine, as an operator in a compiled graph, or in torch."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch.nn.utils.rnn import PackedSequence

from rnnfast.layers import checked_interval
from rnnfast.torch._autograd import Replay, attach
from rnnfast.torch._native import Arguments as Arguments
from rnnfast.torch._native import call_engine
from rnnfast.torch._operator import call_operator
from rnnfast.torch._packed import Padding
from rnnfast.torch._tensors import (
    as_tensor,
    checked_like_weight,
    is_on_engine,
    is_transforming,
    leaves,
    map_leaves,
)
from rnnfast.torch._unrolled import unrolled
from rnnfast.torch._weights import Mirror


def run(
    mirror: Mirror, weights: Sequence[torch.Tensor], x: Any, hx: Any, arguments: Arguments
) -> tuple[Any, Any]:
    """Return (y, state) for the mirror's layer with these weights."""
    if isinstance(x, PackedSequence):
        if arguments.lengths is not None:
            raise ValueError("lengths cannot go with a PackedSequence, which has its own")
        padding = Padding(x, mirror.options["batch_first"])
        padded = padding.pad(x.data)
        y, state = run(mirror, weights, padded, hx, arguments._replace(lengths=padding.lengths))
        return map_leaves(padding.pack, y), state

    like = weights[0] if weights else leaves(x)[0]
    if is_transforming() or not is_on_engine(like):
        mirror.warn_if_off_engine(like)
        return unrolled(mirror.template(), weights, x, hx, arguments, None)
    if isinstance(mirror.options["input_size"], int):
        x = checked_like_weight("input", x, like)
    else:
        x = map_leaves(lambda part: checked_like_weight("input", part, like), x)
    if hx is not None:
        hx = map_leaves(lambda part: checked_like_weight("hx", part, like), hx)
    if not torch.compiler.is_compiling():
        return _run_eagerly(mirror, weights, x, hx, arguments)
    if mirror.is_frozen:  # An operator sees only the present weights.
        result: tuple[Any, Any] = _run_outside_the_graph(mirror, weights, x, hx, arguments)
        return result
    return call_operator(mirror.description, weights, x, hx, arguments)


def _run_eagerly(
    mirror: Mirror, weights: Sequence[torch.Tensor], x: Any, hx: Any, arguments: Arguments
) -> tuple[Any, Any]:
    checked_interval(arguments.checkpoint_every)
    seed = None
    if arguments.training and (template := mirror.template())._has_masks:
        seed = template._mask_seed(True, int(torch.randint(2**63 - 1, (), device="cpu")))
    wanted = None
    if torch.is_grad_enabled():
        tensors = [*leaves(x), *(() if hx is None else leaves(hx)), *weights]
        wanted = [tensor.requires_grad for tensor in tensors]
    if wanted is None or not any(wanted):
        arrays = call_engine(mirror, weights, x, hx, arguments, seed, None).arrays
        return map_leaves(as_tensor, arrays[0]), map_leaves(as_tensor, arrays[1])

    result = call_engine(mirror, weights, x, hx, arguments, seed, wanted)
    check = None
    if mirror.is_frozen and any(weight.requires_grad for weight in weights):
        check = partial(mirror.require_fresh, result.layer, weights)
    return attach(result, tensors, Replay(mirror, x, hx, arguments, seed), check)


_run_outside_the_graph = torch.compiler.disable(_run_eagerly, reason="the rnnfast module is frozen")
