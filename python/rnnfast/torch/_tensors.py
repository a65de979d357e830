"""Converts between tensors and arrays without copying, and walks the nested parts of a state."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

_BRANCHES = tuple, list
_NO_MEMORY = (
    "rnnfast.torch needs dense tensors with memory of their own: it takes no sparse ones, "
    "and does not run under torch.export or torch.func's transforms"
)
_DTYPES: dict[torch.dtype, np.dtype[Any]] = {
    torch.float32: np.dtype("float32"),
    torch.float64: np.dtype("float64"),
}


def require_device(name: str, device: torch.device) -> None:
    if device.type not in ("cpu", "cuda"):
        raise ValueError(
            f"{name} is on the device '{device}', but rnnfast.torch runs on the CPU and CUDA only"
        )


def device_of(tensor: torch.Tensor) -> str:
    """Return the tensor's device as the native layers name it."""
    return f"cuda:{tensor.get_device()}" if tensor.is_cuda else "cpu"


def numpy_dtype(name: str, dtype: torch.dtype) -> np.dtype[Any]:
    if dtype not in _DTYPES:
        message = f"{name} has dtype {dtype}, but must be torch.float32 or torch.float64"
        if dtype == torch.bfloat16:
            message += ": for bfloat16, pass precision='bfloat16'"
        raise ValueError(message)
    return _DTYPES[dtype]


def require_tensor(name: str, value: Any) -> torch.Tensor:
    if not isinstance(value, torch.Tensor):
        raise TypeError(f"{name} must be a tensor, got {type(value).__name__}")
    if not value.is_cpu:
        require_device(name, value.device)
    return value


def checked_like_weight(name: str, value: Any, weight: torch.Tensor) -> torch.Tensor:
    """Return the tensor, after checking that it has the weight's device and dtype.

    Under autocast it is cast instead, because earlier layers then choose its dtype.
    """
    tensor, dtype = require_tensor(name, value), weight.dtype
    if (tensor.is_cuda or weight.is_cuda) and device_of(tensor) != device_of(weight):
        raise ValueError(
            f"{name} is on {device_of(tensor)}, but the weights are on {device_of(weight)}: "
            "move one with .to()"
        )
    if tensor.dtype is dtype:
        return tensor
    if tensor.is_floating_point() and torch.is_autocast_enabled(tensor.device.type):
        return tensor.to(dtype)
    raise ValueError(
        f"{name} has dtype {tensor.dtype}, but the weights have {dtype}: convert one with .to()"
    )


def as_array(tensor: torch.Tensor) -> Any:
    """Return a view that is valid for one call. The caller can still resize the tensor later."""
    if tensor.is_cuda:
        return _on_gpu(tensor)
    try:
        return np.from_dlpack(tensor.detach().resolve_neg())
    except (BufferError, RuntimeError) as error:
        raise RuntimeError(_NO_MEMORY) from error


def as_lasting_array(tensor: torch.Tensor) -> Any:
    """Return a view that is safe to keep, because torch will refuse to resize its memory.

    It is also quicker to make than `as_array`'s.
    """
    if tensor.is_cuda:
        return _on_gpu(tensor)
    try:
        return tensor.numpy(force=True)
    except (TypeError, RuntimeError) as error:
        raise RuntimeError(_NO_MEMORY) from error


def _on_gpu(tensor: torch.Tensor) -> torch.Tensor:
    """Check that a CUDA tensor has memory. The native layers take it without conversion."""
    try:
        tensor.data_ptr()
    except RuntimeError as error:
        raise RuntimeError(_NO_MEMORY) from error
    return tensor.detach()


def as_tensor(array: Any) -> torch.Tensor:
    # A GPU result is detached, because autograd forbids writing to a view that a Function returns.
    return torch.from_numpy(array) if isinstance(array, np.ndarray) else array.detach()


def as_mask(name: str, value: Any) -> Any:
    """Convert `lengths` or `resets` if it is a tensor. The native layer checks the rest."""
    if not isinstance(value, torch.Tensor):
        return value
    if require_tensor(name, value).is_floating_point():
        raise TypeError(f"{name} must hold integers or booleans, got dtype {value.dtype}")
    return as_array(value)


def leaves(tree: Any) -> list[Any]:
    if isinstance(tree, _BRANCHES):
        return [leaf for branch in tree for leaf in leaves(branch)]
    return [tree]


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    if not isinstance(tree, _BRANCHES):
        return function(tree)
    branches = [map_leaves(function, branch) for branch in tree]
    return branches if isinstance(tree, list) else tuple(branches)


def with_leaves(tree: Any, values: Any) -> Any:
    """Return a tree of the same nested tuples and lists, with `values` as its leaves."""
    remaining = iter(values)
    return map_leaves(lambda _: next(remaining), tree)
