"""NumPy as people write it: each expression on the engine, against NumPy and finite differences."""

import numpy as np
import pytest
import scipy.special

import rnnfast as rf
from support import assert_close, normal

SHAPES = {"w": (6, 6), "r": (2, 3, 3), "b": (6,), "s": (), "tall": (12, 6), "big": (2, 32, 3)}
PARAMS = {
    name: normal(*shape, seed=len(name) + sum(shape), dtype="float64")
    for name, shape in SHAPES.items()
}
MASK = np.arange(6) % 2 == 0


def in_place(p, a, b):
    total = np.zeros(a.shape)
    total += a
    view = total[:, :3]
    view *= b[:, 3:]
    total[:, 4] = p["s"]
    total[:, [5, 3]] -= 1
    return total


def filled(p, a, b):
    out = np.empty_like(a)
    for head in range(2):
        part = slice(3 * head, 3 * head + 3)
        out[:, part] = a[:, part] @ p["r"][head]
    return np.tanh(out, out=out)


def scaled_weight(p, a, b):
    rate = np.exp(p["b"])
    rate *= 2
    return a * rate


EXPRESSIONS = [
    in_place,
    filled,
    scaled_weight,
    *(
        pytest.param(
            eval(f"lambda p, a, b: {text}", {"np": np, "special": scipy.special, "MASK": MASK}),
            id=text.strip(),
        )
        for text in """
        a**2 + a**3 - b**4 + a**1 + a**0 + abs(a) ** 0.5 + (1 + b * b) ** -2 + 2**a
        np.square(a) + np.reciprocal(2 + np.sin(b)) + np.hypot(a, b) + np.fabs(+a)
        np.exp2(a) + np.log2(b * b + 1) + np.log10(a * a + 2) + np.tan(np.tanh(a))
        np.sinh(a) + np.cosh(b) + np.arctanh(np.sin(a) / 2)
        np.logaddexp(a, b) + np.logaddexp(0, a) + np.logaddexp(p["b"], b)
        special.expit(a) + special.erf(b) + special.log_expit(a)
        a / (1 + np.exp(-a)) + np.exp(b) / (np.exp(b) + 1) + np.log(1 + np.exp(a))
        np.sign(a) * b + np.heaviside(b, 0.5) * a + np.isfinite(a) - np.isnan(b) + np.isinf(a)
        ((a > 0) & ~(b > 0) | (a < -1) ^ MASK).astype(np.float32) * a
        ((a > 0) + (b > 0)) * a + ((a > 0) * (b > 0)).astype(int) + np.logical_and(a, b > 0)
        a.clip(-0.3, 0.4) + np.clip(a, None, b) + np.clip(b, p["b"], None)
        np.where(MASK, a, 2.0) + np.where(a > 0, p["b"], MASK)
        a - a.mean(1, keepdims=True) + a.var(-1, keepdims=True) * b.std(axis=1, ddof=1)[:, None]
        np.stack([a.min(1), np.max(b, -1), np.sum(a * b, 1), np.add.reduce(a, 1)], 1)
        a / np.linalg.norm(a, axis=-1, keepdims=True) + np.linalg.norm(b, 1, 1)[..., None]
        np.cumsum(a, 1) + a.reshape(-1, 2, 3).cumsum(1).reshape(-1, 6) + p["b"].cumsum()
        a.reshape(-1, 3).sum(1).reshape(-1, 2)
        a.reshape(len(a), 2, 3).transpose(1, 0, 2).max(0)
        np.hstack([np.hsplit(a, 2)[1], np.array_split(b, 4, axis=1)[0], np.split(a, [1, 1], 1)[1]])
        np.concatenate([a, np.ones((len(a), 1)), np.tile(p["b"], (len(a), 1))], axis=1)
        np.column_stack([a[:, 0], b]) + np.append(a, b[:, :1], 1)
        np.pad(a, ((0, 0), (2, 1)), constant_values=3) + np.pad(b, ((0, 0), (0, 3)), "wrap")
        np.repeat(a, 2, 1) + np.tile(b, 2) + np.take(a, [0, 5] * 6, axis=1)
        a.reshape(-1, 3, 2)[..., ::-1].reshape(a.shape) + np.roll(b, 2, 1) + np.flip(a, 1)
        a[:, MASK] + np.delete(b, [0, 1, 2], 1) + np.expand_dims(a, 1).squeeze(1)[:, 3:]
        np.ones_like(a) + np.full_like(b, 2) * np.zeros_like(a, shape=(len(a), 1))
        (p["w"] @ a.T).T + a.dot(p["w"]) + np.dot(b, p["w"].T) + np.inner(a, p["w"])
        np.vstack([a.T, b.T]).T @ p["tall"] + np.tensordot(a, p["w"], 1)
        (a @ p["b"])[:, None] + np.matmul(a[:, None], b[:, :, None])[:, 0]
        (a.reshape(-1, 2, 1, 3) @ p["r"]).reshape(-1, 6)
        (a.reshape(-1, 2, 3).swapaxes(0, 1) @ p["big"].transpose(0, 2, 1)).sum(0)
        (a.reshape(-1, 3) @ p["big"][0].T).reshape(len(a), -1)
        np.einsum("ni,oi", a, p["w"]) + np.einsum("...i,i->...i", a, p["b"])
        np.einsum("ni,ij,nj->n", a, p["w"], b)[:, None] + np.einsum("ni->n", a)[:, None]
        np.einsum("ni,nj->nij", a[:, :2], b).reshape(len(a), -1)
        a @ np.concatenate([p["w"], p["tall"].T], 1) + b @ np.hstack([p["w"]] * 3)
        a @ (np.tril(p["w"]) + np.triu(p["w"], 1).T + np.diag(p["b"]) + np.diag(p["b"][1:], 1))
        a @ (np.outer(p["b"], p["b"]) + np.eye(6) * p["s"]) + np.diag(p["w"]) + p["w"][::-1, 2]
        a @ p["tall"][::2] + b @ p["tall"][[0, 0, 3, 2, 1, 1]] + a @ p["tall"].T.reshape(12, 6)[:6]
        a @ (p["w"] / np.linalg.norm(p["w"], axis=0)) * p["w"].max() + p["tall"].mean(0)
        a @ np.arange(12.0).reshape(6, 2) + [1, 2]
        np.broadcast_to(p["b"], a.shape)
        a + np.ones((len(a), 1)) * np.exp(p["b"]) + np.tanh(np.ones(a.shape) @ p["w"])
        """.strip().splitlines()
    ),
]


@pytest.mark.parametrize("function", EXPRESSIONS)
def test_values_and_gradients(function):
    # A batch of three is the size at which steps are traced, and two is a size of other axes.
    x = normal(2, 12, dtype="float64")
    layer = rf.scan(lambda p, x, h: (function(p, x[:, :6], x[:, 6:]), h), PARAMS, 12, 1, "float64")
    y, _, backward = layer.vjp(x[None])
    assert_close(y[0], function(PARAMS, x[:, :6].copy(), x[:, 6:].copy()), 1e-13)

    dy = normal(*y.shape, seed=1, dtype="float64")
    gradients = backward(dy)
    for name, gradient in ({"x": gradients.x[0]} | gradients.params).items():
        direction = normal(*gradient.shape, seed=2, dtype="float64")

        def loss(shift, name=name, direction=direction):
            moved = PARAMS | {"x": x.copy()}
            moved[name] = moved[name] + shift * direction
            return (function(moved, moved["x"][:, :6], moved["x"][:, 6:]) * dy).sum()

        slope = (loss(1e-6) - loss(-1e-6)) / 2e-6
        assert (gradient * direction).sum() == pytest.approx(slope, rel=1e-6, abs=1e-7), name


@pytest.mark.parametrize(
    ("naive", "slopes"),
    [
        (lambda a: 1 / (1 + np.exp(-a)), [0, 0]),
        (lambda a: (np.exp(-a) + 1.0) ** -1, [0, 0]),
        (lambda a: np.exp(a) / (1 + np.exp(a)), [0, 0]),
        (lambda a: a / (1 + np.exp(-a)), [0, 1]),
        (lambda a: np.log(1 + np.exp(a)), [0, 1]),
        (lambda a: np.log1p(np.exp(a)), [0, 1]),
    ],
)
def test_naive_formulas_do_not_overflow(naive, slopes):
    ends = np.array([-1000.0, 1000.0])
    layer = rf.scan(lambda p, x, h: (naive(x) + naive(p["b"]), h), {"b": ends}, 2, 1)
    y, _, backward = layer.vjp(ends[None])
    gradients = backward(np.ones_like(y))
    assert np.isfinite(y).all()
    np.testing.assert_allclose([gradients.x[0], gradients.params["b"]], [slopes] * 2, atol=1e-30)


def test_the_norm_of_a_zero_state_has_a_zero_gradient():
    layer = rf.scan(lambda p, x, h: (np.linalg.norm(h, axis=1, keepdims=True), h + x), {}, 2, 2)
    y, _, backward = layer.vjp(np.ones((1, 1, 2)))
    assert backward(np.ones_like(y)).state.tolist() == [[0, 0]]


SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1.0, -1.0, 1e-30, -1e-30, 1e30, -1e30, 88.5, -87.0]
ORACLES = {
    **{name: getattr(np, name) for name in ("exp", "expm1", "log", "log1p", "sqrt", "tanh")},
    **{name: getattr(np, name) for name in ("sin", "cos")},
    "erf": scipy.special.erf,
    "sigmoid": scipy.special.expit,
    "softplus": lambda a: np.logaddexp(0, a),
    "power": lambda a: a**1.7,
    "odd power": lambda a: a**-5,
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ORACLES)
def test_functions_are_accurate_over_their_whole_range(name, dtype, target):
    magnitudes = np.geomspace(1e-6, 80, 500)
    x = np.concatenate([SPECIAL, magnitudes, -magnitudes, [1234.5, 98765.0]]).astype(dtype)
    function = getattr(rf.ops, name, ORACLES[name])
    y, _ = rf.scan(lambda p, x, h: (function(x), h), {}, len(x), 1, dtype)(x[None])
    with np.errstate(all="ignore"):
        expected = ORACLES[name](x.astype(float)).astype(dtype)
    # A power is exp(b log a), which magnifies the rounding of a logarithm of up to 120.
    ulps = 250 if "power" in name else 8
    info = np.finfo(dtype)
    near_roots = info.eps if name in ("sin", "cos") else 0
    np.testing.assert_allclose(
        y[0], expected, rtol=ulps * info.eps, atol=4 * info.tiny + near_roots
    )


def test_a_deviation_of_zero_has_a_zero_gradient():
    layer = rf.scan(lambda p, x, h: (x.std(-1, keepdims=True), h), {}, 3, 1)
    y, _, backward = layer.vjp(np.ones((1, 3)))
    assert backward(y + 1).x.tolist() == [[0, 0, 0]]


def test_a_sign_keeps_nan():
    layer = rf.scan(lambda p, x, h: (np.hstack([np.sign(x), np.heaviside(x, 0)]), h), {}, 2, 1)
    np.testing.assert_array_equal(layer([[np.nan, -2]])[0], [[np.nan, -1, np.nan, 0]])


def test_a_step_may_read_its_dtype():
    def step(p, x, h):
        return x / np.sqrt((1e-3 * x) ** 2 + np.finfo(x.dtype).eps), h

    x = np.float32([[0.1, 0.2]])
    np.testing.assert_allclose(rf.scan(step, {}, 2, 1)(x)[0], step({}, x, None)[0], 1e-5)
