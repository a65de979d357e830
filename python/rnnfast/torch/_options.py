"""Shows a module's options as attributes, and applies a change to one.

`module._option_names` lists the attributes that are options. A user's own attribute of such a name,
as in `self.layer_norm = nn.LayerNorm(8)`, takes it off that list.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Collection
from typing import Any

import torch
from torch import nn

from rnnfast.layers import GRAPHS, Recurrent, layer_of
from rnnfast.torch._weights import Mirror

# Structural pruning changes these and the weights one at a time, so the next call checks them.
_SIZES = ("input_size", "hidden_size", "num_layers", "bias", "bidirectional", "proj_size")


def adopt(module: nn.Module, mirror: Mirror, names: Collection[str] | None = None) -> None:
    """Make the module run by this mirror, and show the named options, which by default are all."""
    names = mirror.options.keys() - {GRAPHS} if names is None else names
    shown = {name: value for name, value in mirror.options.items() if name in names}
    vars(module).update(shown, _mirror=mirror, _option_names=tuple(shown))


def set_option(module: nn.Module, name: str, value: Any) -> bool:
    """Change an option and return True, unless this is the assignment of another attribute."""
    names = vars(module).get("_option_names", ())
    if name not in names:
        return False
    is_size = name in _SIZES and isinstance(module, nn.RNNBase)
    if isinstance(value, nn.Module | nn.Parameter) or callable(value):
        del vars(module)[name]
        vars(module)["_option_names"] = tuple(other for other in names if other != name)
        return False
    if is_size:
        is_flag = name in ("bias", "bidirectional")
        plain = bool(value) if is_flag else torch.as_tensor(value, device="cpu").tolist()
        adopt(module, module._mirror.changed(**{name: plain}), names)
        return True
    old = module._mirror.template()
    if type(old).__name__ in ("Scan", "SavedCell"):  # These have no code to be traced again.
        new = old._from_config(old._config() | {name: value})
    else:
        new = dataclasses.replace(old, **{name: value})
    if new._shapes() != old._shapes():
        raise ValueError(f"{name}={value!r} needs other parameters: make a new module")
    adopt(module, module._mirror.changed(**Mirror.of(new).options), names)
    return True


def attribute_name(weight: str) -> str:
    """Return the name of a native weight as a Parameter's, which cannot have a dot."""
    return weight.replace(".", "_")


def list_weights(module: nn.Module, layer: Recurrent) -> None:
    """Give the module the two lists of its weights' names that torch's layers have."""
    names = [attribute_name(name) for name in layer._shapes()]
    groups: dict[tuple[int, bool], list[str]] = {}
    for name in names:
        key = (layer_of(name), name.endswith("_reverse")) if layer._has_layer_axis else (0, False)
        groups.setdefault(key, []).append(name)
    vars(module).update(_flat_weights_names=names, _all_weights=list(groups.values()))
