import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import TOLERANCE, assert_close, assert_same_bits, cases, every_cell, make, normal, run


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("cell", every_cell)
@given(data=st.data(), every=st.integers(1, 7))
def test_the_same_results_and_gradients(cell, dtype, data, every):
    case = data.draw(cases(cell, dtype, widest=20, longest=20))
    y, state, grads = run(case.layer, **case.arguments(), checkpoint_every=every)
    expected_y, expected_state, expected = run(case.layer, **case.arguments())
    assert_same_bits((y, state), (expected_y, expected_state))
    assert_same_bits((grads.x, grads.state), (expected.x, expected.state))
    assert_close(grads.params, expected.params, TOLERANCE[dtype])


def test_a_reset_on_an_edge_stops_nan_in_both_directions():
    layer, x = make("LSTM", bidirectional=True), normal(12, 5)
    x[5] = np.nan
    resets = np.isin(np.arange(12), [4, 8])
    y, state, grads = run(layer, x, resets=resets, checkpoint_every=4)
    assert np.isnan(y).any(axis=1).tolist() == [False] * 4 + [True] * 4 + [False] * 4
    expected_y, expected_state, expected = run(layer, x, resets=resets)
    assert_same_bits((y, state, *grads[:2]), (expected_y, expected_state, *expected[:2]))


def test_backward_is_repeatable_and_notices_a_changed_x():
    layer, x, lengths = make("GRU", zoneout=0.3), normal(9, 2, 5), np.array([9, 4])
    y, _, backward = layer.vjp(x, lengths=lengths, checkpoint_every=2)
    dy = y.copy()
    first = backward(dy)
    y[...] = lengths[...] = 0
    layer.load_state_dict(make("GRU", seed=1).state_dict())
    assert_same_bits(backward(dy), first)
    x[6, 0, 3] += 1
    with pytest.raises(ValueError, match="x was changed between vjp and backward"):
        backward(dy)


@pytest.mark.parametrize("every", [0, -1, 2.5, True])
def test_a_bad_interval(every):
    with pytest.raises((ValueError, TypeError), match="checkpoint_every must be"):
        make("GRU").vjp(normal(3, 5), checkpoint_every=every)


@pytest.mark.unsanitized
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("bidirectional", [False, True])
def test_memory_follows_the_interval(bidirectional):
    script = f"""
import re, numpy as np, rnnfast as rf
rf.set_num_threads(1)
layer = rf.LSTM(1, [64, 1], bidirectional={bidirectional})
x = np.ones((1000, 64, 1), "float32")
for every in (4000, 50, None):
    y, _, backward = layer.vjp(x[:2] if every == 4000 else x, checkpoint_every=every)
    backward(y)
    print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
    start, bounded, whole = map(
        int, subprocess.check_output([sys.executable, "-c", script]).split()
    )
    assert bounded - start < (whole - start) / 4
