"""Changes a module's class between torch's and rnnfast's, and keeps everything else about it."""

from __future__ import annotations

import copy
import functools
from typing import Any

import torch
from torch import nn
from torch.nn.utils.parametrize import type_before_parametrizations

TORCH_CLASSES = (nn.RNN, nn.GRU, nn.LSTM, nn.RNNCell, nn.GRUCell, nn.LSTMCell)
# rnnfast's class for each of those. The classes add themselves as they are defined.
DROP_INS: dict[type, type] = {}


class Converted(nn.Module):  # type: ignore[misc]
    """The base class of the modules that can stand in for one of torch's."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        for base in set(cls.__bases__).intersection(TORCH_CLASSES):
            DROP_INS.setdefault(base, cls)

    def __prepare_scriptable__(self) -> nn.Module:
        """Give TorchScript the module that torch would have, which shares this one's Parameters."""
        if reason := why_not_revertible(self):
            raise RuntimeError(f"{type(self).__name__} cannot be scripted, as {reason}: trace it")
        twin = copy.copy(self)
        restore_class(twin)
        return twin

    def _record_as_leaf(self, *args: Any, **options: Any) -> Any:
        """Add this call to a `torch.fx` graph as one node, as happens to torch's own modules."""
        tracer = args[0].tracer
        given = {name: value for name, value in options.items() if value}
        while args[-1] is None:
            args = args[:-1]
        return tracer.create_proxy("call_module", tracer.path_of_module(self), args, given)


def torch_class_of(module: nn.Module) -> Any:
    """Return the one of torch's recurrent classes that the module is an instance of, or None."""
    for kind in TORCH_CLASSES:
        if isinstance(module, kind):
            return kind
    return None


@functools.cache
def converted_class(kind: type) -> type:
    """Return the class that `convert` gives to torch's own, or to a subclass of it.

    For a subclass, rnnfast's class comes between the user's and torch's in the order of methods, so
    the user's `super().forward` reaches the engine.
    """
    if kind in DROP_INS:
        return DROP_INS[kind]
    drop_in = next(ours for theirs, ours in DROP_INS.items() if issubclass(kind, theirs))

    def reduce(module: nn.Module, protocol: int) -> tuple[Any, ...]:
        return new_converted, (kind,), module.__getstate__()

    members = {"_rnnfast_original": kind, "__module__": kind.__module__, "__reduce_ex__": reduce}
    return type(kind.__name__, (kind, drop_in), members)


def new_converted(kind: type) -> Any:
    """Start a converted module for pickle, which cannot find that class by its name."""
    return object.__new__(converted_class(kind))


def _original_class(module: nn.Module) -> Any:
    kind = type_before_parametrizations(module)
    if kind in DROP_INS.values():
        return torch_class_of(module)
    return vars(kind).get("_rnnfast_original")


def why_not_revertible(module: Converted) -> str | None:
    if torch_class_of(module) is None:
        return "torch has no such layer"
    if _original_class(module) is None:
        return "its class derives from rnnfast's"
    if isinstance(module, nn.RNNBase):
        options = list(module._mirror.extras)
        if module._mirror.options["precision"]:
            options.append("precision")
        if options:
            return f"torch's layer lacks its {', '.join(options)}"
    return None


def set_class(module: nn.Module, new: type) -> None:
    old = type(module)
    if old is not type_before_parametrizations(module):
        # parametrize keeps its properties on a subclass made for this one module.
        new = type(old.__name__, (new,), dict(vars(old)))
    module.__class__ = new


def restore_class(module: nn.Module) -> None:
    """Undo the conversion of one module, for which `why_not_revertible` is None."""
    is_layer = isinstance(module, nn.RNNBase)
    shared = {name: getattr(module, name) for name in module.__constants__ if is_layer}
    set_class(module, _original_class(module))
    for name in ("_mirror", "_rnnfast_sizes", *vars(module).pop("_option_names", ())):
        vars(module).pop(name, None)
    vars(module).update(
        {name: value for name, value in shared.items() if not hasattr(module, name)}
    )
    if isinstance(module, nn.RNN):
        module.nonlinearity = module.mode.removeprefix("RNN_").lower()
    if is_layer:
        module._init_flat_weights()


torch.serialization.add_safe_globals([new_converted])
