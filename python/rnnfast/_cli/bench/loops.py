"""Each cell as a careful user writes it for a loop in PyTorch or a scan in JAX.

`m` holds that library's functions. `before` has all that does not depend on the state, and `after`
all that the state does not depend on, so that both can run outside the loop.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple

Arrays = tuple[Any, ...]
Weights = dict[str, Any]


class Loop(NamedTuple):
    before: Callable[..., Arrays]  # takes x, and any cells of the layer below
    step: Callable[[Any, Weights, Arrays, Arrays], tuple[Arrays, Arrays]]  # gives (emitted, state)
    after: Callable[[Any, Weights, Any, Arrays], Any] = lambda m, p, x, emitted: emitted[0]
    passes_cells: bool = False  # The second array that it emits goes to the layer above.


def _both_biases(m: Any, p: Weights, x: Any) -> Arrays:
    return (m.linear(x, p["weight_ih"], p["bias_ih"] + p["bias_hh"]),)


def _one_bias(m: Any, p: Weights, x: Any) -> Arrays:
    return (m.linear(x, p["weight_ih"], p["bias"]),)


def _rnn(m: Any, p: Weights, a: Arrays, state: Arrays) -> tuple[Arrays, Arrays]:
    h = m.tanh(m.linear(state[0], p["weight_hh"], a[0]))
    return (h,), (h,)


def _gru(m: Any, p: Weights, a: Arrays, state: Arrays) -> tuple[Arrays, Arrays]:
    x_r, x_z, x_n = m.split(a[0], 3)
    h_r, h_z, h_n = m.split(m.linear(state[0], p["weight_hh"], p["bias_hh"]), 3)
    h = m.lerp(m.tanh(x_n + m.sigmoid(x_r + h_r) * h_n), state[0], m.sigmoid(x_z + h_z))
    return (h,), (h,)


def _lstm(m: Any, p: Weights, a: Arrays, state: Arrays) -> tuple[Arrays, Arrays]:
    i, f, g, o = m.split(m.linear(state[0], p["weight_hh"], a[0]), 4)
    c = m.sigmoid(f) * state[1] + m.sigmoid(i) * m.tanh(g)
    h = m.sigmoid(o) * m.tanh(c)
    return (h,), (h, c)


def _rhn(m: Any, p: Weights, a: Arrays, state: Arrays) -> tuple[Arrays, Arrays]:
    (s,) = state
    for depth in range(len(p) // 2):
        addend = p[f"bias_hh_d{depth}"] if depth else a[0]
        candidate, t = m.split(m.linear(s, p[f"weight_hh_d{depth}"], addend), 2)
        s = m.lerp(s, m.tanh(candidate), m.sigmoid(t))
    return (s,), (s,)


def _highway_before(m: Any, p: Weights, x: Any, low: Any = None) -> Arrays:
    if low is None:
        return _both_biases(m, p, x)
    carry = m.linear(x, p["weight_xd"], p["bias_d"]) + p["weight_ld"] * low
    return *_both_biases(m, p, x), carry, low


def _highway_lstm(m: Any, p: Weights, a: Arrays, state: Arrays) -> tuple[Arrays, Arrays]:
    i, f, g, o = m.split(m.linear(state[0], p["weight_hh"], a[0]), 4)
    c = m.sigmoid(f) * state[1] + m.sigmoid(i) * m.tanh(g)
    if len(a) > 1:
        c = c + m.sigmoid(a[1] + p["weight_cd"] * state[1]) * a[2]
    h = m.sigmoid(o) * m.tanh(c)
    return (h, c), (h, c)


def _residual_before(m: Any, p: Weights, x: Any) -> Arrays:
    return *_both_biases(m, p, x), x @ p["weight_skip"].T if "weight_skip" in p else x


def _residual_lstm(m: Any, p: Weights, a: Arrays, state: Arrays) -> tuple[Arrays, Arrays]:
    i, f, g, o = m.split(m.linear(state[0], p["weight_hh"], a[0]), 4)
    c = m.sigmoid(f) * state[1] + m.sigmoid(i) * m.tanh(g)
    h = m.sigmoid(o) * (m.tanh(c) + a[1])
    return (h,), (h, c)


def _slstm(m: Any, p: Weights, a: Arrays, state: Arrays) -> tuple[Arrays, Arrays]:
    h, c, n, top = state
    rows, heads = len(h), len(p["weight_hh"])
    by_head = m.einsum("nhd,hgd->nhg", h.reshape(rows, heads, -1), p["weight_hh"])
    i, f, z, o = m.split(
        a[0] + by_head.reshape(rows, heads, 4, -1).swapaxes(1, 2).reshape(rows, -1), 4
    )
    log_forget = top + m.log_sigmoid(f)
    top = m.maximum(log_forget, i)
    forget, admit = m.exp(log_forget - top), m.exp(i - top)
    c, n = forget * c + admit * m.tanh(z), forget * n + admit
    h = m.sigmoid(o) * c / n
    return (h,), (h, c, n, top)


def _min_gru_before(m: Any, p: Weights, x: Any) -> Arrays:
    z, candidate = m.split(_one_bias(m, p, x)[0], 2)
    return m.sigmoid(z), candidate


def _min_gru(m: Any, p: Weights, a: Arrays, state: Arrays) -> tuple[Arrays, Arrays]:
    h = m.lerp(state[0], a[1], a[0])
    return (h,), (h,)


def _sru_before(m: Any, p: Weights, x: Any) -> Arrays:
    candidate, f, r = m.split(x @ p["weight_ih"].T, 3)
    shortcut = x @ p["weight_skip"].T if "weight_skip" in p else x
    return candidate, f + p["bias"][0], r + p["bias"][1], shortcut


def _sru(m: Any, p: Weights, a: Arrays, state: Arrays) -> tuple[Arrays, Arrays]:
    (candidate, f, r, shortcut), (old,) = a, state
    c = m.lerp(candidate, old, m.sigmoid(f + p["weight_c"][0] * old))
    return (m.lerp(shortcut, c, m.sigmoid(r + p["weight_c"][1] * old)),), (c,)


def _ind_rnn(m: Any, p: Weights, a: Arrays, state: Arrays) -> tuple[Arrays, Arrays]:
    h = m.relu(a[0] + p["u"] * state[0])
    return (h,), (h,)


def _lru_before(m: Any, p: Weights, x: Any) -> Arrays:
    return tuple(m.exp(p["gamma_log"]) * (x @ p[name].T) for name in ("b_real", "b_imag"))


def _lru(m: Any, p: Weights, a: Arrays, state: Arrays) -> tuple[Arrays, Arrays]:
    real = p["cos"] * state[0] - p["sin"] * state[1] + a[0]
    imaginary = p["sin"] * state[0] + p["cos"] * state[1] + a[1]
    return (real, imaginary), (real, imaginary)


def _lru_after(m: Any, p: Weights, x: Any, emitted: Arrays) -> Any:
    return m.gelu(emitted[0] @ p["c_real"].T - emitted[1] @ p["c_imag"].T + x @ p["d"].T)


def _cfc(m: Any, p: Weights, a: Arrays, state: Arrays) -> tuple[Arrays, Arrays]:
    hidden = 1.7159 * m.tanh(2 / 3 * m.linear(state[0], p["from_h"], a[0]))
    g, k, f, b = m.split(m.linear(hidden, p["weight_heads"], p["bias_heads"]), 4)
    h = m.lerp(m.tanh(k), m.tanh(g), m.sigmoid(b - f))
    return (h,), (h,)


LOOPS = {
    "RNN": Loop(_both_biases, _rnn),
    "GRU": Loop(lambda m, p, x: (m.linear(x, p["weight_ih"], p["bias_ih"]),), _gru),
    "LSTM": Loop(_both_biases, _lstm),
    "RHN": Loop(lambda m, p, x: (m.linear(x, p["weight_ih"], p["bias_hh_d0"]),), _rhn),
    "HighwayLSTM": Loop(_highway_before, _highway_lstm, passes_cells=True),
    "ResidualLSTM": Loop(_residual_before, _residual_lstm),
    "SLSTM": Loop(_one_bias, _slstm),
    "MinGRU": Loop(_min_gru_before, _min_gru),
    "SRU": Loop(_sru_before, _sru),
    "IndRNN": Loop(_one_bias, _ind_rnn),
    "LRU": Loop(_lru_before, _lru, _lru_after),
    "CfC": Loop(lambda m, p, x: (m.linear(x, p["from_x"], p["bias_backbone"]),), _cfc),
}


def _with_derived(m: Any, cell: str, p: Weights, input_size: int) -> Weights:
    """Add what depends on the weights alone, which is computed once for the whole sequence."""
    if cell == "IndRNN":
        return p | {"u": m.clip(p["weight_hh"], -1, 1)}
    if cell == "LRU":
        size, angle = m.exp(-m.exp(p["nu_log"])), m.exp(p["theta_log"])
        return p | {"cos": size * m.cos(angle), "sin": size * m.sin(angle)}
    if cell == "CfC":
        backbone = p["weight_backbone"]
        return p | {"from_x": backbone[:, :input_size], "from_h": backbone[:, input_size:]}
    return p


def run_stack(
    m: Any, cell: str, is_hoisted: bool, weights: Weights, x: Any, states: Any
) -> tuple[Any, list[Arrays]]:
    """Run all the layers, given a state for each. `m.scan` is as `jax.lax.scan`.

    Unless `is_hoisted`, the whole cell runs in the loop, which is faster where it stays in cache.
    """
    loop, finals = LOOPS[cell], []
    cells: Arrays = ()
    for level, state in enumerate(states):
        tag = re.compile(f"_l{level}(?=_d|$)")
        own = {tag.sub("", name): w for name, w in weights.items() if tag.search(name)}
        p = _with_derived(m, cell, own, x.shape[-1])

        def step(state: Arrays, given: Arrays, p: Weights = p) -> tuple[Arrays, Arrays]:
            if is_hoisted:
                return loop.step(m, p, given, state)[::-1]
            emitted, state = loop.step(m, p, loop.before(m, p, *given), state)
            return state, (loop.after(m, p, given[0], emitted), *emitted[1 : 1 + loop.passes_cells])

        sequences = loop.before(m, p, x, *cells) if is_hoisted else (x, *cells)
        final, emitted = m.scan(step, tuple(state), sequences)
        x = loop.after(m, p, x, emitted) if is_hoisted else emitted[0]
        cells = emitted[1 : 1 + loop.passes_cells]
        finals.append(final)
    return x, finals


FORMS = {"hoisted": True, "in the loop": False}
