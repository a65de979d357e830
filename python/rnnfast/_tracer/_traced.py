"""The array that a step receives while it is traced. It passes NumPy's calls on to two tables."""

from __future__ import annotations

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from rnnfast._base.types import Array
from rnnfast._tracer._errors import INDEXES_BY_DATA, NEEDS_VALUE, Untraceable, naming, refusal
from rnnfast._tracer._recorder import Recorder

# _functions.py fills this. The key is a function's name, or one such as "add.reduce".
FUNCTIONS: dict[str, Callable[..., Any]] = {}
_METHODS = {"clip", "copy", "cumsum", "diagonal", "dot", "max", "mean", "min", "ravel", "repeat"}
_METHODS |= {"squeeze", "std", "sum", "swapaxes", "take", "var"}
_UNKNOWN = (
    "the engine has no such operation. Build it from those under Operations in "
    "docs/writing-a-cell.md or, if it needs only x or only the output, apply it outside the layer"
)
_NOT_AN_ARRAY = (
    "a traced value cannot become a plain array. Leave out np.asarray, and write out any "
    "library function that calls it. Join values with np.stack or np.concatenate, and make an "
    "array to fill with np.zeros_like(h)"
)


def require_static(arguments: Any) -> None:
    """Raise if an index, or any other argument that must be known in advance, is traced."""
    if isinstance(arguments, Traced):
        raise Untraceable(INDEXES_BY_DATA)
    if isinstance(arguments, slice):
        arguments = (arguments.start, arguments.stop, arguments.step)
    if isinstance(arguments, tuple | list):
        for argument in arguments:
            require_static(argument)


def _call(name: str, arguments: Any, keywords: dict[str, Any]) -> Any:
    if name not in FUNCTIONS:
        raise Untraceable(_UNKNOWN)
    out = keywords.pop("out", None)
    # The step runs in the layer's dtype throughout.
    if keywords.get("dtype") is None or np.dtype(keywords["dtype"]).kind == "f":
        keywords.pop("dtype", None)
    try:
        inspect.signature(FUNCTIONS[name]).bind(*arguments, **keywords)
    except TypeError as error:
        raise Untraceable(
            f"its arguments do not fit ({error}). Pass arrays by position, with no rare options"
        ) from None
    result = FUNCTIONS[name](*arguments, **keywords)
    (target,) = out if isinstance(out, tuple) else (out,)
    # In `total += a`, a plain array cannot be written, but Python rebinds `total` to the result.
    if not isinstance(target, Traced):
        return result
    target.overwrite(result)
    return target


class Traced(NDArrayOperatorsMixin, ABC):
    """A value without data. `layout` has its shape, and says where each element comes from."""

    def __init__(self, recorder: Recorder, layout: Array, is_bool: bool = False) -> None:
        self.recorder = recorder
        self.layout = layout
        self.is_bool = is_bool

    @abstractmethod
    def rearranged(self, move: Callable[[Array], Any]) -> Traced:
        """Apply a function that only selects, repeats or reorders elements."""

    @abstractmethod
    def reduced(self, op: str) -> Traced:
        """Return the "sum" or "max" of each line of a matrix."""

    @abstractmethod
    def overwrite(self, value: Traced) -> None:
        """Store a value in place, as `+=` does."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.layout.shape)

    @property
    def ndim(self) -> int:
        return self.layout.ndim

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(bool) if self.is_bool else self.recorder.dtype

    @property
    def T(self) -> Traced:
        return self.transpose()

    @property
    def mT(self) -> Any:
        return self.swapaxes(-1, -2)

    def reshape(self, *shape: Any, **options: Any) -> Traced:
        with naming("reshape"):
            require_static(shape)
            return self.rearranged(lambda layout: layout.reshape(*shape, **options))

    def transpose(self, *axes: Any) -> Traced:
        return self.rearranged(lambda layout: layout.transpose(*axes))

    def flatten(self) -> Any:
        return self.ravel().copy()

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        kind = np.dtype(dtype).kind
        if kind == "b":
            return self != 0
        if kind != "f" and not (self.is_bool and kind in "iu"):
            reason = "a step computes with real floating-point numbers. Compare to get 0 or 1"
            raise refusal(f"astype({np.dtype(dtype)})", reason)
        result = self.copy()
        result.is_bool = False
        return result

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an array has no attribute {name!r}")
        if name not in _METHODS:
            raise refusal(f".{name}", NEEDS_VALUE if name in ("item", "tolist") else _UNKNOWN)
        return partial(getattr(np, name), self)

    def __len__(self) -> int:
        return len(self.layout)

    def __iter__(self) -> Iterator[Traced]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Any) -> Traced:
        with naming("indexing"):
            require_static(key)
            # The ellipsis makes a single element a view too.
            parts = key if isinstance(key, tuple) else (key,)
            if not any(part is Ellipsis for part in parts):
                parts += (...,)
            return self.rearranged(lambda layout: layout[parts])

    def __repr__(self) -> str:
        return f"<traced array of shape {self.shape}>"

    def __bool__(self) -> NoReturn:
        raise refusal("a Python condition on data", NEEDS_VALUE)

    def __float__(self) -> NoReturn:
        raise refusal("a conversion to a Python number", NEEDS_VALUE)

    __int__ = __index__ = __complex__ = __float__

    def __array__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise refusal("a conversion to an array", _NOT_AN_ARRAY)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        with naming(f"np.{name}"):
            return _call(name, inputs, keywords)

    def __array_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any, keywords: dict[str, Any]
    ) -> Any:
        with naming(f"{function.__module__}.{function.__name__}".replace("numpy", "np", 1)):
            return _call(function.__name__, arguments, dict(keywords))
