"""Wrong arguments to a constructor."""

import numpy as np
import pytest

import rnnfast as rf
from support import every_cell, lstm_cells, normal

NEVER = ["1", b"1", 1j, {}, object(), np.ones(3), [[1, 2], [3]], np.nan, np.inf]
COUNTS = [*NEVER, None, True, 2.0, -1, 2**22 + 1, 2**31, 2**64, 10**400]
SIZES = [*COUNTS, 0]
RATES = [*NEVER, None, True, -0.1, 1.1]
FLAGS = [*NEVER, None, "False", 2]
NAMES = [*NEVER, True, 0, "", "other"]
BIASES = [*NEVER, True, 1e39, -1e39]

SHARED = {
    "input_size": SIZES,
    "hidden_size": [*SIZES, [], [4, 0], [4, 4.0], [4, 2**40], [4, 4, 4]],
    "num_layers": [*SIZES, 1025],
    **dict.fromkeys(["bias", "batch_first", "bidirectional", "layer_norm", "skip_coupled"], FLAGS),
    **dict.fromkeys(["dropout", "input_dropout", "recurrent_dropout", "weight_dropout"], RATES),
    "zoneout": [*RATES, (), (0.1,), (0.1, 2), (0.1, np.nan), (0.1,) * 1000],
    "skip": NAMES,
    "init": [*NAMES, None],
    "dtype": [*NAMES, int, "float16", np.complex64, object],
    "device": [*NAMES, False, "gpu"],
    "seed": [*NEVER, True, -1, 0.5, 2**64],
}
LSTM = {"proj_size": COUNTS, "peephole": FLAGS, "forget_bias": BIASES}
OWN = {
    "RNN": {"nonlinearity": [*NAMES, None], "order": [*SIZES, 513]},
    "GRU": {"reset_after": FLAGS},
    "LSTM": LSTM,
    "HighwayLSTM": LSTM | {"highway_dropout": RATES},
    "ResidualLSTM": LSTM,
    "RHN": {"depth": [*SIZES, 513], "coupled": FLAGS, "transform_bias": [*BIASES, None]},
}


def build(cell, **options):
    return getattr(rf, cell)(**{"input_size": 3, "hidden_size": 4, "num_layers": 2} | options)


@pytest.mark.parametrize("name", SHARED)
def test_a_wrong_shared_option_is_named(name):
    for cell in every_cell:
        for value in SHARED[name]:
            with pytest.raises((TypeError, ValueError), match=name) as error:
                build(cell, **{name: value})
            assert len(str(error.value)) < 500


@pytest.mark.parametrize(("cell", "name"), [(cell, name) for cell in OWN for name in OWN[cell]])
def test_a_wrong_option_of_one_cell_is_named(cell, name):
    for value in OWN[cell][name]:
        with pytest.raises((TypeError, ValueError), match=name):
            build(cell, **{name: value})


@pytest.mark.parametrize(
    ("name", "value"),
    [("dropout", 10**400), ("dtype", "f4,("), ("dtype", [("a", "f4")] * 2)],
    ids=["huge", "unparsable", "malformed"],
)
def test_a_value_that_breaks_its_conversion_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        build("LSTM", **{name: value})


@pytest.mark.parametrize("cell", every_cell)
def test_another_cells_option_is_refused(cell):
    for name in {name for own in OWN.values() for name in own} - set(OWN.get(cell, ())):
        with pytest.raises(TypeError, match=name):
            build(cell, **{name: 1})


@pytest.mark.parametrize(
    ("cell", "options", "message"),
    [
        ("GRU", {"hidden_size": [4, 6], "skip": "residual"}, "skip .* equal width.* 4 and 6"),
        ("RHN", {"hidden_size": [4, 6], "skip": "highway"}, "skip .* equal width.* 4 and 6"),
        ("HighwayLSTM", {"hidden_size": [4, 6]}, "HighwayLSTM .* equal width.* 4 and 6"),
        ("GRU", {"hidden_size": [4] * 1025, "num_layers": 1}, "num_layers .* 1024, got 1025"),
        ("GRU", {"zoneout": (0.1, 0.2)}, r"\(h, c\) for an LSTM"),
        *[(cell, {"bias": False, "forget_bias": 1}, "needs bias=True") for cell in lstm_cells],
    ],
)
def test_options_that_do_not_go_together(cell, options, message):
    with pytest.raises(ValueError, match=message):
        build(cell, **options)


@pytest.mark.parametrize(
    ("cell", "options"), [("GRU", {"num_layers": 1024}), ("RHN", {"depth": 512})]
)
def test_the_limits_themselves_are_allowed(cell, options):
    layer, x = build(cell, seed=0, **options), normal(2, 1, 3)
    np.testing.assert_allclose(layer(x)[0], rf.reference.forward(layer, x)[0], atol=1e-5)


def test_numpy_scalars_are_numbers():
    given = build("GRU", hidden_size=np.int8(4), bias=np.False_, dropout=np.float32(0.5))
    assert repr(given) == "GRU(3, 4, num_layers=2, bias=False, dropout=0.5)"


def test_options_cannot_be_changed_afterwards():
    layer = build("LSTM")
    with pytest.raises(AttributeError, match="dropout"):
        layer.dropout = 0.5
