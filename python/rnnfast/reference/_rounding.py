"""Rounds a product's operands to a lower precision. The rounded values keep their dtype."""

import numpy as np

from rnnfast._base.types import Array


def _to_bfloat16(x: Array) -> Array:
    """Round to nearest, with ties to even."""
    bits = np.asarray(x, np.float32).view(np.uint32)
    nearest = (bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000
    return np.where(np.isnan(x), x, nearest.view(np.float32))


def _to_int8(x: Array) -> Array:
    """Round each row to multiples of its largest magnitude over 127."""
    peak = np.abs(x).max(-1, keepdims=True)
    scale = peak / 127
    with np.errstate(all="ignore"):
        inverse = np.where(scale >= np.finfo(x.dtype).tiny, 127 / peak, 0)
        result: Array = np.rint(x * inverse) * scale
    return result


def rounded(x: Array, precision: str | None, pieces: int = 1) -> Array:
    """Round x. If a row is `pieces` operands side by side, int8 scales each on its own."""
    if precision is None:
        return x
    if precision == "bfloat16":
        return _to_bfloat16(x)
    return _to_int8(x.reshape(len(x), pieces, x.shape[1] // pieces)).reshape(x.shape)
