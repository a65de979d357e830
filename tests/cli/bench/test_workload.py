import numpy as np
import pytest

import rnnfast as rf
from rnnfast._cli.bench.workload import Workload, flatten


@pytest.mark.parametrize(
    ("layer", "multiplies"),
    [
        (rf.RNN(3, 5), 5 * (3 + 5)),
        (rf.GRU(3, 5, 2), 15 * (3 + 5) + 15 * (5 + 5)),
        (rf.LSTM(3, 5, peephole=True, layer_norm=True), 20 * (3 + 5)),
        (rf.LSTM(3, 5, bidirectional=True), 2 * 20 * (3 + 5)),
        (rf.LSTM(3, 5, proj_size=2), 20 * (3 + 2) + 2 * 5),
        (rf.LSTM(3, 5, 2, skip="highway"), 20 * (3 + 5) + 20 * (5 + 5) + 5 * 5),
        (rf.HighwayLSTM(3, 5, 2), 20 * (3 + 5) + 20 * (5 + 5) + 5 * 5),
        (rf.ResidualLSTM(3, 5), 20 * (3 + 5) + 5 * 3),
        (rf.RHN(3, 5, depth=4), 10 * 3 + 4 * 10 * 5),
    ],
    ids=repr,
)
def test_flops(layer, multiplies):
    assert Workload(layer, 7, 2, training=False).flops == 2 * multiplies * 14
    assert Workload(layer, 7, 2, training=True).flops == 6 * multiplies * 14


def test_ragged_lengths_span_a_quarter_to_all_and_padding_is_free():
    work = Workload(rf.RNN(3, 5), 20, 500, training=False, ragged=True)
    assert set(work.lengths) == set(range(5, 21))
    assert work.flops == 2 * 40 * work.lengths.sum()


def test_data_is_random_and_of_the_layers_dtype():
    work = Workload(rf.LSTM(3, 5, dtype="float64"), 4, 2, training=True, return_cells=True)
    for array in flatten([work.x, work.state, work.dy]):
        assert array.dtype == np.float64
        assert len(np.unique(array)) == array.size
