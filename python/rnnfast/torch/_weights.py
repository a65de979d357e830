"""Keeps a native layer's weights equal to a module's parameters."""

from __future__ import annotations

import json
import warnings
import weakref
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from rnnfast import cells
from rnnfast._base.checks import require_shape
from rnnfast._base.host import to_host
from rnnfast._base.types import Array
from rnnfast.layers import CELLS, Recurrent, SavedCell, Scan
from rnnfast.torch._tensors import as_array, device_of, is_on_engine, numpy_dtype, require_tensor

NATIVE_CLASSES: dict[str, type[Recurrent]] = {
    **CELLS,
    **{name: getattr(cells, name) for name in cells.__all__},
    "Scan": Scan,
    "SavedCell": SavedCell,
}
# These options change the maths of an RNN, GRU or LSTM from torch's, unless they have these values.
_TORCH_VALUES: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(("input_dropout", "recurrent_dropout", "weight_dropout"), (0,)),
    **dict.fromkeys(("layer_norm", "peephole"), (False,)),
    "zoneout": (0, (0, 0), [0, 0]),
    "skip": (None,),
    "order": (1,),
    "reset_after": (True,),
    "nonlinearity": ("tanh", "relu"),
}
_FLOAT32 = np.dtype("float32")


class _Snapshot(NamedTuple):
    layer: Recurrent
    memory: bytearray  # the layer's weights, end to end

    def equals(self, arrays: list[Array]) -> bool:
        # `startswith` is a memcmp. It is several times as fast as torch.equal, and finds NaN equal.
        start = 0
        for array in arrays:
            if not self.memory.startswith(array.data, start):
                return False
            start += array.nbytes
        return start == len(self.memory)


class _Borrowed(NamedTuple):
    layer: Recurrent  # It reads the tensors' own memory.
    places: list[tuple[Any, ...]]


class _Shared:
    mirror: Mirror | None = None


_SHARED: weakref.WeakValueDictionary[str, _Shared] = weakref.WeakValueDictionary()


def _places(tensors: Sequence[torch.Tensor]) -> list[tuple[Any, ...]]:
    return [(one.data_ptr(), one.shape, one.dtype, one.is_contiguous()) for one in tensors]


class Mirror:
    """Holds a module's options, and makes the native layer that has its present weights.

    torch does not record a write through `.data` or a NumPy view. So a short call reads the
    parameters in place, and any other compares their bytes with a snapshot, which is quicker than
    packing them for the kernels again.
    """

    def __init__(self, cell: str, options: dict[str, Any], is_frozen: bool = False) -> None:
        self.cell = cell
        self.options = {name: v for name, v in options.items() if name not in ("dtype", "device")}
        self.is_frozen = is_frozen
        # This stands for the layer in a compiled graph, which can hold only plain values.
        self.description = json.dumps([cell, self.options])
        self.extras = [
            name for name, v in self.options.items() if v not in _TORCH_VALUES.get(name, [v])
        ]
        if not isinstance(self.options["hidden_size"], int):
            self.extras.append("list of hidden sizes")
        # If code has asked for `_flat_weights`, this has the weights of that moment, and that list.
        self.listed: tuple[list[torch.Tensor], list[torch.Tensor]] | None = None
        self._templates: dict[tuple[np.dtype[Any], str], Recurrent] = {}
        self._has_warned = False
        self.refuses_replay = ""  # This says why torch's operators would give other derivatives.
        self.invalidate()
        self._shared = _SHARED.setdefault(self.description, _Shared())

    @classmethod
    def described(cls, description: str) -> Mirror:
        """Return the operators' mirror, which lives as long as any other of its description."""
        shared = _SHARED.get(description) or _Shared()
        if shared.mirror is None:
            shared.mirror = cls(*json.loads(description))
            del shared.mirror._shared
        return shared.mirror

    @classmethod
    def of(cls, layer: Recurrent) -> Mirror:
        portable = layer._portable()
        return cls(portable._cell, portable._config())

    def __reduce__(self) -> tuple[Any, ...]:
        return Mirror, (self.cell, self.options, self.is_frozen)

    def changed(self, **options: Any) -> Mirror:
        return Mirror(self.cell, self.options | options, self.is_frozen)

    def invalidate(self) -> None:
        """Drop the snapshot, so that the next call takes a new one even if frozen."""
        self._snapshot: _Snapshot | None = None
        self._borrowed: _Borrowed | None = None
        self._free_memory: deque[bytearray] = deque(maxlen=1)

    def template(self, dtype: np.dtype[Any] = _FLOAT32, device: str = "cpu") -> Recurrent:
        """Return a layer with the options and their plans. Its weights are never drawn."""
        if (dtype, device) not in self._templates:
            config = self.options | {"dtype": dtype, "device": device}
            self._templates[dtype, device] = NATIVE_CLASSES[self.cell]._from_config(config)
        return self._templates[dtype, device]

    def layer(self, tensors: Sequence[torch.Tensor]) -> Recurrent:
        """Return a layer with a copy of the tensors' values, or of their frozen ones."""
        snapshot = self._snapshot  # read once: another thread may replace it
        if self.is_frozen and snapshot is not None:
            return snapshot.layer
        template, arrays = self._checked(tensors)
        if template.device != "cpu":
            # A new layer for every call costs less than awaiting a comparison on the GPU.
            if template._graphs:  # What depends on weights alone is computed on the host.
                arrays = [np.asarray(to_host(array)).copy() for array in arrays]
            elif self.is_frozen:  # The kernels have a copy, but `native` would see later writes.
                arrays = [array.clone() for array in arrays]
            layer = template._twin(dict(zip(template._shapes(), arrays, strict=True)))
            snapshot = self._snapshot = _Snapshot(layer, bytearray())
        elif (
            snapshot is None
            or snapshot.layer.dtype != template.dtype
            or not snapshot.equals(arrays)
        ):
            snapshot = self._snapshot = None  # frees its memory for the new snapshot to reuse
            snapshot = self._snapshot = self._copy(template, arrays)
        return snapshot.layer

    def borrowing(self, tensors: Sequence[torch.Tensor]) -> Recurrent:
        """Return a layer for one short call of inference on the CPU, which reads them in place."""
        borrowed, places = self._borrowed, _places(tensors)
        if borrowed is not None and borrowed.places == places:
            return borrowed.layer
        template, arrays = self._checked(tensors)
        layer = template._borrowing(dict(zip(template._shapes(), arrays, strict=True)))
        # The layer can serve again only if the engine reads nothing but the tensors themselves.
        addresses = {place[0] for place in places}
        is_lasting = all(array.ctypes.data in addresses for array in arrays) and not (
            template._graphs and template._graphs.computes_from_weights
        )
        self._borrowed = _Borrowed(layer, places) if is_lasting else None
        return layer

    def native(self, tensors: Sequence[torch.Tensor]) -> Recurrent:
        """Return a layer for the user to keep."""
        layer = self.layer(tensors)
        twin = layer._twin(layer._parameters())
        if layer.device != "cpu":
            twin.load_state_dict(layer._parameters())
        return twin

    def require_fresh(self, layer: Recurrent, tensors: Sequence[torch.Tensor]) -> None:
        """Raise if the parameters differ from the frozen weights that `layer` ran on."""
        template, arrays = self._checked(tensors)
        for (name, frozen), array in zip(layer._parameters().items(), arrays, strict=True):
            if not np.array_equal(to_host(frozen), to_host(array), equal_nan=True):
                raise RuntimeError(
                    f"{name} has changed since this {template._cell} was frozen, so its gradients "
                    "would be those of stale weights: call unfreeze() before training"
                )

    def warn_if_off_engine(self, weight: torch.Tensor) -> None:
        if torch.compiler.is_compiling() or self._has_warned:
            return
        if not (is_on_engine(weight) or weight.is_meta):
            self._has_warned = True
            warnings.warn(
                f"rnnfast has no kernels for {weight.dtype} on {weight.device.type}, so this "
                f"{self.cell} runs on torch's own operators",
                stacklevel=2,
            )

    def _checked(self, tensors: Sequence[torch.Tensor]) -> tuple[Recurrent, list[Any]]:
        """Return the template for the tensors' dtype and device, and contiguous views of them."""
        if not tensors:
            return self.template(), []
        first = require_tensor("the first weight", tensors[0])
        template = self.template(numpy_dtype("the first weight", first.dtype), device_of(first))
        shapes = template._shapes()
        if len(shapes) != len(tensors):
            raise ValueError(
                f"the options need {len(shapes)} weights, but there are {len(tensors)}"
            )
        arrays: list[Any] = []
        for (name, shape), tensor in zip(shapes.items(), tensors, strict=True):
            if require_tensor(name, tensor).dtype != first.dtype:
                raise ValueError(f"{name} has dtype {tensor.dtype}, but others have {first.dtype}")
            if device_of(tensor) != template.device:
                raise ValueError(
                    f"{name} is on {device_of(tensor)}, but others are on {template.device}"
                )
            array = require_shape(name, as_array(tensor.detach()), shape)
            arrays.append(array if tensor.is_cuda else np.asarray(array, order="C"))
        return template, arrays

    def _copy(self, template: Recurrent, arrays: list[Array]) -> _Snapshot:
        size = sum([array.nbytes for array in arrays])
        try:
            memory = self._free_memory.pop()
        except IndexError:
            memory = bytearray()
        if len(memory) != size:
            memory = bytearray(size)
        flat = np.frombuffer(memory, template.dtype)
        # Faulting in fresh pages costs more than the copy, so the memory is reused once no layer or
        # `backward` refers to it.
        weakref.finalize(flat, self._free_memory.append, memory)
        copies, start = {}, 0
        for name, array in zip(template._shapes(), arrays, strict=True):
            copies[name] = flat[start : start + array.size].reshape(array.shape)
            copies[name][...] = array
            start += array.size
        return _Snapshot(template._twin(copies), memory)


# A mirror is made from plain options alone, so a file that holds one can run no code.
torch.serialization.add_safe_globals([Mirror])
