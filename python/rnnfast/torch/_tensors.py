"""Tensors as arrays over the same memory, alone or nested as a state is."""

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
    """In the native layers' form."""
    return f"cuda:{tensor.get_device()}" if tensor.is_cuda else "cpu"


def numpy_dtype(name: str, dtype: torch.dtype) -> np.dtype[Any]:
    if dtype not in _DTYPES:
        cure = ": for bfloat16, pass precision='bfloat16'" * (dtype == torch.bfloat16)
        raise ValueError(
            f"{name} has dtype {dtype}, but must be torch.float32 or torch.float64{cure}"
        )
    return _DTYPES[dtype]


def require_tensor(name: str, value: Any) -> torch.Tensor:
    if not isinstance(value, torch.Tensor):
        raise TypeError(f"{name} must be a tensor, got {type(value).__name__}")
    if not value.is_cpu:
        require_device(name, value.device)
    return value


def like_weights(name: str, value: Any, weight: torch.Tensor) -> torch.Tensor:
    """Another dtype is a mistake, except under autocast, where earlier layers choose it."""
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
    """A view for the length of one call. The caller can still resize the tensor afterwards."""
    if tensor.is_cuda:
        return _on_gpu(tensor)
    try:
        return np.from_dlpack(tensor.detach().resolve_neg())
    except (BufferError, RuntimeError) as error:
        raise RuntimeError(_NO_MEMORY) from error


def as_kept_array(tensor: torch.Tensor) -> Any:
    """A view that is quicker to make and safe to keep: torch never resizes that memory again."""
    if tensor.is_cuda:
        return _on_gpu(tensor)
    try:
        return tensor.numpy(force=True)
    except (TypeError, RuntimeError) as error:
        raise RuntimeError(_NO_MEMORY) from error


def _on_gpu(tensor: torch.Tensor) -> torch.Tensor:
    """The native layers take a GPU's tensors as they are."""
    try:
        tensor.data_ptr()
    except RuntimeError as error:
        raise RuntimeError(_NO_MEMORY) from error
    return tensor.detach()


def as_tensor(array: Any) -> torch.Tensor:
    # Detached, as autograd forbids writing to a view that a Function returns.
    return torch.from_numpy(array) if isinstance(array, np.ndarray) else array.detach()


def as_mask(name: str, value: Any) -> Any:
    """`lengths` or `resets`, which need not be tensors. The layer checks the rest."""
    if not isinstance(value, torch.Tensor):
        return value
    if require_tensor(name, value).is_floating_point():
        raise TypeError(f"{name} must hold integers or booleans, got dtype {value.dtype}")
    return as_array(value)


def leaves(tree: Any) -> list[Any]:
    if isinstance(tree, _BRANCHES):
        return [leaf for branch in tree for leaf in leaves(branch)]
    return [tree]


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    if not isinstance(tree, _BRANCHES):
        return function(tree)
    branches = [mapped(function, branch) for branch in tree]
    return branches if isinstance(tree, list) else tuple(branches)


def filled(tree: Any, values: Any) -> Any:
    """The tree with these leaves."""
    remaining = iter(values)
    return mapped(lambda _: next(remaining), tree)
