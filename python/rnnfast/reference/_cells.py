"""One time step of each cell.

A cell takes (step, x, state, low), where `low` is the new c of the layer below. It returns the
new state, and a function from that state's gradient to the gradients of (x, state, low).
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from rnnfast._base.types import Array
from rnnfast.reference._masks import MaskStream
from rnnfast.reference._step import ArrayBackward, Step, sigmoid

# The state of one direction of one layer is [h] or [h, c], each of shape (rows, width).
StateArrays = list[Array]
CellBackward = Callable[[StateArrays], tuple[Array, StateArrays, Any]]
Cell = Callable[[Step, Array, StateArrays, Any], tuple[StateArrays, CellBackward]]

# Each activation comes with its derivative, as a function of the activation's result.
_ACTIVATIONS: dict[str, tuple[ArrayBackward, ArrayBackward]] = {
    "tanh": (np.tanh, lambda y: 1 - y**2),
    "relu": (lambda a: np.maximum(a, 0), lambda y: y > 0),
    "sigmoid": (sigmoid, lambda y: y * (1 - y)),
}


def rnn(step: Step, x: Array, state: StateArrays, low: Any) -> tuple[StateArrays, CellBackward]:
    (history,) = state
    activation, slope = _ACTIVATIONS[step.layer.nonlinearity]
    from_x, back_x = step.from_input(x)
    from_h, back_h = step.from_state(history, copies=step.layer.order)
    h = activation(from_x + from_h)
    width = h.shape[1]

    def backward(d_state: StateArrays) -> tuple[Array, StateArrays, Any]:
        da = d_state[0][:, :width] * slope(h)
        d_history = back_h(da)
        d_history[:, :-width] += d_state[0][:, width:]
        return back_x(da), [d_history], None

    return [np.hstack([h, history[:, :-width]])], backward


def gru(step: Step, x: Array, state: StateArrays, low: Any) -> tuple[StateArrays, CellBackward]:
    (h,) = state
    width = h.shape[1]
    reset_after = step.layer.reset_after
    from_x, back_x = step.from_input(x)
    from_h, back_h = step.from_state(h, slice((3 if reset_after else 2) * width))
    r, z = np.hsplit(sigmoid(from_x[:, : 2 * width] + from_h[:, : 2 * width]), 2)
    if reset_after:
        recurrent = r * from_h[:, 2 * width :]
    else:
        recurrent, back_reset = step.from_state(r * h, slice(2 * width, None))
    n = np.tanh(from_x[:, 2 * width :] + recurrent)

    def backward(d_state: StateArrays) -> tuple[Array, StateArrays, Any]:
        (d,) = d_state
        dn = d * (1 - z) * (1 - n**2)
        dz = d * (h - n) * z * (1 - z)
        if reset_after:
            dr = dn * from_h[:, 2 * width :] * r * (1 - r)
            dh = back_h(np.hstack([dr, dz, dn * r]))
        else:
            d_reset = back_reset(dn)
            dr = d_reset * h * r * (1 - r)
            dh = back_h(np.hstack([dr, dz])) + d_reset * r
        return back_x(np.hstack([dr, dz, dn])), [dh + d * z], None

    return [(1 - z) * n + z * h], backward


# An LSTM's last part maps (step, x, the output gate's sum, c') to h'. Its backward gives the
# gradients of those three arrays.
_OutputBackward = Callable[[Array], tuple[Any, Array, Array]]
_Output = Callable[[Step, Array, Array, Array], tuple[Array, _OutputBackward]]


def _plain_output(step: Step, x: Array, gate: Array, c: Array) -> tuple[Array, _OutputBackward]:
    peep, back_peep = step.weights.scale("weight_co", c)
    o = sigmoid(gate + peep)
    squashed, back_squashed = step.squashed_cells(c)
    h, back_projection = step.optional_product("weight_hr", o * squashed)

    def backward(dh: Array) -> tuple[Any, Array, Array]:
        d = back_projection(dh)
        do = d * squashed * o * (1 - o)
        return 0, do, back_squashed(d * o) + back_peep(do)

    return h, backward


def _residual_output(step: Step, x: Array, gate: Array, c: Array) -> tuple[Array, _OutputBackward]:
    weights = step.weights
    back_peep: ArrayBackward
    if not step.layer.peephole:
        peep, back_peep = np.zeros_like(gate), lambda _: np.zeros_like(c)
    elif step.layer.proj_size:
        peep, back_peep = weights.product("weight_co", c)
    else:
        peep, back_peep = weights.scale("weight_co", c)
    o = sigmoid(gate + peep)
    squashed, back_squashed = step.squashed_cells(c)
    memory, back_projection = step.optional_product("weight_hr", squashed)
    half = x.shape[1] // 2
    halved = step.layer.bidirectional and weights.layer > 0
    own = slice(weights.direction * half, (weights.direction + 1) * half) if halved else slice(None)
    shortcut, back_shortcut = step.optional_product("weight_skip", x[:, own])

    def backward(dh: Array) -> tuple[Any, Array, Array]:
        do = dh * (memory + shortcut) * o * (1 - o)
        dx = np.zeros_like(x)
        dx[:, own] = back_shortcut(dh * o)
        return dx, do, back_squashed(back_projection(dh * o)) + back_peep(do)

    return o * (memory + shortcut), backward


def _highway_carry(
    step: Step, x: Array, c: Array, low: Array
) -> tuple[Array, Callable[[Array], tuple[Array, Array, Array]]]:
    """Return d * low, and a backward that gives the gradients of (x, c, low)."""
    mask = step.dropout(MaskStream.HIGHWAY, step.layer.highway_dropout, low)
    low = low * mask
    product = step.dropped_product("weight_xd", x, step.input_mask(x))
    from_x, back_x = step.weights.biased("bias_d", product)
    from_c, back_c = step.weights.scale("weight_cd", c)
    from_low, back_low = step.weights.scale("weight_ld", low)
    gate = sigmoid(from_x + from_c + from_low)

    def backward(d: Array) -> tuple[Array, Array, Array]:
        d_gate = d * low * gate * (1 - gate)
        return back_x(d_gate), back_c(d_gate), (back_low(d_gate) + d * gate) * mask

    return gate * low, backward


def _lstm(output: _Output, highway: bool = False) -> Cell:
    def cell(
        step: Step, x: Array, state: StateArrays, low: Any
    ) -> tuple[StateArrays, CellBackward]:
        h, c = state
        width = c.shape[1]
        from_x, back_x = step.from_input(x)
        from_h, back_h = step.from_state(h)
        a_i, a_f, a_g, a_o = np.hsplit(from_x + from_h, [width, 2 * width, 3 * width])
        peep_i, back_i = step.weights.scale("weight_ci", c)
        peep_f, back_f = step.weights.scale("weight_cf", c)
        i, f, g = sigmoid(a_i + peep_i), sigmoid(a_f + peep_f), np.tanh(a_g)
        new_c = f * c + i * g
        carries = highway and low is not None
        if carries:
            carried, back_carry = _highway_carry(step, x, c, low)
            new_c = new_c + carried
        new_h, back_output = output(step, x, a_o, new_c)

        def backward(d_state: StateArrays) -> tuple[Array, StateArrays, Any]:
            dx, do, d = back_output(d_state[0])
            d = d + d_state[1]
            di, df, dg = d * g * i * (1 - i), d * c * f * (1 - f), d * i * (1 - g**2)
            da = np.hstack([di, df, dg, do])
            dx, dc, d_low = dx + back_x(da), d * f + back_i(di) + back_f(df), None
            if carries:
                dx_carry, dc_carry, d_low = back_carry(d)
                dx, dc = dx + dx_carry, dc + dc_carry
            return dx, [back_h(da), dc], d_low

        return [new_h, new_c], backward

    return cell


def rhn(step: Step, x: Array, state: StateArrays, low: Any) -> tuple[StateArrays, CellBackward]:
    (s,) = state
    width = s.shape[1]
    coupled = step.layer.coupled
    from_x, back_x = step.from_input(x)
    depths = []
    for depth in range(step.layer.depth):
        a, back_s = step.from_state(s, tag=f"/_d{depth}")
        if depth == 0:
            a = a + from_x
        candidate, t = np.tanh(a[:, :width]), sigmoid(a[:, width : 2 * width])
        carry = 1 - t if coupled else sigmoid(a[:, 2 * width :])
        depths.append((s, candidate, t, carry, back_s))
        s = candidate * t + s * carry

    def backward(d_state: StateArrays) -> tuple[Array, StateArrays, Any]:
        (d,) = d_state
        for before, candidate, t, carry, back_s in reversed(depths):
            d_candidate, dt = d * t * (1 - candidate**2), d * candidate * t * (1 - t)
            d_carry = d * before * carry * (1 - carry)
            da = np.hstack([d_candidate, dt - d_carry] if coupled else [d_candidate, dt, d_carry])
            d = d * carry + back_s(da)
        return back_x(da), [d], None

    return [s], backward


CELLS: dict[str, Cell] = {
    "RNN": rnn,
    "GRU": gru,
    "LSTM": _lstm(_plain_output),
    "HighwayLSTM": _lstm(_plain_output, highway=True),
    "ResidualLSTM": _lstm(_residual_output),
    "RHN": rhn,
}
