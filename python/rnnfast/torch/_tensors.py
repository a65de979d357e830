"""Tensors as arrays over the same memory, alone or nested as a state is."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from rnnfast._checks import Array

DTYPES = {torch.float32: np.dtype("float32"), torch.float64: np.dtype("float64")}


def require_cpu(name: str, device: torch.device) -> None:
    if device.type != "cpu":
        raise ValueError(
            f"{name} is on the device '{device}', but rnnfast.torch runs on the CPU only: "
            "move it with .cpu()"
        )


def numpy_dtype(name: str, dtype: torch.dtype) -> np.dtype[Any]:
    if dtype not in DTYPES:
        raise ValueError(f"{name} has dtype {dtype}, but must be torch.float32 or torch.float64")
    return DTYPES[dtype]


def require_tensor(name: str, value: Any) -> torch.Tensor:
    if not isinstance(value, torch.Tensor):
        raise TypeError(f"{name} must be a tensor, got {type(value).__name__}")
    if not value.is_cpu:
        require_cpu(name, value.device)
    return value


def with_dtype(name: str, value: Any, dtype: torch.dtype) -> torch.Tensor:
    """Another dtype is a mistake, except under autocast, where earlier layers choose it."""
    tensor = require_tensor(name, value)
    if tensor.dtype is dtype:
        return tensor
    if tensor.is_floating_point() and torch.is_autocast_enabled("cpu"):
        return tensor.to(dtype)
    raise ValueError(
        f"{name} has dtype {tensor.dtype}, but the weights have {dtype}: convert one with .to()"
    )


def as_array(tensor: torch.Tensor) -> Array:
    """A view for the length of one call. `numpy()` would forbid resizing the tensor for ever."""
    return np.from_dlpack(tensor.detach().resolve_neg())


def as_mask(name: str, value: Any) -> Any:
    """`lengths` or `resets`, which need not be tensors. The layer checks the rest."""
    if not isinstance(value, torch.Tensor):
        return value
    if require_tensor(name, value).is_floating_point():
        raise TypeError(f"{name} must hold integers or booleans, got dtype {value.dtype}")
    return as_array(value)


def leaves(tree: Any) -> list[Any]:
    if isinstance(tree, tuple | list):
        return [leaf for branch in tree for leaf in leaves(branch)]
    return [tree]


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    if not isinstance(tree, tuple | list):
        return function(tree)
    branches = [mapped(function, branch) for branch in tree]
    return branches if isinstance(tree, list) else tuple(branches)


def filled(tree: Any, values: Any) -> Any:
    """The tree with these leaves."""
    remaining = iter(values)
    return mapped(lambda _: next(remaining), tree)
