import sys

import numpy as np
import pytest
from grids import Row
from scaling import measure_growth

from rnnfast._cli.bench.shapes import Shape


@pytest.mark.unsanitized
@pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")
def test_peak_memory_is_the_calls_own_and_not_the_parents():
    ballast = np.ones(100_000_000, np.uint8)
    growth = measure_growth(Row("RNN", "wide", Shape(50, 20, 500, 8, 1), False), [1], seconds=0)
    x_bytes = 50 * 20 * 500 * 4
    assert growth.base.peak_bytes < 10 * x_bytes
    for usage in (growth.longer, growth.wider):
        assert 9 * x_bytes < usage.peak_bytes < ballast.nbytes
