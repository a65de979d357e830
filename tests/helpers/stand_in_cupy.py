"""As much of CuPy as rnnfast uses, on the emulator. Like CuPy, it will not mix with NumPy."""

import operator
import weakref
from types import SimpleNamespace

import numpy as np

from gpu_backend import emulator_library

__name__ = "cupy"


class _Scope:
    """Current while it is entered."""

    def __enter__(self):
        self._stack.append(self)
        return self

    def __exit__(self, *_):
        self._stack.pop()


class Device(_Scope):
    def __init__(self, number):
        self.id = number


class Stream(_Scope):
    def __init__(self, non_blocking=False, ptr=5):
        self.ptr = ptr

    def synchronize(self):
        pass


Device._stack, Stream._stack = [Device(0)], [Stream(ptr=3)]
cuda = SimpleNamespace(
    Device=Device, Stream=Stream, get_current_stream=lambda device_id: Stream._stack[-1]
)


def _inner(value):
    if isinstance(value, tuple | list):
        return type(value)(map(_inner, value))
    if isinstance(value, np.ndarray):
        raise TypeError("a NumPy array met a CuPy one")
    return value._array if isinstance(value, ndarray) else value


def _lifted(function):
    def lifted(*args, **options):
        result = function(*_inner(args), **options)
        first = args[0][0] if isinstance(args[0], list) else args[0]
        is_view = isinstance(result, np.ndarray) and np.shares_memory(result, first._array)
        if first.device.id != Device._stack[-1].id and not is_view:
            raise ValueError("the array is not on the current device")
        return ndarray(result, first.device) if isinstance(result, np.ndarray) else result

    return lifted


class ndarray:
    def __init__(self, array, device=None):
        self._array, self.device = array, device or Device._stack[-1]
        self.shape, self.dtype, self.ndim = array.shape, array.dtype, array.ndim
        self.nbytes, self.flags = array.nbytes, array.flags

    @property
    def data(self):
        base = self._array if self._array.base is None else self._array.base
        adopt = emulator_library().emulator_adopt
        adopt(base.ctypes.data, base.nbytes, self.device.id)
        weakref.finalize(base, adopt, base.ctypes.data, 0, 0)
        return SimpleNamespace(ptr=self._array.ctypes.data)

    def get(self):
        return self._array.copy()

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")


for _name in ("astype", "reshape", "squeeze", "sum", "transpose"):
    setattr(ndarray, _name, _lifted(getattr(np.ndarray, _name)))
for _name in ("getitem", "setitem", "iadd", "add", "mul", "truediv", "eq", "abs"):
    setattr(ndarray, f"__{_name}__", _lifted(getattr(operator, _name)))
amax, concatenate, sqrt = map(_lifted, (np.amax, np.concatenate, np.sqrt))


def asarray(array):
    return ndarray(np.array(array))


def empty(shape, dtype):
    array = np.empty(shape, dtype)
    array.reshape(-1).view(np.uint8)[:] = 0xFF  # NaN
    return ndarray(array)


broadcast_to = _lifted(np.broadcast_to)
