"""How the driver uses CUDA: launches, memory and errors."""

import gc
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import rnnfast as rf
from gpu_backend import (
    CRAMPED,
    FULL_SIZED,
    OLD,
    ROOMY,
    SIZES,
    TINY,
    WITHOUT_POOLS,
    emulated,
    emulator_library,
    on,
)
from rnnfast._gpu.extension import extension
from rnnfast._gpu.libraries import Library
from support import assert_close, assert_same_bits, every_cell, make, make_elaborate, normal, run


@emulated
@pytest.mark.parametrize("cell", every_cell)
def test_more_steps_take_no_more_launches(controls, cell):
    layer, counts = make_elaborate(cell, device=on(ROOMY)), []
    for steps in (3, 12):
        controls.launches = 0
        run(layer, normal(steps, 1, 5))
        counts.append(controls.launches)
    # Unrelated GEMMs share a launch if their arrays happen to be evenly spaced.
    assert abs(counts[1] - counts[0]) <= 2


@emulated
def test_an_lstms_gates_share_one_product_and_only_wide_ones_wait_for_other_blocks(controls):
    make("LSTM", 5, 8, 1, device=on(CRAMPED))(normal(2, 3, 5))
    assert (controls.launches, controls.largest_batch, controls.cooperative_launches) == (5, 4, 0)
    make("LSTM", 5, 40, 1, device=on(CRAMPED))(normal(2, 3, 5))
    assert controls.cooperative_launches == 1


def train_a_layer(cupy):
    return run(make("GRU", 2, 3, 1, device=on(CRAMPED)), normal(2, 2, 2), lengths=[2, 1])


def train_on_two_streams(cupy):
    y, _, backward = make("RNN", 2, 3, 1, device="cuda").vjp(cupy.asarray(normal(2, 1, 2)))
    with cupy.cuda.Stream():
        return backward(y).x.get()


def cluster(cupy):
    return rf.kmeans(normal(9, 2), 2, max_iter=1, seed=0, device="cuda")


def messages_of(call):
    try:
        call()
    except RuntimeError as error:
        return [str(error)]
    return []


@emulated
@pytest.mark.parametrize("work", [train_a_layer, train_on_two_streams, cluster])
def test_every_failing_call_is_reported_and_nothing_leaks(controls, cupy, work):
    expected = work(cupy)
    for count in itertools.count():
        controls.failing_call = count
        messages = messages_of(lambda: work(cupy))
        has_failed, controls.failing_call = controls.failing_call < 0, -1
        if not has_failed:
            break
        # The next call reports what a clean-up could not.
        messages += messages_of(lambda: extension().allocate(0, 0, False))
        assert ["an injected fault" in message for message in messages] == [True], count
    assert count > 50
    assert_same_bits(work(cupy), expected)

    controls.bytes_in_use = 0
    work(cupy)
    gc.collect()
    assert controls.bytes_in_use == 0


def test_too_little_memory_is_an_error_and_the_layer_goes_on():
    layer = make("RHN", 1, 64, 1, depth=10, device=on(TINY))
    with pytest.raises(MemoryError, match="does not fit in the GPU's memory"):
        layer.vjp(np.zeros((1000, 1, 1), "float32"))
    small, x = make("GRU", device=on(TINY)), normal(2, 1, 5)
    assert_close(small(x), rf.reference.forward(small, x), 1e-4)


@emulated
def test_a_cap_makes_a_large_gpu_split_as_a_small_one(controls):
    layer = make("LSTM", 5, 40, 1, device=on(FULL_SIZED))
    layer(normal(2, 3, 5))
    assert controls.cooperative_launches == 0
    extension().cap_limits(*SIZES[CRAMPED])
    layer(normal(2, 3, 5))
    assert controls.cooperative_launches == 1


@emulated
def test_a_thread_keeps_its_gpu_or_its_lack_of_one():
    def gpus_after_calls():
        found = []
        for device in ("cuda:1", "cuda:0", "cuda:2"):
            make("RNN", device=device)(normal(1, 1, 5))
            found.append(emulator_library().emulator_current_device())
        return found

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(gpus_after_calls).result() == [-1, 0, 0]


@emulated
def test_capture_in_a_graph_is_refused(controls):
    controls.capturing = 1
    with pytest.raises(RuntimeError, match="cannot be captured in a CUDA graph"):
        make("GRU", device="cuda")(normal(2, 1, 5))


def test_the_extension_checks_what_it_is_given():
    matrix, library = normal(2, 3), Library()
    on_host = SimpleNamespace(device=0, stream=0, span=lambda a: (a.ctypes.data, a.nbytes))
    with pytest.raises(ValueError, match="not in the memory of cuda:0"):
        extension().drop(on_host, matrix, 0.5, 0, 0)
    with pytest.raises(ValueError, match=r"must be an aligned array of shape \(20,\)"):
        extension().transfer(library, library.stage(matrix), normal(5), True)
    with pytest.raises(TypeError, match="contiguous"):
        extension().transfer(library, library.stage(matrix), matrix.T, True)
    with pytest.raises(RuntimeError, match="choosing the GPU"):
        extension().allocate(999, 4, False)
    with pytest.raises(MemoryError):
        extension().allocate(0, sys.maxsize, False)


@emulated
def test_a_gpu_without_memory_pools(controls):
    x = normal(3, 2, 5)
    expected = run(make("GRU", device=on(ROOMY)), x)
    gc.collect()
    controls.bytes_in_use = 0
    assert_same_bits(run(make("GRU", device=on(WITHOUT_POOLS)), x), expected)
    gc.collect()
    assert controls.bytes_in_use == 0


@emulated
def test_an_old_gpu_is_refused_by_name():
    with pytest.raises(RuntimeError, match=r"emulated, old\) has compute capability 7\.5.*8\.0"):
        make("GRU", device=on(OLD))(normal(2, 1, 5))
