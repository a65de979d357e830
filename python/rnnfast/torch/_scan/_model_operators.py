"""torch's convolutions, poolings and embeddings in NumPy, for a step that is a whole model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from rnnfast import ops
from rnnfast._tracer import Untraceable, windows

aten = torch.ops.aten


def _each(values: Any, axes: int) -> list[int]:
    """Return a setting for each axis, where torch may give one for all."""
    listed: list[int] = np.broadcast_to(values, axes).tolist()
    return listed


def _convolution(x: Any, weight: Any, bias: Any, *settings: Any) -> Any:
    *spacing, transposed, extra, groups = settings
    stride, padding, dilation, extra = (_each(one, x.ndim - 2) for one in (*spacing, extra))
    if transposed:
        return ops.conv_transpose(
            x, weight, bias, stride, padding, extra, dilation=dilation, groups=groups
        )
    return ops.conv(x, weight, bias, stride, padding, dilation, groups)


def _pool_windows(
    x: Any, kernel: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool, fill: float
) -> Any:
    """Return the windows over the last two axes, with their taps along a new last one."""
    if ceil_mode:
        raise Untraceable("the engine cannot pool with ceil_mode. Pad the frame instead")
    planes = x.reshape(1, -1, *x.shape[-2:])
    pairs = [(one, one) for one in _each(padding, 2)]
    found = windows(
        planes, _each(kernel, 2), _each(stride or kernel, 2), pairs, _each(dilation, 2), fill
    )
    return np.moveaxis(found[0], -1, 0).reshape(*x.shape[:-2], *found.shape[1:-1])


def _max_pool(
    x: Any,
    kernel: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> tuple[Any, None]:
    """Keep the first of equal values, which is the one that torch gives the gradient to."""
    best, *others = np.moveaxis(
        _pool_windows(x, kernel, stride, padding, dilation, ceil_mode, -np.inf), -1, 0
    )
    for tap in others:
        best = np.where((tap > best) | np.isnan(tap), tap, best)
    return best, None


def _average_pool(
    x: Any,
    kernel: Sequence[int],
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    counts_padding: bool = True,
    divisor: int | None = None,
) -> Any:
    def total(a: Any, fill: float) -> Any:
        return _pool_windows(a, kernel, stride, padding, 1, ceil_mode, fill).sum(-1)

    return total(x, 0) / (divisor or total(np.ones(x.shape[-2:]), counts_padding))


def _adaptive_average_pool(x: Any, sizes: Sequence[int]) -> Any:
    for count in reversed(sizes):
        length = x.shape[-1]
        bins = [x[..., k * length // count : -(-(k + 1) * length // count)] for k in range(count)]
        x = (x if count == length else np.stack([one.mean(-1) for one in bins], -1)).swapaxes(
            -1, -2
        )
    return x


def _embedding(
    table: Any,
    ids: Any,
    padding_idx: int = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Any:
    if scale_grad_by_freq:
        raise Untraceable("the engine has no scale_grad_by_freq")
    if padding_idx >= 0:
        is_padding = np.arange(len(table))[:, None] == padding_idx
        table = np.where(is_padding, ops.stop_gradient(table), table)
    return ops.embedding(ids, table)


MODEL_OPERATORS: dict[Any, Callable[..., Any]] = {
    aten.convolution: _convolution,
    aten.max_pool2d_with_indices: _max_pool,
    aten.avg_pool2d: _average_pool,
    aten._adaptive_avg_pool2d: _adaptive_average_pool,
    aten.embedding: _embedding,
}
# The engine holds ids as floats, and these give the same results on them.
TAKES_IDS = {
    *(aten.embedding, aten.alias, aten.clone, aten.view, aten._unsafe_view, aten.permute),
    *(aten.squeeze, aten.unsqueeze, aten.select, aten.slice, aten._to_copy),
}
