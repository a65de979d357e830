"""Convolutions for a step. The arguments and the layouts of the arrays are PyTorch's."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rnnfast._base import checks
from rnnfast._base.docstrings import filled
from rnnfast._tracer import as_operand, naming, overlap_added, windows

_SECTIONS = {
    "x": """
    x : array_like of shape (N, channels, *frame)
        A frame with one axis or more, such as its samples or its frequencies.
    """,
    "bias": """
    bias : array_like of shape (out_channels,), optional
        What is added to each output channel.
    """,
    "spacing": """
    dilation : int or a tuple of them, default 1
        The distance between the kernel's taps.
    groups : int, default 1
        The number of separate groups of channels. With one for each channel, this is depthwise.
    """,
}


def _for_each_axis(name: str, value: Any, axes: int, least: int) -> list[int]:
    items = value if isinstance(value, tuple | list) else [value] * axes
    if len(items) != axes:
        raise ValueError(f"{name} must be one integer or {axes}, got {value!r}")
    return [checks.integer(name, item, least, checks.MAX_WIDTH) for item in items]


def _padding_pairs(padding: Any, axes: int) -> list[list[int]]:
    items = padding if isinstance(padding, tuple | list) else [padding] * axes
    if len(items) != axes:
        raise ValueError(
            f"padding must be one integer, or have an entry for each of the frame's {axes} axes, "
            f"got {padding!r}. To pad one axis unequally, write [(before, after)]"
        )
    return [_for_each_axis("padding", item, 2, 0) for item in items]


def _checked(x: Any, weight: Any, groups: Any, is_transposed: bool) -> tuple[Any, Any, int]:
    x, weight = as_operand("x", x), as_operand("weight", weight)
    groups = checks.integer("groups", groups, 1)
    if x.ndim < 3 or weight.ndim != x.ndim:
        raise ValueError(
            f"x has shape {x.shape} and weight {weight.shape}, but both need the same three axes "
            "or more: reshape x to (N, channels, length)"
        )
    channels = weight.shape[0] if is_transposed else weight.shape[1] * groups
    if x.shape[1] != channels or weight.shape[0] % groups:
        raise ValueError(
            f"a weight of shape {weight.shape} with groups={groups} does not fit x, which has "
            f"{x.shape[1]} channels"
        )
    return x, weight, groups


def _channels_first(y: Any, bias: Any) -> Any:
    if bias is not None:
        y = y + checks.require_shape("bias", as_operand("bias", bias), y.shape[-1:])
    return np.moveaxis(y, -1, 1)


@filled(**_SECTIONS)
def conv(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Any:
    """Convolve over a frame of fixed size, as PyTorch's `conv1d` and `conv2d` do.

    Parameters
    ----------
    $x
    weight : array_like of shape (out_channels, channels / groups, *kernel)
        The kernels, which are not flipped.
    $bias
    stride : int or a tuple of them, default 1
        The distance between the outputs' windows.
    padding : int, or for each axis an int or a pair (before, after), default 0
        The zeros to add at each end. For other padding, call `np.pad` first.
    $spacing

    Returns
    -------
    ndarray of shape (N, out_channels, *positions)
        The result at each position where the kernel fits.

    Examples
    --------
    >>> import rnnfast as rf
    >>> rf.ops.conv([[[1, 2, 4, 8]]], [[[-1, 1]]], padding=[(1, 0)]).tolist()
    [[[1.0, 1.0, 2.0, 4.0]]]
    """
    x, weight, groups = _checked(x, weight, groups, False)
    outputs, channels, *kernel = weight.shape
    axes, taps = len(kernel), math.prod(kernel)
    strides = _for_each_axis("stride", stride, axes, 1)
    dilations = _for_each_axis("dilation", dilation, axes, 1)
    with naming("rf.ops.conv"):
        found = windows(x, kernel, strides, _padding_pairs(padding, axes), dilations)
        if channels == 1 and outputs == groups and groups >= taps:
            kernels = weight.reshape(outputs, taps)
            terms = [found[..., tap, :] * kernels[:, tap] for tap in range(taps)]
            return _channels_first(sum(terms[1:], terms[0]), bias)
        # The depth runs tap by tap, so padding is at its ends, where the tracer leaves it out.
        lines = found.reshape(-1, taps, groups, channels).transpose(2, 0, 1, 3)
        matrices = weight.reshape(groups, -1, channels, taps).transpose(0, 1, 3, 2)
        depth = taps * channels
        y = lines.reshape(groups, -1, depth) @ matrices.reshape(groups, -1, depth).swapaxes(1, 2)
        return _channels_first(y.swapaxes(0, 1).reshape(*found.shape[:-2], outputs), bias)


@filled(**_SECTIONS)
def conv_transpose(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    *,
    dilation: Any = 1,
    groups: int = 1,
) -> Any:
    """Apply the transpose of `conv`, as PyTorch's `conv_transpose1d` and `conv_transpose2d` do.

    Parameters
    ----------
    $x
    weight : array_like of shape (channels, out_channels / groups, *kernel)
        What each element of x adds to the output.
    $bias
    stride : int or a tuple of them, default 1
        The distance between the places where neighbouring elements of x are added.
    padding : int, or for each axis an int or a pair (before, after), default 0
        How much to cut from each end of the output.
    output_padding : int or a tuple of them, default 0
        How much less to cut from the far end.
    $spacing

    Returns
    -------
    ndarray of shape (N, out_channels, *positions)
        The sum of the kernels, each scaled by its element of x.

    Examples
    --------
    >>> import rnnfast as rf
    >>> rf.ops.conv_transpose([[[1, 10]]], [[[1, 2, 3]]], stride=2).tolist()
    [[[1.0, 2.0, 13.0, 20.0, 30.0]]]
    """
    x, weight, groups = _checked(x, weight, groups, True)
    channels, outputs, *kernel = weight.shape
    axes, depth = len(kernel), channels // groups
    strides = _for_each_axis("stride", stride, axes, 1)
    dilations = _for_each_axis("dilation", dilation, axes, 1)
    extras = _for_each_axis("output_padding", output_padding, axes, 0)
    pairs = zip(_padding_pairs(padding, axes), extras, strict=True)
    cuts = [(before, after - extra) for (before, after), extra in pairs]
    with naming("rf.ops.conv_transpose"):
        lines = np.moveaxis(x, 1, -1).reshape(-1, groups, depth).swapaxes(0, 1)
        matrices = weight.reshape(groups, depth, outputs, -1).swapaxes(2, 3)
        y = (lines @ matrices.reshape(groups, depth, -1)).reshape(*lines.shape[:2], -1, outputs)
        y = y.transpose(1, 2, 0, 3).reshape(len(x), *x.shape[2:], *kernel, groups * outputs)
        return _channels_first(overlap_added(y, strides, cuts, dilations), bias)


@filled(**_SECTIONS)
def causal_conv(
    x: Any, history: Any, weight: Any, bias: Any = None, dilation: int = 1, groups: int = 1
) -> tuple[Any, Any]:
    """Convolve over time, with the earlier inputs as state.

    From a history of zeros, the steps give what `conv` gives on the whole sequence with
    `padding=[((taps - 1) * dilation, 0)]`. Each step copies the whole history.

    Parameters
    ----------
    x : array_like of shape (N, channels) or (N, channels, length)
        One sample, or a frame of them.
    history : array_like of shape (N, (taps - 1) * dilation * channels)
        An array of the step's state, which holds the latest samples, oldest first.
    weight : array_like of shape (out_channels, channels / groups, taps)
        The kernels. The last tap multiplies the newest sample.
    $bias
    dilation : int, default 1
        The number of samples between the kernel's taps.
    groups : int, default 1
        As in `conv`.

    Returns
    -------
    y : ndarray of shape (N, out_channels) or (N, out_channels, length)
        The output for each sample of x.
    history : ndarray
        The new history, for the step to return.

    Examples
    --------
    >>> import rnnfast as rf
    >>> def step(p, x, history):
    ...     return rf.ops.causal_conv(x, history, p["w"])
    >>> difference = rf.scan(step, {"w": [[[-1, 1]]]}, input_size=1, state_size=1)
    >>> difference([[1], [2], [4], [8]])[0].ravel().tolist()
    [1.0, 1.0, 2.0, 4.0]
    """
    x, history = as_operand("x", x), as_operand("history", history)
    frame, weight, _ = _checked(x[..., None] if x.ndim == 2 else x, weight, groups, False)
    if frame.ndim != 3:
        raise ValueError(f"x has shape {x.shape}, but causal_conv takes only one axis of time")
    rows, channels, length = frame.shape
    span = (weight.shape[2] - 1) * checks.integer("dilation", dilation, 1)
    checks.require_shape("history", history, (rows, span * channels))
    joined = np.concatenate([history.reshape(rows, span, channels), frame.swapaxes(1, 2)], 1)
    y = conv(joined.swapaxes(1, 2), weight, bias, dilation=dilation, groups=groups)
    return y[..., 0] if x.ndim == 2 else y, joined[:, length:].reshape(history.shape)
