"""Converts between tensors and arrays without copying, and walks the nested parts of a state."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad
from torch.utils.dlpack import to_dlpack

_BRANCHES = tuple, list
_NO_MEMORY = "rnnfast.torch needs dense tensors with memory of their own: it takes no sparse ones"
DTYPES: dict[torch.dtype, np.dtype[Any]] = {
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
    if dtype not in DTYPES:
        message = f"{name} has dtype {dtype}, but must be torch.float32 or torch.float64"
        if dtype == torch.bfloat16:
            message += ": for bfloat16, pass precision='bfloat16'"
        raise ValueError(message)
    return DTYPES[dtype]


def require_tensor(name: str, value: Any) -> torch.Tensor:
    if not isinstance(value, torch.Tensor):
        raise TypeError(f"{name} must be a tensor, got {type(value).__name__}")
    if not value.is_cpu:
        require_device(name, value.device)
    return value


def named_tensors(module: torch.nn.Module, names: Sequence[str]) -> list[Any]:
    """Return these attributes, which weight_norm and the like may compute from other parameters."""
    own = module._parameters  # nn.Module's `getattr` is several times as slow.
    return [own[name] if name in own else getattr(module, name) for name in names]


def is_on_engine(tensor: torch.Tensor) -> bool:
    """Whether the engine has kernels for this tensor's device and dtype."""
    if tensor.is_cpu:
        return tensor.dtype in DTYPES
    return bool(tensor.is_cuda and tensor.dtype is torch.float32)


def is_in_torch_func() -> bool:
    """Whether a transform of `torch.func`, or forward-mode AD, is running."""
    return bool(torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0)


def is_transforming() -> bool:
    """Whether PyTorch is recording or transforming operators, and so must see them.

    That is so in export, in tracing, in `torch.func`, in forward-mode AD and under dispatch modes.
    """
    if torch.compiler.is_compiling():
        return bool(torch.compiler.is_exporting() or is_in_torch_func())
    return bool(
        torch._C._is_tracing() or is_in_torch_func() or torch._C._len_torch_dispatch_stack()
    )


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


class _Capsule:
    """Hands NumPy a tensor's DLPack capsule. `Tensor.__dlpack__` takes several times as long."""

    __slots__ = ("tensor",)
    tensor: torch.Tensor

    def __dlpack__(self, **_: Any) -> Any:
        return to_dlpack(self.tensor)


def as_array(tensor: torch.Tensor) -> Any:
    """Return a view that is valid until the tensor's memory is resized, which it still can be."""
    if tensor.is_cuda:
        return _on_gpu(tensor)
    capsule: Any = _Capsule()
    capsule.tensor = tensor.resolve_neg() if tensor.is_neg() else tensor
    try:
        # Sharded training frees a weight's storage. Its address is then just its offset.
        if tensor.data_ptr() > tensor.storage_offset() * tensor.itemsize or not tensor.numel():
            return np.from_dlpack(capsule)
    except (BufferError, RuntimeError) as error:
        raise RuntimeError(_NO_MEMORY) from error
    raise RuntimeError(_NO_MEMORY)


def as_lasting_array(tensor: torch.Tensor) -> Any:
    """Return a view that is safe to keep, because torch will refuse to resize its memory."""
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
