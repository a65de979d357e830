"""What the lower precisions do to a product's operands. Rounded values keep their dtype."""

import numpy as np

from rnnfast._base.types import Array


def _to_bfloat16(x: Array) -> Array:
    """To nearest, ties to even."""
    bits = np.asarray(x, np.float32).view(np.uint32)
    nearest = (bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000
    return np.where(np.isnan(x), x, nearest.view(np.float32))


def _to_int8(x: Array) -> Array:
    """Each row has a scale of its own."""
    peak = np.abs(x).max(-1, keepdims=True)
    scale = peak / 127
    with np.errstate(all="ignore"):
        inverse = np.where(scale >= np.finfo(x.dtype).tiny, 127 / peak, 0)
        result: Array = np.rint(x * inverse) * scale
    return result


def rounded(x: Array, precision: str | None, pieces: int = 1) -> Array:
    """A row that is several operands side by side is rounded in so many `pieces`."""
    if precision is None:
        return x
    if precision == "bfloat16":
        return _to_bfloat16(x)
    return _to_int8(x.reshape(len(x), pieces, x.shape[1] // pieces)).reshape(x.shape)
