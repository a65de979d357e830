"""Runs one call of a module: converts the tensors, calls the native layer, and converts back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch.nn.utils.rnn import PackedSequence

from rnnfast.layers import Recurrent, checked_interval
from rnnfast.torch._autograd import attach
from rnnfast.torch._packed import Padding
from rnnfast.torch._tensors import (
    as_array,
    as_lasting_array,
    as_mask,
    checked_like_weight,
    leaves,
    map_leaves,
)


def run(
    layer: Recurrent,
    weights: Sequence[torch.Tensor],
    given: Any,
    hx: Any,
    lengths: Any,
    resets: Any,
    *,
    training: bool,
    return_cells: bool,
    checkpoint_every: int | None,
) -> tuple[Any, Any]:
    """Call `layer`, which holds the values of `weights`, and send its gradients to those."""
    every = checked_interval(checkpoint_every)
    padding = None
    if isinstance(given, PackedSequence):
        if lengths is not None:
            raise ValueError("lengths cannot go with a PackedSequence, which has its own")
        data = checked_like_weight("input", given.data, weights[0])
        padding = Padding(given, layer.batch_first)
        x, lengths = padding.pad(data), padding.lengths
    else:
        x = checked_like_weight("input", given, weights[0])
    if hx is not None:
        hx = map_leaves(lambda part: checked_like_weight("hx", part, weights[0]), hx)
    states = [] if hx is None else leaves(hx)

    arguments = (
        # Checkpoints read x again in `backward`, so its memory must stay where it is.
        as_array(x) if every is None else as_lasting_array(x),
        None if hx is None else map_leaves(as_lasting_array, hx),
        as_mask("lengths", lengths),
        as_mask("resets", resets),
    )
    seed = None
    if training and layer._has_masks:
        seed = int(torch.randint(2**63 - 1, (), device="cpu"))
    needs_gradients = torch.is_grad_enabled() and any(
        tensor.requires_grad for tensor in (*weights, x, *states)
    )
    if needs_gradients or seed is not None:
        if layer.precision == "int8":
            raise ValueError("precision int8 is for inference: use eval() and torch.no_grad()")
        y, state, backward = layer.vjp(*arguments, training, seed, every, return_cells=return_cells)
    else:
        (y, state), backward = layer(*arguments, return_cells=return_cells), None
    y, state = attach((y, state), backward, x, states, weights)
    return y if padding is None else map_leaves(padding.pack, y), state
