"""Sizes that fill a real GPU, against the CPU. They are too slow to emulate."""

import pytest

from gpu_backend import IS_REAL
from support import ALL_MASKS, assert_close, every_cell, make, make_elaborate, normal, run, tamed

pytestmark = pytest.mark.skipif(not IS_REAL, reason="too slow to emulate")


def assert_matches_the_cpu(layer, steps, rows, **arguments):
    x = normal(steps, rows, layer.input_size)
    arguments["lengths"] = [steps - 7 * row % steps for row in range(rows)]
    assert_close(run(layer.to("cuda"), x, **arguments), run(layer, x, **arguments), 2e-4)


@pytest.mark.parametrize("cell", every_cell)
@pytest.mark.parametrize(
    ("steps", "rows", "width"), [(100, 1, 128), (100, 32, 64), (200, 16, 256), (35, 20, 650)]
)
def test_the_benchmarks_shapes(cell, steps, rows, width):
    assert_matches_the_cpu(make(cell, width, width), steps, rows)


@pytest.mark.parametrize("cell", every_cell)
def test_every_option_on_many_blocks(cell):
    layer = tamed(make_elaborate(cell, 40, 300, bidirectional=True, **ALL_MASKS))
    assert_matches_the_cpu(layer, 12, 20, resets=normal(12, 20) > 1, rng=0)


@pytest.mark.parametrize(("steps", "rows", "width"), [(5, 70, 2100), (4000, 200, 64)])
def test_weights_off_chip_and_several_blocks_of_steps(steps, rows, width):
    assert_matches_the_cpu(make("LSTM", 8, width, 1), steps, rows)
