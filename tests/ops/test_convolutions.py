"""Convolutions in a step, against PyTorch's, in values and gradients."""

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from torch.nn import functional

import rnnfast as rf
from support import assert_close, normal


def assert_as_torch(ours, theirs, shape, params):
    """Both take (p, x), where x is (N, *shape)."""
    x = normal(2, 2, np.prod(shape), dtype="float64")
    tensors = {name: torch.tensor(a, requires_grad=True) for name, a in (params | {"x": x}).items()}
    wanted = theirs(tensors, tensors["x"].reshape(4, *shape))
    assert_close(ours(params, x.reshape(4, *shape)), wanted.detach().numpy(), 1e-10)

    def step(p, x, h):
        return ours(p, x.reshape(len(x), *shape)).reshape(len(x), -1), h

    y, _, backward = rf.scan(step, params, x.shape[-1], 1, "float64").vjp(x)
    dy = normal(*y.shape, seed=1, dtype="float64")
    wanted.backward(torch.tensor(dy).reshape(wanted.shape))
    grads = backward(dy)
    assert_close(y.ravel(), wanted.detach().numpy().ravel(), 1e-10)
    for name, gradient in (grads.params | {"x": grads.x}).items():
        assert_close(gradient, tensors[name].grad.numpy(), 1e-10)


@st.composite
def settings(draw):
    axes = draw(st.integers(1, 2))

    def each(low, high):
        return tuple(draw(st.integers(low, high)) for _ in range(axes))

    groups, channels, outputs = draw(
        st.sampled_from([(1, 3, 17), (1, 1, 2), (2, 5, 16), (6, 1, 1)])
    )
    spacing = {
        "stride": each(1, 3),
        "padding": each(0, 2),
        "dilation": each(1, 2),
        "groups": groups,
    }
    return (groups * channels, *each(3, 6)), (groups * outputs, channels, *each(1, 3)), spacing


@given(settings())
def test_conv(case):
    shape, kernel, spacing = case
    reach = (np.array(kernel[2:]) - 1) * spacing["dilation"]
    assume((reach < np.add(shape[1:], 2 * np.array(spacing["padding"]))).all())
    theirs = getattr(functional, f"conv{len(shape) - 1}d")
    assert_as_torch(
        lambda p, x: rf.ops.conv(x, p["w"], p["b"], **spacing),
        lambda p, x: theirs(x, p["w"], p["b"], **spacing),
        shape,
        {"w": normal(*kernel, dtype="float64"), "b": normal(kernel[0], dtype="float64")},
    )


@given(settings())
def test_conv_transpose(case):
    shape, (outputs, _, *kernel), spacing = case
    spacing["padding"] = tuple(min(one, 1) for one in spacing["padding"])
    spacing["output_padding"] = tuple(stride - 1 for stride in spacing["stride"])
    theirs = getattr(functional, f"conv_transpose{len(kernel)}d")
    weight = normal(shape[0], outputs // spacing["groups"], *kernel, dtype="float64")
    assert_as_torch(
        lambda p, x: rf.ops.conv_transpose(x, p["w"], p["b"], **spacing),
        lambda p, x: theirs(x, p["w"], p["b"], **spacing),
        shape,
        {"w": weight, "b": normal(outputs, dtype="float64")},
    )


@pytest.mark.parametrize(("length", "dilation", "groups"), [(1, 1, 1), (1, 4, 4), (3, 2, 2)])
def test_causal_conv_is_a_convolution_over_the_whole_sequence(length, dilation, groups):
    weight, x = normal(4, 4 // groups, 3), normal(10, 2, 4, length)

    def step(p, x, history):
        frame = x.reshape(-1, 4, length) if length > 1 else x
        y, history = rf.ops.causal_conv(frame, history, p["w"], dilation=dilation, groups=groups)
        return y.reshape(len(y), -1), history

    y, _ = rf.scan(step, {"w": weight}, 4 * length, 8 * dilation)(x.reshape(10, 2, -1))
    whole = functional.pad(torch.tensor(x).permute(1, 2, 0, 3).flatten(2), (2 * dilation, 0))
    wanted = functional.conv1d(whole, torch.tensor(weight), dilation=dilation, groups=groups)
    assert_close(y, wanted.reshape(2, 4, 10, -1).permute(2, 0, 1, 3).flatten(2).numpy(), 1e-5)


def test_padding_is_not_multiplied_and_nothing_moves_between_two_convolutions():
    def step(p, x, h):
        y = rf.ops.relu(rf.ops.conv(x.reshape(-1, 2, 16).swapaxes(1, 2), p["w"], padding=1))
        return rf.ops.conv(y, p["w"], stride=2, padding=1)[..., 0], h

    plan = rf.scan(step, {"w": normal(16, 16, 3)}, 32, 1).explain()
    assert "from 32" in plan and "from 48" not in plan and "move" not in plan


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, w: rf.ops.conv(x[:, 0], w), "reshape x to"),
        (lambda x, w: rf.ops.conv(x, w, groups=2), "groups=2 does not fit"),
        (lambda x, w: rf.ops.conv(x, w, padding=(1, 0)), r"\[\(before, after\)\]"),
        (lambda x, w: rf.ops.conv(x, w, stride=0), "stride"),
        (lambda x, w: rf.ops.conv(x, w, np.ones(1)), "bias has shape"),
        (lambda x, w: rf.ops.conv(x, w, dilation=3), "larger than a frame"),
        (lambda x, w: rf.ops.conv_transpose(x, w.swapaxes(0, 1), padding=4), "leaves nothing"),
        (lambda x, w: rf.ops.causal_conv(x, x[:, 0], w), r"must have shape \(1, 4\)"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call(np.ones((1, 2, 5)), np.ones((4, 2, 3)))


def test_a_frame_with_too_many_positions_is_refused():
    def step(p, x, h):
        return rf.ops.conv(x[:, None], p["w"]).reshape(len(x), -1), h

    with pytest.raises(rf.TraceError, match=r"rf.ops.conv.*shorter frame"):
        rf.scan(step, {"w": np.ones((8, 1, 9))}, 48000, 1)
