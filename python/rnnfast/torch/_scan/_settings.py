"""Turns a cell's attributes into a key, which changes when anything within them does."""

from __future__ import annotations

import logging
import random
import types
from typing import Any

import numpy as np
from torch import Tensor

# These attributes are the caches of rnnfast's own modules.
CACHES = {"_mirror", "_rnnfast_sizes", "_traces", "_example"}
_PLAIN = (bool, int, float, str, bytes, type(None))
_OPAQUE = (Tensor, types.ModuleType, types.FunctionType, types.MethodType, logging.Logger)
_LIBRARIES = ("torch", "rnnfast", "builtins", "abc", "typing")


class _Same:
    """Compares an object by identity, and keeps it alive so that no other takes its address."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)


def key_of(value: Any, seen: set[int]) -> Any:
    """Return a hashable description. `seen` has the objects that are already described."""
    if isinstance(value, _PLAIN):
        return value
    if isinstance(value, _OPAQUE) or id(value) in seen:
        return _Same(value)
    seen.add(id(value))
    if isinstance(value, np.ndarray | np.generic):
        return value.shape, value.tobytes()
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state)
    if isinstance(value, random.Random):
        return value.getstate()
    if isinstance(value, list | tuple | set):
        return tuple(key_of(item, seen) for item in value)
    if isinstance(value, dict):
        return tuple((name, key_of(item, seen)) for name, item in value.items())
    if isinstance(value, type):
        own = [
            kind for kind in value.__mro__ if kind.__module__.partition(".")[0] not in _LIBRARIES
        ]
        # Only a class's plain values count: it may list its instances, which change all the time.
        items = [item for kind in own for name, item in vars(kind).items() if name[:2] != "__"]
        return _Same(value), *(item if isinstance(item, _PLAIN) else _Same(item) for item in items)
    members = dict(getattr(value, "__dict__", ()))
    for kind in type(value).__mro__:
        for name, slot in vars(kind).items():
            if isinstance(slot, types.MemberDescriptorType):
                members[name] = getattr(value, name, None)
    kept = {name: item for name, item in members.items() if name not in CACHES and name[:2] != "__"}
    return (
        _Same(value),
        key_of(type(value), seen),
        tuple(key_of(item, seen) for item in kept.values()),
    )
