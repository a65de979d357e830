"""ONNX's convolutions, poolings and resizing, in the form of those in _step_operators.py."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import helper

from rnnfast import ops
from rnnfast._tracer import Untraceable, windows
from rnnfast.onnx._constants import evaluated


def _halves(totals: Any, auto_pad: str) -> list[list[int]]:
    """Split each axis's padding between its ends. SAME_UPPER gives the odd one to the far end."""
    smaller = totals // 2
    ends = (smaller, totals - smaller) if auto_pad == "SAME_UPPER" else (totals - smaller, smaller)
    pairs: list[list[int]] = np.stack(ends, 1).tolist()
    return pairs


def _spacing(
    x: Any,
    kernel: Sequence[int],
    strides: Any = None,
    pads: Any = None,
    dilations: Any = None,
    auto_pad: str = "NOTSET",
    kernel_shape: Any = None,
) -> tuple[list[int], list[list[int]], list[int]]:
    """Return the strides, the pairs of padding and the dilations."""
    strides, dilations = strides or [1] * len(kernel), dilations or [1] * len(kernel)
    if not auto_pad.startswith("SAME"):
        return strides, np.reshape(pads or [0] * 2 * len(kernel), (2, -1)).T.tolist(), dilations
    last_start = (np.array(x.shape[2:]) - 1) // strides * strides
    reach = last_start + (np.array(kernel) - 1) * dilations + 1
    return strides, _halves(np.maximum(reach - x.shape[2:], 0), auto_pad), dilations


def _conv(x: Any, weight: Any, bias: Any = None, *, group: int = 1, **spacing: Any) -> Any:
    return ops.conv(x, weight, bias, *_spacing(x, weight.shape[2:], **spacing), group)


def _conv_transpose(
    x: Any,
    weight: Any,
    bias: Any = None,
    *,
    group: int = 1,
    output_padding: Any = 0,
    output_shape: Any = None,
    auto_pad: str = "NOTSET",
    **spacing: Any,
) -> Any:
    kernel, lengths = np.array(weight.shape[2:]), np.array(x.shape[2:])
    strides, padding, dilations = _spacing(x, weight.shape[2:], **spacing)
    if output_shape or auto_pad.startswith("SAME"):
        whole = (lengths - 1) * strides + (kernel - 1) * dilations + 1 + np.array(output_padding)
        padding = _halves(whole - (output_shape or lengths * strides), auto_pad)
    return ops.conv_transpose(
        x, weight, bias, strides, padding, output_padding, dilation=dilations, groups=group
    )


def _pool_windows(
    x: Any,
    fill: float,
    kernel_shape: Any,
    ceil_mode: int = 0,
    storage_order: int = 0,
    **spacing: Any,
) -> Any:
    """Return (N, channels, *positions, taps)."""
    if ceil_mode:
        raise Untraceable("the engine cannot pool with ceil_mode. Pad the frame instead")
    found = windows(x, kernel_shape, *_spacing(x, kernel_shape, **spacing), fill)
    return np.moveaxis(found, -1, 1)


def _average_pool(x: Any, count_include_pad: int = 0, **attributes: Any) -> Any:
    counts = _pool_windows(np.ones((1, 1, *x.shape[2:])), count_include_pad, **attributes).sum(-1)
    return _pool_windows(x, 0, **attributes).sum(-1) / counts


def _resize(x: Any, roi: Any = None, scales: Any = None, sizes: Any = None, **options: Any) -> Any:
    """onnx resizes each axis's own indices, which gives the place that each output reads."""
    axes = options.pop("axes", range(x.ndim))
    unusual = (
        options.get("mode") == "cubic",
        options.get("antialias"),
        options.get("keep_aspect_ratio_policy", "stretch") != "stretch",
        options.get("coordinate_transformation_mode") == "tf_crop_and_resize",
    )
    if any(unusual) or not (scales or sizes):
        raise Untraceable("the engine has only plain nearest and linear resizing, from opset 11")
    inputs = ["indices", "", "target"] if scales else ["indices", "", "", "target"]
    node = helper.make_node("Resize", inputs, ["places"], **options)
    for axis, target in zip(axes, scales or sizes, strict=True):
        feeds = {"indices": np.arange(float(x.shape[axis])), "target": np.array([target])}
        (places,) = evaluated(node, feeds, 19)
        below, share = np.divmod(places.round(9), 1)
        low, high = (np.take(x, one.astype(int), axis) for one in (below, below + (share > 0)))
        x = (
            low + (high - low) * share.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))
            if share.any()
            else low
        )
    return x


FRAME_OPERATORS: dict[str, Callable[..., Any]] = {
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "Resize": _resize,
    "AveragePool": _average_pool,
    "MaxPool": lambda x, **attributes: _pool_windows(x, -np.inf, **attributes).max(-1),
    "GlobalAveragePool": lambda x: x.mean(tuple(range(2, x.ndim)), keepdims=True),
    "GlobalMaxPool": lambda x: x.max(tuple(range(2, x.ndim)), keepdims=True),
}
