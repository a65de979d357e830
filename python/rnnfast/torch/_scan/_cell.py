"""Reads what a cell's step can depend on, and calls the cell in plain PyTorch."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from rnnfast._base.checks import require_shape
from rnnfast._tracer import TraceError
from rnnfast.torch._scan._settings import CACHES, key_of

_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
_BOOKKEEPING = (vars(nn.Module()).keys() - {"training"}) | CACHES


class Contents(NamedTuple):
    """A cell's tensors, and a key that changes with all else in it that could change its step."""

    names: list[str]
    tensors: list[Tensor]
    holders: list[tuple[dict[str, Any], str]]  # the dict that has each tensor, and its key there
    # A frozen Parameter counts too, so that freezing one needs no new trace.
    differentiable: list[bool]
    shapes: tuple[Hashable, ...]
    settings: tuple[Hashable, ...]


def contents_of(cell: nn.Module) -> Contents:
    names, tensors, holders, differentiable = [], [], [], []
    settings: list[Any] = []
    modules = list(cell.named_modules())
    seen = {id(module) for _, module in modules}
    for path, module in modules:
        own = vars(module)
        settings.append(
            (path, key_of(type(module), seen), *(tuple(own[hooks]) for hooks in _HOOKS))
        )
        for holder in (module._parameters, module._buffers, own):
            for name, value in holder.items():
                if isinstance(value, Tensor):
                    if nn.parameter.is_lazy(value):
                        raise TraceError(
                            f"the cell's {name} has no shape yet: call the cell once first"
                        )
                    names.append(f"{path}.{name}" if path else name)
                    tensors.append(value)
                    holders.append((holder, name))
                    differentiable.append(holder is module._parameters or value.requires_grad)
                elif name not in _BOOKKEEPING:
                    settings.append((name, key_of(value, seen)))
    shapes = (*names, *differentiable, *((one.shape, one.dtype, one.device) for one in tensors))
    return Contents(names, tensors, holders, differentiable, shapes, tuple(settings))


@contextmanager
def with_copies(cell: nn.Module) -> Iterator[list[Tensor]]:
    """Give the cell copies of its tensors for a while, and then restore all its attributes."""
    contents = contents_of(cell)
    dicts = [d for one in cell.modules() for d in (vars(one), one._parameters, one._buffers)]
    saved = [dict(one) for one in dicts]
    copies = list(map(fresh_leaf, contents.tensors, contents.differentiable))
    try:
        for (holder, name), copy in zip(contents.holders, copies, strict=True):
            holder[name] = copy
        yield copies
    finally:
        for one, items in zip(dicts, saved, strict=True):
            one.update(items)
            for name in one.keys() - items.keys():
                del one[name]


def fresh_leaf(tensor: Tensor, differentiable: bool = True) -> Tensor:
    copy = tensor.detach().clone(memory_format=torch.contiguous_format)
    return copy.requires_grad_(differentiable and copy.is_floating_point())


def is_flat(tree: Any) -> bool:
    """Whether this is a plain tuple of tensors, which spares a call torch's slow general trees."""
    return type(tree) is tuple and len(tree) > 0 and all(isinstance(one, Tensor) for one in tree)


def tensors_in(name: str, tree: Any) -> list[Tensor]:
    if isinstance(tree, Tensor):
        return [tree]
    if is_flat(tree):
        return list(tree)
    found: list[Tensor] = pytree.tree_leaves(tree)
    if not found or not all(isinstance(leaf, Tensor) for leaf in found):
        kinds = ", ".join(type(leaf).__name__ for leaf in found if not isinstance(leaf, Tensor))
        raise TypeError(f"{name} must be a tensor or a tuple of tensors, got {kinds or 'none'}")
    return found


def shaped_as(tree: Any, tensors: Sequence[Tensor]) -> Any:
    if isinstance(tree, Tensor):
        return tensors[0]
    if is_flat(tree):
        return tuple(tensors)
    return pytree.tree_unflatten(tensors, pytree.tree_structure(tree))


def _outline(tree: Any) -> Any:
    """Return a tree's nesting and shapes, with no regard for list or tuple."""
    if isinstance(tree, dict):
        return {key: _outline(item) for key, item in tree.items()}
    if isinstance(tree, list | tuple):
        return [_outline(item) for item in tree]
    return tuple(tree.shape) if isinstance(tree, Tensor) else type(tree).__name__


def _in_order_of(state: Any, new: Any) -> Any:
    """Return the new state with its dicts' keys in the order of the old one's."""
    if isinstance(state, dict):
        return {key: _in_order_of(item, new[key]) for key, item in state.items()}
    if isinstance(state, list | tuple):
        return [_in_order_of(*pair) for pair in zip(state, new, strict=True)]
    return new


def call_cell(cell: nn.Module, x: Any, state: Any, as_none: bool = False) -> tuple[Any, Any]:
    """Return (output, new state) for one step, whichever of the two forms the cell returns."""
    result = cell(x, None if as_none else state)
    if _outline(result) == _outline(state):
        y, new = tensors_in("the new state", result)[0], result
    elif (
        isinstance(result, tuple | list)
        and len(result) == 2
        and _outline(result[1]) == _outline(state)
    ):
        y, new = result
    else:
        raise TraceError(
            f"{type(cell).__name__} must return its new state, or (output, new state). It was "
            f"given a state of the shapes {_outline(state)}, and returned {_outline(result)}"
        )
    return y, shaped_as(state, tensors_in("the new state", _in_order_of(state, new)))


def zero_state(cell: nn.Module, x: Any) -> Any:
    """Return zeros shaped as the state that the cell makes for itself when it is given None."""
    name = type(cell).__name__
    try:
        result = cell(x, None)
    except (AttributeError, TypeError) as error:
        raise TypeError(f"{name} does not take None as its state ({error}): pass one") from error
    # The result is the state itself, or a pair that ends with it. Only one of the two can work.
    is_pair = isinstance(result, tuple | list) and len(result) == 2
    guesses = [result, result[1]] if is_pair else [result]
    for guess in guesses[::-1] if is_pair and not isinstance(result[1], Tensor) else guesses:
        zeros = pytree.tree_map(torch.zeros_like, guess)
        try:
            call_cell(cell, x, zeros)
        except Exception as error:
            failure = error
        else:
            return zeros
    raise TypeError(f"the shape of {name}'s state is unclear ({failure}): pass one") from failure


def loop(
    step: Callable[[Any, Any], tuple[Any, Any]], x: Any, state: Any, lengths: Any, resets: Any
) -> tuple[Any, Any]:
    """Run `step` over a sequence in Python, with the engine's rules for lengths and resets."""
    parts = tensors_in("input", x)
    steps, rows = parts[0].shape[:2]
    device = parts[0].device
    valid = None
    if lengths is not None:
        lengths = require_shape("lengths", torch.as_tensor(lengths, device=device), (rows,))
        valid = torch.arange(steps, device=device)[:, None] < lengths
    if resets is not None:
        resets = require_shape("resets", torch.as_tensor(resets, device=device), (steps, rows)) != 0
        resets = resets if valid is None else resets & valid

    def chosen(mask: Tensor, tree: Any, otherwise: Any = None) -> Any:
        given = tensors_in("state", tree)
        others = (
            map(torch.zeros_like, given) if otherwise is None else tensors_in("state", otherwise)
        )
        pairs = zip(given, others, strict=True)
        return shaped_as(
            tree, [a.where(mask.reshape(-1, *[1] * (a.dim() - 1)), b) for a, b in pairs]
        )

    outputs = []
    for t, now in enumerate(zip(*(part.unbind(0) for part in parts), strict=True)):
        x_t = shaped_as(x, now)
        if resets is not None:
            state = chosen(~resets[t], state)
        if valid is None:
            y, state = step(x_t, state)
        else:
            y, new = step(chosen(valid[t], x_t), state)
            y, state = chosen(valid[t], y), chosen(valid[t], new, state)
        outputs.append(y)
    return pytree.tree_map(lambda *by_step: torch.stack(by_step), *outputs), state
