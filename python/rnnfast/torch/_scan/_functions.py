"""Keeps the backward of a custom `autograd.Function` in a trace, which torch's tracers drop.

A backward is a linear map B of the incoming gradient. So the function has the gradient of the
surrogate Bᵀx, where B is held constant, and autograd derives Bᵀx by differentiating B. For a spike,
whose backward is `g * slope`, that is `x * slope`. The trace then holds
`with_gradient_of(spike, x * slope)`.
"""

from __future__ import annotations

import inspect
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import _SingleLevelFunction

_PATCHING = threading.RLock()


@torch.library.custom_op("rnnfast::with_gradient_of", mutates_args=())  # type: ignore[untyped-decorator]
def with_gradient_of(value: Tensor, surrogate: Tensor) -> Tensor:
    return value.clone()


with_gradient_of.register_fake(lambda value, surrogate: torch.empty_like(value))
with_gradient_of.register_autograd(lambda ctx, gradient: (None, gradient))


@contextmanager
def keeping_backwards(probe: Tensor, applied: list[type]) -> Iterator[None]:
    """Rewrite each Function that this thread applies, and list it in `applied`.

    Their backwards are run on `probe`. The surrogate of a linear backward does not depend on that,
    so a trace that does has a backward that is not linear.
    """
    owner: int | None = threading.get_ident()

    def apply(function: Any, *args: Any, **options: Any) -> Any:
        nonlocal owner
        original = super(_SingleLevelFunction, function).apply
        if threading.get_ident() != owner:
            return original(*args, **options)
        # A Function within another is part of that one's forward or backward.
        thread, owner = owner, None
        applied.append(function)
        try:
            return _rewritten(function, original, args, options, probe)
        finally:
            owner = thread

    # Users bind `Function.apply` early, but it looks up this base class's at every call.
    with _PATCHING:
        _SingleLevelFunction.apply = classmethod(apply)
        try:
            yield
        finally:
            del _SingleLevelFunction.apply


def _rewritten(function: Any, original: Any, args: Any, options: Any, probe: Tensor) -> Any:
    varying = [k for k, arg in enumerate(args) if isinstance(arg, Tensor) and arg.requires_grad]
    cut = [
        arg.detach().requires_grad_().clone() if k in varying else arg for k, arg in enumerate(args)
    ]
    result = original(*cut, **options)
    outputs = list(result) if isinstance(result, tuple) else [result]
    places = [k for k, one in enumerate(outputs) if getattr(one, "requires_grad", False)]
    if not places or not torch.is_grad_enabled():
        return result

    incoming = [torch.zeros_like(one) if isinstance(one, Tensor) else None for one in outputs]
    for k in places:
        incoming[k] = (incoming[k] + probe.to(outputs[k])).requires_grad_()
    # `once_differentiable` would hide the backward from autograd, so it is unwrapped.
    is_named_vjp = function.vjp is not torch.autograd.Function.vjp
    backward = inspect.unwrap(function.vjp if is_named_vjp else function.backward)
    copies = [None if one is None else one.clone() for one in incoming]
    returned = backward(outputs[places[0]].grad_fn, *copies)
    gradients = returned if isinstance(returned, tuple | list) else (returned,)
    flowing = [k for k in varying if getattr(gradients[k], "requires_grad", False)]
    surrogates: Any = [None] * len(places)
    if flowing:
        # torch sums a gradient that is larger than its input, which was broadcast.
        surrogates = torch.autograd.grad(
            [gradients[k] for k in flowing],
            [incoming[k] for k in places],
            [args[k].expand_as(gradients[k]).to(gradients[k].dtype) for k in flowing],
            create_graph=True,
            allow_unused=True,
        )
    for k, surrogate in zip(places, surrogates, strict=True):
        value = outputs[k].detach()
        outputs[k] = value if surrogate is None else with_gradient_of(value, surrogate)
    return tuple(outputs) if isinstance(result, tuple) else outputs[0]
