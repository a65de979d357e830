"""CUDA tensors for a CPU build of torch, on the emulator. They will not mix with CPU tensors."""

import weakref
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_map_only

from gpu_backend import emulator_library

STREAM = 7


def current_stream(device):
    return SimpleNamespace(cuda_stream=STREAM)


class GpuTensor(torch.Tensor):
    is_cuda, is_cpu = True, False
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner):
        layout = {"strides": inner.stride(), "storage_offset": inner.storage_offset()}
        tensor = cls._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype, **layout)
        tensor.inner = inner
        return tensor

    def __repr__(self):
        return f"GpuTensor({self.inner})"

    def get_device(self):
        return 0

    def cpu(self):
        return self.inner.clone()

    def data_ptr(self):
        storage, adopt = self.inner.untyped_storage(), emulator_library().emulator_adopt
        adopt(storage.data_ptr(), storage.nbytes(), 0)
        weakref.finalize(storage, adopt, storage.data_ptr(), 0, 0)
        return self.inner.data_ptr()

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        def unwrap(tensor):
            if isinstance(tensor, cls):
                return tensor.inner
            if tensor.dim() > 0 and function is not torch.ops.aten.copy_.default:
                raise RuntimeError(f"{function} was given tensors on two devices")
            return tensor

        inner_args, inner_options = tree_map_only(torch.Tensor, unwrap, (args, kwargs or {}))
        result = tree_map_only(torch.Tensor, cls, function(*inner_args, **inner_options))
        return return_and_correct_aliasing(function, args, kwargs or {}, result)


def to_gpu(value):
    if isinstance(value, torch.Tensor):
        return GpuTensor(value.detach().clone())
    moved = {name: to_gpu(tensor) for name, tensor in value.state_dict().items()}
    value.load_state_dict(moved, assign=True)
    return value
