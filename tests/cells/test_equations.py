"""Each ready-made cell against its paper's equations, written another way, for one sequence."""

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.special import erf, expit

import rnnfast as rf
from support import assert_close, normal, run, run_reference

WIDTH = 8


def slstm(p, xs):
    """This is the paper's form without the stabiliser, which must cancel."""
    blocks = np.split(p["weight_hh"], 4, axis=1)
    recurrent = np.vstack([block_diag(*gate) for gate in blocks])
    h = c = n = np.zeros(WIDTH)
    for x in xs:
        i, f, z, o = np.split(p["weight_ih"] @ x + recurrent @ h + p["bias"], 4)
        c, n = expit(f) * c + np.exp(i) * np.tanh(z), expit(f) * n + np.exp(i)
        yield (h := expit(o) * c / n)


def min_gru(p, xs):
    h = 0
    for x in xs:
        z, candidate = np.split(p["weight_ih"] @ x + p["bias"], 2)
        yield (h := (1 - expit(z)) * h + expit(z) * candidate)


def sru(p, xs):
    (w, w_f, w_r), (v_f, v_r), (b_f, b_r), c = (
        np.split(p["weight_ih"], 3),
        p["weight_c"],
        p["bias"],
        0,
    )
    for x in xs:
        f, r = expit(w_f @ x + v_f * c + b_f), expit(w_r @ x + v_r * c + b_r)
        c = f * c + (1 - f) * (w @ x)
        yield r * c + (1 - r) * (p["weight_skip"] @ x)


def ind_rnn(p, xs):
    h = 0
    for x in xs:
        yield (h := np.maximum(p["weight_ih"] @ x + p["weight_hh"].clip(-1, 1) * h + p["bias"], 0))


def lru(p, xs):
    eigenvalues, s = np.exp(-np.exp(p["nu_log"]) + 1j * np.exp(p["theta_log"])), 0
    for x in xs:
        s = eigenvalues * s + np.exp(p["gamma_log"]) * ((p["b_real"] + 1j * p["b_imag"]) @ x)
        y = ((p["c_real"] + 1j * p["c_imag"]) @ s).real + p["d"] @ x
        yield y * (1 + erf(y / np.sqrt(2))) / 2


def cfc(p, xs, times=(1,) * 9):
    h = np.zeros(WIDTH)
    for x, t in zip(xs, times, strict=True):
        a = 1.7159 * np.tanh(2 * (p["weight_backbone"] @ np.append(x, h) + p["bias_backbone"]) / 3)
        g, k, f, b = np.split(p["weight_heads"] @ a + p["bias_heads"], 4)
        yield (h := expit(b - f * t) * np.tanh(g) + expit(f * t - b) * np.tanh(k))


def lif(p, xs):
    v = s = np.zeros(WIDTH)
    for x in xs:
        v = 0.9 * v + p["weight_ih"] @ x + p["weight_hh"] @ s + p["bias"] - s
        yield (s := (v > 1).astype(float))


EQUATIONS = {"SLSTM": slstm, "MinGRU": min_gru, "SRU": sru, "IndRNN": ind_rnn, "LRU": lru}
EQUATIONS |= {"CfC": cfc, "LIF": lif}


def shaken(layer):
    """Return the weights by their plain names, after moving them so that none is zero."""
    rng = np.random.default_rng(0)
    layer.load_state_dict(
        {k: w + rng.normal(0, 0.3, w.shape) for k, w in layer.state_dict().items()}
    )
    return {name.removesuffix("_l0"): w for name, w in layer.state_dict().items()}


@pytest.mark.parametrize("name", rf.cells.__all__)
def test_outputs(name):
    layer, xs = getattr(rf.cells, name)(3, WIDTH, dtype="float64", seed=0), normal(9, 3)
    expected = np.array(list(EQUATIONS[name](shaken(layer), xs)))
    assert expected.std() > 0.05
    assert_close(layer(xs)[0], expected, 1e-12)


def test_a_cfc_takes_the_time_between_samples():
    layer, xs, times = rf.cells.CfC((3, 1), WIDTH, dtype="float64"), normal(9, 3), abs(normal(9, 1))
    expected = np.array(list(cfc(shaken(layer), xs, times)))
    assert_close(layer((xs, times))[0], expected, 1e-12)


def test_a_spike_has_the_surrogate_gradient():
    layer = rf.cells.LIF(1, 1, recurrent=False, dtype="float64")
    layer.load_state_dict({"weight_ih_l0": [[1]], "bias_l0": [0]})
    spikes, _, backward = layer.vjp([[1.3], [0.0]])
    assert spikes.ravel().tolist() == [1, 0]
    slope = 1 / (1 + 10 * (1 - (0.9 * 1.3 - 1))) ** 2
    assert_close(backward([[0], [1]]).x, np.array([[0.9 * slope], [slope]]), 1e-12)


def test_an_slstm_survives_gates_whose_exponentials_overflow():
    y, _, backward = rf.cells.SLSTM(3, 8, seed=0).vjp(abs(normal(50, 3)) * 500)
    assert np.isfinite(y).all() and np.isfinite(backward(y).x).all()


def test_an_lru_starts_on_its_ring():
    p = rf.cells.LRU(3, 500, r_min=0.8, r_max=0.9, max_phase=1, seed=0).state_dict()
    size = np.exp(-np.exp(p["nu_log_l0"]))
    assert 0.8 <= size.min() < 0.81 and 0.89 < size.max() <= 0.9 and p["theta_log_l0"].max() <= 0
    assert_close(np.exp(p["gamma_log_l0"]), np.sqrt(1 - size**2), 1e-5)


@pytest.mark.parametrize("width", [12, 64])
@pytest.mark.parametrize("name", rf.cells.__all__)
def test_gradients_of_a_stack(name, width):
    options = {"bidirectional": True, "skip": "highway", "input_dropout": 0.2, "zoneout": 0.1}
    layer = getattr(rf.cells, name)(3, width, 2, dtype="float64", seed=0, **options)
    x, arguments = normal(6, 3, 3), {"lengths": [6, 2, 4], "rng": 0}
    assert_close(run(layer, x, **arguments), run_reference(layer, x, **arguments), 1e-10)


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        ("SLSTM", "heads", 3),
        ("SLSTM", "forget_bias", "1"),
        ("IndRNN", "recurrent_max", 0),
        ("LRU", "r_max", 1.0),
        ("LRU", "activation", "relu"),
        ("CfC", "backbone_size", 0),
        ("LIF", "decay", 2),
    ],
)
def test_bad_options(name, option, value):
    with pytest.raises((TypeError, ValueError), match=option):
        getattr(rf.cells, name)(3, 8, **{option: value})
