import numpy as np
import pytest

import rnnfast as rf
from support import assert_same_bits, every_cell, lstm_cells, make, make_elaborate


def named(layer, prefix):
    found = [array for name, array in layer.state_dict().items() if name.startswith(prefix)]
    assert found
    return found


@pytest.mark.parametrize("cell", every_cell)
def test_seeds(cell):
    def weights(seed, **options):
        return np.concatenate(named(make(cell, seed=seed, **options), "weight"), axis=None)

    assert_same_bits(weights(3), weights(3))
    assert_same_bits(weights(3), weights(np.random.default_rng(3)))
    assert_same_bits(weights(3), weights(3, dtype="float64").astype("float32"))
    generator = np.random.default_rng(0)
    for first, second in [(3, 4), (None, None), (generator, generator)]:
        assert (weights(first) != weights(second)).mean() > 0.99


def test_a_generator_is_read_when_the_layer_is_made():
    generator = np.random.default_rng(3)
    layer = make("GRU", seed=generator)
    generator.random(10)
    assert_same_bits(layer.state_dict(), make("GRU", seed=3).state_dict())


@pytest.mark.parametrize("cell", ["RNN", "GRU", "LSTM", "ResidualLSTM", "RHN"])
def test_uniform_weights_span_each_layers_own_range(cell):
    weights = make(cell, 30, [100, 25]).state_dict()
    for suffix, bound in [("_l0", 0.1), ("_l1", 0.2)]:
        own = [array for name, array in weights.items() if "weight" in name and suffix in name]
        quantiles = np.quantile(np.concatenate(own, axis=None) / bound, [0, 0.25, 0.5, 0.75, 1])
        np.testing.assert_allclose(quantiles, [-1, -0.5, 0, 0.5, 1], atol=0.05)


@pytest.mark.parametrize(
    ("cell", "options", "gates"),
    [
        ("RNN", {}, [7]),
        ("RNN", {"order": 3}, [7]),
        ("GRU", {}, [7] * 3),
        ("LSTM", {}, [7] * 4),
        ("HighwayLSTM", {"proj_size": 3}, [7] * 4),
        ("ResidualLSTM", {"proj_size": 3}, [7, 7, 7, 3]),
        ("ResidualLSTM", {"proj_size": 9}, [7, 7, 7, 9]),
        ("RHN", {"coupled": False}, [7] * 3),
    ],
)
def test_each_gates_recurrent_block_is_orthogonal(cell, options, gates):
    layer = make(cell, init="orthogonal", bidirectional=True, **options)
    for matrix in named(layer, "weight_hh"):
        assert len(matrix) == sum(gates)
        for block in np.split(matrix, np.cumsum(gates)[:-1]):
            np.testing.assert_allclose(np.linalg.svd(block, compute_uv=False), 1, atol=1e-6)


def test_orthogonal_weights_favour_no_sign():
    corners = [m[0, 0] for m in named(make("RNN", 3, 3, 200, init="orthogonal"), "weight_hh")]
    assert 0.35 < np.mean(np.array(corners) > 0) < 0.65


@pytest.mark.parametrize("bias", [3, 0, -1.5])
@pytest.mark.parametrize("cell", lstm_cells)
def test_forget_bias_sets_the_forget_gate_alone(cell, bias):
    options = {"bidirectional": True, "proj_size": 3}
    expected = make(cell, **options).state_dict()
    for name, array in expected.items():
        if name.startswith(("bias_ih", "bias_hh")):
            array[7:14] = bias / 2
    assert_same_bits(make(cell, forget_bias=bias, **options).state_dict(), expected)


def test_forget_bias_is_the_share_of_c_that_is_kept():
    layer = rf.LSTM(1, [4, 6], forget_bias=2, seed=0)
    layer.load_state_dict({k: v * ("bias" in k) for k, v in layer.state_dict().items()})
    h, c = layer.initial_state(1)
    ends = [layer(np.zeros((1, 1, 1)), (h, [part + add for part in c]))[1][1] for add in (0, 1)]
    for low, high in zip(*ends, strict=True):
        np.testing.assert_allclose(high - low, 1 / (1 + np.exp(-2)), rtol=1e-5)


@pytest.mark.parametrize(("options", "bias"), [({}, -2), ({"transform_bias": -4}, -4)])
def test_an_rhn_starts_by_carrying_its_state(options, bias):
    for coupled in (True, False):
        for array in named(make("RHN", coupled=coupled, **options), "bias_hh"):
            assert array[7:].tolist() == [bias] * 7 + [-bias] * (0 if coupled else 7)


@pytest.mark.parametrize("cell", every_cell)
def test_gains_and_skips_start_at_constants(cell):
    layer = make_elaborate(cell)
    constants = {"gain": 1, "bias_transform": -1} | ({"bias_c_": 0} if cell in lstm_cells else {})
    for prefix, value in constants.items():
        assert all((array == value).all() for array in named(layer, prefix))
