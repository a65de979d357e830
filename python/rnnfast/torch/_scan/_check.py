"""Compares a trace with its cell over a few steps, in outputs and in gradients."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from rnnfast._tracer import BATCH_SIZE, TraceError
from rnnfast.torch._call import Arguments
from rnnfast.torch._scan._cell import (
    call_cell,
    contents_of,
    fresh_leaf,
    loop,
    shaped_as,
    tensors_in,
    with_copies,
)
from rnnfast.torch._scan._program import Program

STEPS = 3
# This differs from the trace's batch, to find a step that mixes rows or computes with their number.
# As a multiple of it, it makes the cell and the trace draw the same random numbers.
ROWS = 2 * BATCH_SIZE
_TOLERANCES = {torch.float32: 1e-3, torch.float64: 1e-6}
_INFERENCE = Arguments(None, None, False, False, None)
_CAUSES = (
    "A step must not mix rows, compute with the batch size, ask whether gradients are on or keep "
    "anything between calls. The backward of an autograd.Function must use torch's operators"
)


def check(cell: nn.Module, program: Program, x: Any, state: Any, from_none: bool) -> None:
    """Raise TraceError unless they agree on this x and state, and on random ones.

    They have STEPS and ROWS. With `from_none`, the cell must also take None for this state.
    """
    _compare(cell, program, x, state, from_none, is_moved=False)

    # The caller's data may be all zeros. These are positive, as a time or a normaliser must be.
    def randomised(tree: Any) -> Any:
        parts = tensors_in("input", tree)
        return shaped_as(
            tree, [0.1 + torch.rand_like(a) if a.is_floating_point() else a for a in parts]
        )

    _compare(cell, program, randomised(x), randomised(state), False, is_moved=True)
    with torch.no_grad():  # The one trace also serves inference.
        _compare(cell, program, randomised(x), randomised(state), False, is_moved=True)


def _compare(
    cell: nn.Module, program: Program, x: Any, state: Any, from_none: bool, is_moved: bool
) -> None:
    contents = contents_of(cell)
    settings: list[Any] = []

    def eager(x_t: Any, state_t: Any) -> tuple[Any, Any]:
        result = call_cell(cell, x_t, state_t, as_none=from_none and not settings)
        settings.append(contents_of(cell).settings)
        return result

    def traced(weights: Sequence[Tensor], x_t: Any, state_t: Any) -> tuple[Any, Any]:
        inputs = [part[None] for part in tensors_in("input", x_t)]
        values = program.values_once(weights)
        assert values is not None
        y, final = program.run(values, inputs, tensors_in("state", state_t), _INFERENCE)
        return shaped_as(y, [part[0] for part in tensors_in("y", y)]), shaped_as(state_t, final)

    def results(make_step: Callable[[Sequence[Tensor]], Any]) -> dict[str, Tensor]:
        with with_copies(cell) as weights, torch.random.fork_rng(devices):
            if is_moved:
                _move_off_zero(program, weights, contents.tensors)
            return _results(
                make_step(weights), dict(zip(contents.names, weights, strict=True)), x, state
            )

    devices = devices_of(x)
    expected, found = results(lambda _: eager), results(lambda weights: partial(traced, weights))
    name = type(cell).__name__
    if settings[-1] != settings[-2]:
        raise TraceError(
            f"cannot trace {name}: it changes its own attributes at each step. Keep what "
            "changes in the state"
        )
    tolerance = _TOLERANCES[tensors_in("state", state)[0].dtype]
    # A gradient that is zero in theory holds only the rounding errors of the others.
    floor = 1e-2 * max(_size(one) for label, one in expected.items())
    for label, wanted in expected.items():
        if from_none and label.startswith("the gradient of state"):
            continue
        scale = max(_size(wanted), floor if label.startswith("the gradient") else 0, 1e-6)
        error = (found[label] - wanted).abs().where(wanted.isfinite(), 0)
        if not (error <= tolerance * scale).all():
            causes = _CAUSES
            if from_none:
                causes = f"If None stands for a state other than zeros, pass that state. {causes}"
            raise TraceError(
                f"cannot trace {name}: over {STEPS} steps, {label} differs from that of the trace "
                f"by {float(error.max()):.2g}. {causes}"
            )


def devices_of(x: Any) -> list[int]:
    """Return the GPUs whose random numbers a call on x may draw."""
    return sorted({part.get_device() for part in tensors_in("input", x) if part.is_cuda})


def _move_off_zero(program: Program, copies: Sequence[Tensor], originals: Sequence[Tensor]) -> None:
    """Move the Parameters a little, as one that starts at zero hides what it multiplies."""
    with torch.no_grad():
        for copy, original in zip(copies, originals, strict=True):
            if original.requires_grad:
                copy.mul_(0.98).add_(0.01 * (original == 0))
        if program.values_once(copies) is None:  # The trace is only for the present values.
            torch._foreach_copy_(list(copies), list(originals))


def _size(tensor: Tensor) -> float:
    return float(tensor.nan_to_num(0, 0, 0).abs().max()) if tensor.numel() else 0.0


def _results(step: Any, weights: dict[str, Tensor], x: Any, state: Any) -> dict[str, Tensor]:
    """Run the steps, and return their results and the gradients of a random loss, by name."""
    sources = dict(weights)
    trees = []
    for name, tree in (("input", x), ("state", state)):
        parts = [fresh_leaf(part) for part in tensors_in(name, tree)]
        sources |= {f"{name}[{index}]": part for index, part in enumerate(parts)}
        trees.append(shaped_as(tree, parts))

    def on_copies(*given: Any) -> Any:  # A step may write to its arguments.
        return step(*(shaped_as(t, [a.clone() for a in tensors_in("state", t)]) for t in given))

    y, final = loop(on_copies, trees[0], trees[1], None, None)
    results = {f"output[{k}]": one for k, one in enumerate(tensors_in("the output", y))}
    results |= {f"the final state[{k}]": one for k, one in enumerate(tensors_in("state", final))}
    generator = torch.Generator().manual_seed(0)
    seeds = [
        torch.randn(one.shape, generator=generator, device="cpu").to(one.device)
        for one in results.values()
    ]
    loss = sum((one * seed).sum() for one, seed in zip(results.values(), seeds, strict=True))
    sources = {name: one for name, one in sources.items() if one.requires_grad}
    gradients: Any = map(torch.zeros_like, sources.values())
    if isinstance(loss, Tensor) and loss.requires_grad:
        gradients = torch.autograd.grad(loss, list(sources.values()), materialize_grads=True)
    results |= {
        f"the gradient of {name}": one for name, one in zip(sources, gradients, strict=True)
    }
    return {label: one.detach().double() for label, one in results.items()}
