"""Subclasses of `rf.Cell`."""

import pickle

import numpy as np
import pytest

import rnnfast as rf
from support import ALL_MASKS, assert_close, assert_same_bits, normal, run


class OwnGRU(rf.Cell):
    bias: bool = True
    # The engine has an option of this name, which this one must not set.
    order: str = "rzn"

    def params(self, input_size, hidden_size, rng):
        rows = 3 * hidden_size
        shapes = {"weight_ih": (rows, input_size), "weight_hh": (rows, hidden_size)}
        shapes |= {"bias_ih": rows, "bias_hh": rows} if self.bias else {}
        return {name: rng.uniform(-0.5, 0.5, shape) for name, shape in shapes.items()}

    def step(self, p, x, h):
        x_r, x_z, x_n = np.split(x @ p["weight_ih"].T + p.get("bias_ih", 0), 3, -1)
        h_r, h_z, h_n = np.split(h @ p["weight_hh"].T + p.get("bias_hh", 0), 3, -1)
        z = rf.ops.sigmoid(x_z + h_z)
        h = (1 - z) * np.tanh(x_n + rf.ops.sigmoid(x_r + h_r) * h_n) + z * h
        return h, h


@pytest.mark.parametrize(
    "options",
    [
        {"hidden_size": [7, 4], "bidirectional": True, "batch_first": True, **ALL_MASKS},
        {"hidden_size": 7, "num_layers": 3, "skip": "residual", "bias": False, **ALL_MASKS},
        {
            "hidden_size": 7,
            "num_layers": 2,
            "skip": "highway",
            "skip_coupled": False,
            "zoneout": 0.3,
        },
    ],
)
def test_every_option_means_what_it_does_in_a_built_in_layer(options):
    layer, built_in = (kind(5, dtype="float64", seed=0, **options) for kind in (OwnGRU, rf.GRU))
    built_in.load_state_dict(layer.state_dict())
    x, arguments = normal(6, 6, 5), {"lengths": [6, 0, 3, 6, 1, 2], "resets": normal(6, 6) > 1}
    assert_close(run(layer, x, rng=0, **arguments), run(built_in, x, rng=0, **arguments), 1e-12)
    assert_close(layer(x, **arguments), built_in(x, **arguments), 1e-12)


def test_a_seed_fixes_the_weights_and_each_pass_has_its_own():
    first, second = (OwnGRU(4, 4, 2, seed=3).state_dict() for _ in range(2))
    assert_same_bits(first, second)
    assert not np.array_equal(first["weight_hh_l0"], first["weight_hh_l1"])


def test_a_layer_keeps_its_class_and_options():
    layer = OwnGRU(3, 4, bias=False, dropout=0.5, order="other", seed=0)
    assert repr(layer) == "OwnGRU(3, 4, bias=False, dropout=0.5, order='other')"
    for copied in (pickle.loads(pickle.dumps(layer)), rf.with_precision(layer, None)):
        assert (type(copied), copied.order) == (OwnGRU, "other")
        assert_same_bits(copied(normal(2, 3)), layer(normal(2, 3)))
    with pytest.raises(AttributeError):
        layer.order = "rzn"


def subclass(**members):
    return type("Odd", (OwnGRU,), members)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: subclass(__init__=lambda self: None), "must not define __init__"),
        (lambda: subclass(__annotations__={"stream": int}), "an option named stream"),
        (lambda: subclass(state_size=4)(3, 4), "state_size must be a method"),
        (lambda: type("Empty", (rf.Cell,), {})(3, 4), "Empty must define params"),
        (lambda: OwnGRU(3, 4, layer_norm=True), "layer_norm"),
        (lambda: OwnGRU(3, 4, zoneout=(0.1, 0.2)), "zoneout must be one rate"),
        (lambda: rf.cells.CfC((3, 1), 4, 2), "num_layers must be 1"),
        (lambda: rf.cells.MinGRU(3, 4, recurrent_dropout=0.1), "no matrix multiplies"),
        (lambda: rf.cells.IndRNN(3, 4, weight_dropout=0.1), "no matrix multiplies"),
        (lambda: subclass(start_state=lambda *_: np.inf)(3, 4, zoneout=0.1), "must start finite"),
    ],
)
def test_mistakes(make, message):
    with pytest.raises((TypeError, ValueError, NotImplementedError), match=message):
        make()


def test_a_weight_may_not_have_the_name_of_a_skips():
    class Clashing(OwnGRU):
        def params(self, *sizes):
            return super().params(*sizes) | {"weight_transform": 1.0}

    with pytest.raises(ValueError, match="weight_transform_l1"):
        Clashing(3, 4, 2, skip="highway")


@pytest.mark.parametrize("kind", ["recurrent_dropout", "weight_dropout"])
@pytest.mark.parametrize("head_width", [1, 2, 3])
def test_dropout_reaches_even_the_smallest_heads(kind, head_width):
    layer = rf.cells.SLSTM(3, 4 * head_width, seed=0, **{kind: 1.0})
    weights = layer.state_dict()
    plain = rf.cells.SLSTM(3, 4 * head_width)
    plain.load_state_dict(weights | {"weight_hh_l0": 0 * weights["weight_hh_l0"]})
    x = np.random.default_rng(0).normal(size=(4, 2, 3))
    np.testing.assert_allclose(layer.vjp(x)[0], plain(x)[0], atol=1e-6)


def test_dropout_reaches_an_input_of_one_feature():
    layer = rf.cells.MinGRU(1, 8, input_dropout=1.0, seed=0)
    assert np.array_equal(layer.vjp(np.ones((4, 1)))[0], layer(np.zeros((4, 1)))[0])


def test_a_new_default_needs_a_type():
    with pytest.raises(TypeError, match="`dropout: float = "):
        type("Untyped", (rf.cells.MinGRU,), {"dropout": 0.5})


def test_an_option_may_be_an_array():
    class Masked(rf.cells.MinGRU):
        mask: object = None

    assert repr(Masked(2, 2, mask=np.ones(2))).endswith("(2, 2, mask=array([1., 1.]))")
