"""The native layers on CuPy's and torch's arrays."""

import numpy as np
import pytest

import rnnfast as rf
from gpu_backend import emulated
from rnnfast._base.host import gpu_library_name, to_host
from support import ALL_MASKS, assert_close, assert_same_bits, make, map_tree, normal, random_like


def download(tree):
    if isinstance(tree, dict):
        return {name: download(array) for name, array in tree.items()}
    if isinstance(tree, tuple | list):
        return [download(branch) for branch in tree]
    assert gpu_library_name(tree)
    return np.asarray(to_host(tree))


@pytest.mark.parametrize("checkpoint_every", [None, 2])
@pytest.mark.parametrize("batch_first", [False, True])
def test_arrays_stay_in_their_library(upload, batch_first, checkpoint_every):
    layer = make("LSTM", bidirectional=True, batch_first=batch_first, **ALL_MASKS)
    rng = np.random.default_rng(0)
    given = normal(4, 4, 5), random_like(layer.initial_state(4), rng)
    given += np.array([4, 0, 2, 3]), normal(4, 4) > 0.3
    options = {"rng": 0, "return_cells": True, "checkpoint_every": checkpoint_every}
    *expected, backward = layer.vjp(*given, **options)
    gradients = random_like(expected, rng)

    *results, gpu_backward = layer.to("cuda").vjp(*map_tree(upload, given), **options)
    assert_close(download(results), expected, 1e-4)
    assert_close(download(gpu_backward(*map_tree(upload, gradients))), backward(*gradients), 1e-4)


def test_other_dtypes_strides_and_host_states_are_converted(upload):
    layer, x, state = make("GRU"), normal(6, 10, dtype="float64"), normal(2, 7)
    on_gpu = upload(x)
    results = layer.to("cuda")(on_gpu[::2, ::2], state)
    assert_close(download(results), layer(x[::2, ::2], state), 1e-4)
    assert_same_bits(download(on_gpu), x)


def test_weights_load_from_the_gpu(upload):
    layer, weights = make("GRU", device="cuda"), make("GRU", seed=1).state_dict()
    layer.load_state_dict({name: upload(array) for name, array in weights.items()})
    assert_same_bits(layer.state_dict(), weights)


@pytest.mark.parametrize("checkpoint_every", [None, 2])
def test_backward_does_not_see_later_writes(upload, checkpoint_every):
    layer, x = make("GRU", device="cuda"), upload(normal(4, 2, 5))
    y, _, backward = layer.vjp(x, checkpoint_every=checkpoint_every)
    dy = upload(normal(*y.shape))
    expected = download(backward(dy))
    x[...] = y[...] = 0
    assert_same_bits(download(backward(dy)), expected)


@emulated
def test_nothing_is_copied_and_all_work_is_on_the_callers_stream(upload, controls):
    layer, x = make("RNN", 300, 4, 1, device="cuda"), upload(normal(5, 10, 300))
    layer(x)
    controls.streams_used = controls.bytes_from_host = 0
    y, _, backward = layer.vjp(x)
    backward(y)
    assert controls.streams_used == 1 << {"cupy": 3, "torch": 7}[gpu_library_name(x)]
    assert controls.bytes_to_host == 0
    assert controls.bytes_from_host < x.nbytes / 4


def test_backward_on_another_stream(cupy):
    layer, x, dy = make("GRU", device="cuda"), normal(3, 2, 5), normal(3, 2, 7)
    with cupy.cuda.Stream(non_blocking=True):
        backward = layer.vjp(cupy.asarray(x))[2]
    assert_close(download(backward(cupy.asarray(dy))), layer.to("cpu").vjp(x)[2](dy), 1e-4)


@emulated
def test_two_streams_wait_for_each_other(cupy, controls):
    y, _, backward = make("GRU", device="cuda").vjp(cupy.asarray(normal(3, 2, 5)))
    backward(y)
    assert controls.streams_waiting == 0
    with cupy.cuda.Stream(ptr=5):
        backward(y)
    assert controls.streams_waiting == 1 << 3 | 1 << 5


@emulated
def test_the_input_chooses_the_gpu_unless_the_layer_has(cupy):
    with cupy.cuda.Device(1):
        x = cupy.asarray(normal(3, 2, 5))
    y, _, backward = make("GRU", device="cuda").vjp(x, checkpoint_every=2)
    centres = rf.kmeans(x[0], 2, spherical=True, device="cuda")[0]
    assert [array.device.id for array in (y, backward(y).x, centres)] == [1] * 3
    with pytest.raises(ValueError, match="x is on cuda:1, but device is 'cuda:0'"):
        make("GRU", device="cuda:0")(x)
    with pytest.raises(ValueError, match="state is on cuda:0, but x is on cuda:1"):
        make("GRU", device="cuda")(x, cupy.asarray(normal(2, 2, 7)))


def test_mistakes(upload):
    layer, x = make("GRU", device="cuda"), normal(3, 2, 5)
    with pytest.raises(TypeError, match="x is in GPU memory"):
        layer.to("cpu")(upload(x))
    with pytest.raises(TypeError, match="x is in GPU memory"):
        rf.reference.forward(layer, upload(x))
    with pytest.raises(TypeError, match="state is in GPU memory"):
        layer(x, upload(normal(2, 2, 7)))
    with pytest.raises(TypeError, match="x must be an array of real numbers"):
        layer(upload(x.astype("complex64")))
    with pytest.raises(ValueError, match=r"state has shape \(2, 3, 7\)"):
        layer(upload(x), upload(normal(2, 3, 7)))


def test_two_libraries_do_not_mix(cupy, to_gpu):
    import torch

    with pytest.raises(TypeError, match="state is an array of torch, but x is cupy's"):
        make("GRU", device="cuda")(cupy.asarray(normal(3, 2, 5)), to_gpu(torch.ones(2, 2, 7)))
