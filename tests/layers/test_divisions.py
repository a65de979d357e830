"""Every division of a call between threads gives the same bits, and suits its machine."""

import math
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rnnfast as rf
from rnnfast import _core
from support import ALL_MASKS, assert_same_bits, every_cell, every_maker, make, normal, run


class Division(NamedTuple):
    shards: int
    shards_at_once: int
    lanes: int
    row_groups: int
    column_parts: int

    @property
    def threads(self):
        return math.prod(self[1:])


def machine(cores, *, siblings=1, fast=None, cluster=None, l2_kib=1024, quota=math.inf):
    return cores * siblings, cores, fast or cores, cluster or cores, l2_kib << 10, quota


def division_on(host, layer, steps, rows, *, training):
    _core.use_machine(host)
    rf.set_num_threads(host[0])
    return Division(*layer._stack.division(steps, rows, training))


divisions = st.builds(
    Division, st.integers(1, 5), st.integers(1, 2), *[st.integers(1, 3)] * 3
).filter(lambda division: 1 < division.threads <= 12)


def check(division, results):
    _core.force_division((1, 1, 1, 1, 1))
    expected = results()
    _core.force_division(division)
    assert_same_bits(results(), expected)


@pytest.mark.parametrize("cell", every_cell)
@given(
    division=divisions,
    maker=st.sampled_from(every_maker),
    rows=st.sampled_from([1, 7, 19, 40]),
    bidirectional=st.booleans(),
    skip=st.sampled_from([None, "highway"]),
    precision=st.sampled_from([None, "bfloat16"]),
    is_ragged=st.booleans(),
)
def test_any_division(cell, division, maker, rows, bidirectional, skip, precision, is_ragged):
    options = {"bidirectional": bidirectional, "skip": skip, "precision": precision}
    layer, rng = maker(cell, 21, 37, 3, **options, **ALL_MASKS), np.random.default_rng(0)
    steps = 250 // rows
    x, arguments = normal(steps, rows, 21), {}
    if is_ragged:
        arguments = {"lengths": rng.integers(0, steps + 1, rows), "resets": x[..., 0] > 1.3}
    check(division, lambda: (layer(x, **arguments), run(layer, x, rng=0, **arguments)))


@pytest.mark.parametrize("division", [(1, 1, 1, 1, 3), (1, 1, 2, 2, 2)])
@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_a_row_group_shares_its_norms_and_conversions(division, precision):
    layer = make("LSTM", 300, 260, 1, layer_norm=True, bidirectional=True, precision=precision)
    x = normal(3, 210, 300)
    check(division, lambda: layer(x) if precision == "int8" else run(layer, x))


@pytest.mark.parametrize("name", ["SLSTM", "MinGRU", "LRU"])
@given(division=divisions)
def test_any_division_of_a_traced_cell(name, division):
    layer = getattr(rf.cells, name)(9, 36, 2, bidirectional=True, seed=0)
    check(division, lambda: run(layer, normal(14, 19, 9), lengths=np.arange(19) % 15))


@given(division=divisions, rows=st.sampled_from([2, 900]))
def test_any_division_of_a_linear_layer(division, rows):
    layer, x = rf.training.Linear(70, 21, seed=0), normal(rows, 70)

    def results():
        y, backward = layer.vjp(x)
        return y, backward(y)

    check(division, results)


@pytest.mark.parametrize(("rows", "hidden"), [(3, 72), (70, 40), (24, 270)])
def test_gradients_have_the_same_bits_on_any_machine(rows, hidden):
    layer, x = make("LSTM", 20, hidden), normal(40, rows, 20)
    hosts = machine(1), machine(6, l2_kib=256), machine(96, l2_kib=2048), machine(8, fast=2)
    results = []
    for host in hosts:
        _core.use_machine(host)
        rf.set_num_threads(host[0])
        results.append(run(layer, x))
    assert_same_bits(results[1:], results[:1] * 3)


@pytest.mark.parametrize(
    ("sizes", "steps", "rows", "training", "expected"),
    [
        ((40, 128, 2), 1, 1, False, (1, 1, 1, 1, 1)),
        ((40, 128, 2), 100, 1, False, (1, 1, 2, 1, 1)),
        ((32, 64, 1), 100, 32, True, (2, 2, 1, 1, 1)),
        ((80, 256, 3), 200, 16, True, (2, 2, 1, 1, 1)),
        ((650, 650, 2), 35, 20, True, (1, 1, 1, 1, 2)),
    ],
    ids=["alone", "pipeline", "shards", "shards that fill the cache", "columns"],
)
def test_two_cores(sizes, steps, rows, training, expected):
    assert division_on(machine(2), rf.LSTM(*sizes), steps, rows, training=training) == expected


@pytest.mark.parametrize("cores", [6, 16, 96])
@pytest.mark.parametrize("training", [False, True])
def test_a_large_call_uses_nearly_every_core(cores, training):
    division = division_on(machine(cores), rf.LSTM(512, 512), 100, 256, training=training)
    assert 0.8 * cores <= division.threads <= cores
    assert division.column_parts <= 512 // 16


def test_no_thread_is_left_without_columns_or_rows():
    division = division_on(machine(96), rf.LSTM(16, 16), 2000, 8, training=False)
    assert division.column_parts == 1 and division.shards_at_once <= 8


def test_both_directions_run_at_once():
    layer = rf.LSTM(40, 96, bidirectional=True)
    assert division_on(machine(2), layer, 300, 1, training=True).lanes == 2


def test_slow_cores_are_dealt_shards_but_join_no_team():
    hybrid = machine(10, fast=8)
    assert division_on(hybrid, rf.LSTM(1024, 1024), 100, 1, training=False).threads <= 8
    dealt = division_on(hybrid, rf.LSTM(32, 64), 100, 2048, training=False)
    assert dealt.threads == dealt.shards_at_once == 10 and dealt.shards >= 30


def test_barriers_between_clusters_are_avoided():
    layer = rf.LSTM(128, 128)
    assert division_on(machine(8), layer, 500, 1, training=False).column_parts > 2
    assert division_on(machine(8, cluster=2), layer, 500, 1, training=False).column_parts == 2


def test_threads_never_outnumber_processors():
    _core.use_machine(machine(2))
    rf.set_num_threads(64)
    assert Division(*rf.LSTM(512, 512)._stack.division(100, 256, True)).threads == 2
