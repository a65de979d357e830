"""Calls the engine on tensors, with no regard for autograd."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from rnnfast._base.checks import flag
from rnnfast.layers import Call, Recurrent, Wanted
from rnnfast.torch._tensors import as_array, as_lasting_array, as_mask, leaves, map_leaves
from rnnfast.torch._weights import Mirror

# Up to this many steps, reading the weights in place beats comparing them with a snapshot.
_MAX_STEPS_IN_PLACE = 2
REFUSALS = (AttributeError, IndexError, RuntimeError, TypeError, ValueError)


class Arguments(NamedTuple):
    """What a call takes beside the tensors that can have gradients."""

    lengths: Any
    resets: Any
    training: bool
    return_cells: bool
    checkpoint_every: int | None


class Result(NamedTuple):
    """`arrays` is (y, state). `backward` takes their gradients, and returns those that are wanted.

    It lists them as `wanted` does, with None for the others.
    """

    arrays: Any
    backward: Callable[[Any, Any], list[Any]] | None
    layer: Recurrent


def call_engine(
    mirror: Mirror,
    weights: Sequence[torch.Tensor],
    x: Any,
    hx: Any,
    arguments: Arguments,
    seed: int | None,
    wanted: Sequence[bool] | None,
) -> Result:
    """Run one call. `wanted` is None for inference, or has a flag for each part of x, of hx and of
    the weights. `seed` is that of the masks, if there are any.
    """
    lengths, resets, _, return_cells, every = arguments
    # Checkpoints read x again in `backward`, so its memory must stay where it is.
    arrays = (
        map_leaves(as_array if every is None else as_lasting_array, x),
        None if hx is None else map_leaves(as_array, hx),
        as_mask("lengths", lengths),
        as_mask("resets", resets),
    )
    if wanted is None and seed is None:
        layer = mirror.borrowing(weights) if is_short(mirror, x) else mirror.layer(weights)
        return Result(layer(*arrays, return_cells=return_cells), None, layer)

    layer = mirror.layer(weights)
    if layer.precision == "int8":
        raise ValueError("precision int8 is for inference: use eval() and torch.no_grad()")
    inputs = len(leaves(x))
    first_weight = inputs + (0 if hx is None else len(leaves(hx)))
    flags = wanted or [False] * (first_weight + len(weights))
    names = {name for name, one in zip(layer._shapes(), flags[first_weight:], strict=True) if one}
    y, state, native_backward = layer._record(
        Call(layer, *arrays),
        flag("return_cells", return_cells),
        seed,
        every,
        Wanted(any(flags[:inputs]), any(flags[inputs:first_weight]), names),
    )

    def backward(dy: Any, dstate: Any) -> list[Any]:
        gradients = native_backward(dy, dstate)
        found: list[Any] = [None] * inputs if gradients.x is None else leaves(gradients.x)
        found += leaves(gradients.state) if first_weight > inputs else []
        found += gradients.params.values()
        return [array if is_wanted else None for array, is_wanted in zip(found, flags, strict=True)]

    return Result((y, state), backward, layer)


def short_call(
    mirror: Mirror,
    weights: Sequence[torch.Tensor],
    x: torch.Tensor,
    states: Any,
    resets: Any = None,
) -> Any:
    """Return the arrays (y, [the state's parts]) of a step of inference, read in place.

    A small step takes a few microseconds, so all checks are left to the extension, which raises one
    of REFUSALS. A tensor with fewer than three axes gains them in front.
    """
    added = (None,) * (3 - x.dim())
    if states is not None:
        states = [np.ascontiguousarray(as_array(part))[added] for part in states]
    if resets is not None:
        resets = np.ascontiguousarray(as_array(resets))
    bound = mirror.borrowing(weights)._version.bound
    return bound.forward(
        np.ascontiguousarray(as_array(x))[added], states, None, resets, False, False, None
    )[::2]


def is_short(mirror: Mirror, x: Any) -> bool:
    first = x if isinstance(x, torch.Tensor) else x[0]
    if mirror.is_frozen or mirror.options["precision"] or not first.is_cpu or first.dim() < 2:
        return False
    is_batch_first = mirror.options["batch_first"] and first.dim() == 3
    return bool(first.shape[1 if is_batch_first else 0] <= _MAX_STEPS_IN_PLACE)
