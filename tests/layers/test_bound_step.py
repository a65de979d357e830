"""A long sequence of one row through a tiny layer runs as bound commands, with the same bits."""

import numpy as np
import pytest

import rnnfast as rf
from c_library import LAYERS
from support import assert_same_bits, normal, rows_of


@pytest.mark.parametrize("precision", [None, "bfloat16", "int8"])
@pytest.mark.parametrize(
    "name", ["RNN", "GRU", "LSTM", "LSTM-options", "ResidualLSTM", "RHN", "SLSTM", "SavedCell"]
)
def test_one_row_has_the_bits_of_its_place_in_a_batch(name, precision, target):
    layer = rf.with_precision(LAYERS[name](), precision)
    x = normal(71, 2, layer.input_size)
    _, state = layer(x[:3])
    assert_same_bits(layer(x[:, :1], rows_of(state, [0])), rows_of(layer(x, state), [0]))


@pytest.mark.parametrize("width", range(1, 42, 4))
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_number_of_strips(width, dtype, target):
    layer, x = rf.GRU(5, width, dtype=dtype, batch_first=True, seed=0), normal(2, 64, 5)
    np.testing.assert_array_equal(layer(x[:1])[0], layer(x)[0][:1])
