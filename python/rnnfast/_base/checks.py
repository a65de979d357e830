"""Checks and conversions of arguments. Each error names the argument and its value."""

from __future__ import annotations

import math
import numbers
import reprlib
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from rnnfast._base.host import gpu_library_name
from rnnfast._base.types import Array, Seed

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

_Option = TypeVar("_Option")
_Item = TypeVar("_Item")
MAX_WIDTH = 2**22  # The engine takes no wider layer.
PRECISIONS = ("float32", "bfloat16", "int8")


def integer(name: str, value: object, low: int, high: int = 2**31 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, got {reprlib.repr(value)}")
    if not low <= int(value) <= high:
        bound = f"at least {low}" if int(value) < low else f"at most {high:,}"
        raise ValueError(f"{name} must be {bound}, got {value}")
    return int(value)


def number(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, got {reprlib.repr(value)}")
    # An integer is compared as it is, because converting a huge one to float would overflow.
    if not (abs(value) < 2**1023 if isinstance(value, int) else math.isfinite(value)):
        raise ValueError(f"{name} must be finite, got {reprlib.repr(value)}")
    if not low <= float(value) <= high:
        bound = f"from {low:g} to {high:g}" if high < math.inf else f"at least {low:g}"
        raise ValueError(f"{name} must be {bound}, got {value}")
    return float(value)


def positive(name: str, value: object) -> float:
    checked = number(name, value)
    if checked <= 0:
        raise ValueError(f"{name} must be above 0, got {value}")
    return checked


def rate(name: str, value: object) -> float:
    return number(name, value, 0, 1)


def precision(value: object, dtype: DTypeLike) -> str | None:
    """Return the name of a lower precision, or None if `value` is the dtype's own."""
    own = float_dtype(dtype).name
    if value is None or (isinstance(value, str) and value == own):
        return None
    chosen = str(choice("precision", value, PRECISIONS))
    if own != "float32":
        raise ValueError(f"precision {chosen} needs dtype float32, but dtype is {own}")
    return chosen


def flag(name: str, value: object) -> bool:
    if value is True or value is False:
        return value
    if not isinstance(value, np.bool_):
        raise TypeError(f"{name} must be True or False, got {reprlib.repr(value)}")
    return bool(value)


def sequence(name: str, value: Iterable[_Item]) -> tuple[_Item, ...]:
    if not isinstance(value, Iterable):
        raise TypeError(f"{name} must be a list or tuple, got {reprlib.repr(value)}")
    return tuple(value)


def items_of(name: str, value: Any, wanted: str) -> list[Any]:
    """Return the items of a list, array or data frame. A data frame's items are its rows."""
    if hasattr(value, "tocsr") or isinstance(value, str | bytes | dict | set):
        raise TypeError(f"{name} must be {wanted}, got {type(value).__name__}")
    if hasattr(value, "to_numpy"):
        value = value.to_numpy()
        if value.dtype == object and value.shape[1:] == (1,):  # One column holds strings or arrays.
            value = value[:, 0]
    try:
        return list(value)
    except TypeError as error:
        raise TypeError(f"{name} must be {wanted}, got {type(value).__name__}") from error


def choice(name: str, value: _Option, choices: Collection[object]) -> _Option:
    if not isinstance(value, str | None) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}, got {reprlib.repr(value)}")
    return value


def float_dtype(dtype: DTypeLike | None) -> np.dtype[Any]:
    """Return float32 or float64 as a NumPy dtype. None means float32, as in torch."""
    try:
        name = np.dtype("float32" if dtype is None else dtype).name
    except (TypeError, ValueError, SyntaxError):
        name = str(dtype)
    if (lower := name.removeprefix("torch.")) in PRECISIONS[1:]:
        raise ValueError(f"dtype must be float32 or float64: for {lower}, pass precision={lower!r}")
    return np.dtype(choice("dtype", name, ("float32", "float64")))


def draw_seed(source: Seed, name: str = "seed") -> int:
    """Draw one 64-bit number from a generator, from a seed or, for None, from the system."""
    if not isinstance(source, np.random.Generator | None):
        source = integer(name, source, 0, 2**64 - 1)
    return int(np.random.default_rng(source).integers(2**64, dtype=np.uint64))


def _convert(name: str, value: ArrayLike, kinds: str, wanted: str, dtype: DTypeLike) -> Array:
    if gpu_library_name(value):
        raise TypeError(f"{name} is in GPU memory, but this call reads it on the CPU: copy it over")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array of {wanted}") from error
    if array.dtype.kind not in kinds and array.size > 0:
        found = f"dtype {array.dtype}" if array.ndim > 0 else reprlib.repr(value)
        raise TypeError(f"{name} must be an array of {wanted}, got {found}")
    return np.require(array, dtype, ("C", "A"))


def reals(name: str, value: ArrayLike, dtype: np.dtype[Any]) -> Array:
    """Return a contiguous, aligned array of `dtype` for the kernels, copying only if need be."""
    if type(value) is np.ndarray and value.dtype is dtype and value.flags.carray:
        return value
    return _convert(name, value, "fiub", "real numbers", dtype)


def floats(name: str, value: ArrayLike) -> Array:
    """Convert as `reals` does, to float32 if the value already is, and otherwise to float64."""
    single = getattr(value, "dtype", None) == np.float32
    return reals(name, value, np.dtype("float32" if single else "float64"))


def integers(name: str, value: ArrayLike) -> Array:
    return _convert(name, value, "iu", "integers", np.int64)


def booleans(name: str, value: ArrayLike) -> Array:
    return _convert(name, value, "biu", "booleans", np.bool_)


def require_finite(name: str, values: Array, starts: Array | None = None) -> None:
    """Raise for a NaN or infinity. For a CSR matrix's values, `starts` is its `indptr`."""
    finite = np.isfinite(values)
    if not finite.all():
        first = np.argwhere(~finite)[0, 0]
        row = first if starts is None else np.searchsorted(starts, first, "right") - 1
        raise ValueError(f"{name} contains NaN or infinity in row {row}")


def require_shape(name: str, array: Array, shape: tuple[int, ...]) -> Array:
    if array.shape != shape:
        raise ValueError(f"{name} has shape {tuple(array.shape)}, but must have shape {shape}")
    return array
