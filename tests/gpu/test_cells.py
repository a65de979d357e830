"""Cells that users write, against the reference."""

import pytest

import rnnfast as rf
from c_library import whole_model
from gpu_backend import CRAMPED, ROOMY, TINY, on
from rnnfast._base.host import to_host
from support import assert_close, map_tree, normal, run, run_reference


@pytest.mark.parametrize("seed", range(60))
def test_random_cells(seed):
    cell = pytest.importorskip("random_cells").RandomCell(seed)
    layer = cell.layer("float32", device=on([ROOMY, CRAMPED, TINY][seed % 3]))
    arguments = cell.arguments(3, 4, "float32")
    assert_close(run(layer, **arguments), run_reference(layer, **arguments), 2e-4, floor=0.1)


@pytest.mark.parametrize("name", rf.cells.__all__)
def test_stacks_of_the_ready_made_cells(name):
    options = {"bidirectional": True, "input_dropout": 0.2, "device": on(CRAMPED)}
    layer = getattr(rf.cells, name)(3, 64, 2, seed=0, **options)
    x, arguments = normal(3, 2, 3), {"lengths": [3, 2], "rng": 0}
    assert_close(run(layer, x, **arguments), run_reference(layer, x, **arguments), 2e-4, floor=0.1)


@pytest.mark.parametrize("gpu", [ROOMY, TINY], ids=["roomy", "tiny"])
def test_a_whole_model(gpu):
    layer, x = whole_model(device=on(gpu)), (normal(3, 2, 8), normal(3, 2, 1))
    assert_close(run(layer, x), run_reference(layer, x), 2e-4, floor=0.1)


def test_a_lookup_that_is_deeper_than_any_other_product():
    def step(p, x, h):
        return rf.ops.embedding((x + h)[:, 0], p["table"]), h + 1

    table = normal(1500, 3)
    y, _ = rf.scan(step, {"table": table}, 1, 1, device=on(ROOMY))([[1400], [0]])
    assert_close(y, table[[1400, 1]], 0)


def test_gpu_arrays_with_several_inputs_a_start_and_a_computed_weight(upload):
    def step(p, x, h):
        h = rf.ops.sigmoid(p["keep"]) * h + x[0] * x[1]
        return h, h

    layer = rf.scan(step, {"keep": normal(2)}, (2, 1), 2, start_state=[1, 2], device="cuda")
    x, dy = (normal(4, 3, 2), normal(3, 1)), normal(4, 3, 2, seed=1)
    y, _, backward = layer.vjp(map_tree(upload, x), checkpoint_every=2)
    gradients = backward(upload(dy))
    assert type(gradients.params["keep"]) is type(gradients.x[1]) is type(y)
    wanted_y, _, wanted = rf.reference.vjp(layer, x)
    found = map_tree(to_host, (y, gradients.x, gradients.params["keep"]))
    assert_close(found, (wanted_y, wanted(dy).x, wanted(dy).params["keep"]), 1e-5)
