"""The six public layers, each with its own arguments. Their maths is in csrc/cells."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

import numpy as np

from rnnfast._base import checks
from rnnfast._base.docstrings import filled
from rnnfast._base.types import Array
from rnnfast.layers._docs import SECTIONS
from rnnfast.layers._initial import layer_of
from rnnfast.layers._options import Sizes
from rnnfast.layers._recurrent import Recurrent

# h and c are arrays, unless `hidden_size` is a list, which makes them lists. `Any` stands for the
# list, so that a type checker accepts `h.shape` without a test of which it is.
_StateArray: TypeAlias = Array | Any


def _checked_bias(name: str, value: object) -> float:
    largest = float(np.finfo(np.float32).max)  # A larger bias would start as infinity.
    return checks.number(name, value, -largest, largest)


# This separate base class makes `nonlinearity` the fourth argument, as it is in torch.
@dataclass(frozen=True, eq=False, repr=False)
class _RnnSizes(Sizes):
    nonlinearity: str = "tanh"


@filled(**SECTIONS)
@dataclass(frozen=True, eq=False, repr=False)
class RNN(Recurrent[_StateArray], _RnnSizes):
    """Elman's (1990) recurrent network, of any order. With `order=1` it is torch.nn.RNN.

    With n = `order`, each layer computes::

        h[t] = nonlinearity(W x[t] + U_1 h[t-1] + ... + U_n h[t-n] + b)

    $notation

    $calls

    $state

    Parameters
    ----------
    $sizes
    nonlinearity : {"tanh", "relu", "sigmoid"}, default "tanh"
        The activation function.
    $positional
    $keywords
    order : int, default 1
        How many earlier outputs feed a step. The state holds them side by side, newest first, so
        its last axis is `order * hidden_size` wide. In int8, each has a scale of its own.

    Attributes
    ----------
    $attributes

    Notes
    -----
    $weights

    ::

        weight_ih         (H, I)
        weight_hh         (H, nH)    U_1 to U_n, side by side
        bias_ih, bias_hh  (H,)

    $optional_weights

    $masks

    Examples
    --------
    >>> import numpy as np
    >>> import rnnfast as rf
    >>> layer = rf.RNN(3, 8, nonlinearity="relu", order=2, seed=0)
    >>> y, h = layer(np.ones((5, 2, 3)))
    >>> y.shape, h.shape
    ((5, 2, 8), (1, 2, 16))
    >>> np.array_equal(h[0], np.hstack([y[-1], y[-2]]))
    True
    """

    _cell = "RNN"
    _: KW_ONLY
    order: int = 1

    def _checked_options(self) -> dict[str, Any]:
        nonlinearities = ("tanh", "relu", "sigmoid")
        return super()._checked_options() | {
            "nonlinearity": checks.choice("nonlinearity", self.nonlinearity, nonlinearities),
            "order": checks.integer("order", self.order, 1),
        }


@filled(**SECTIONS)
@dataclass(frozen=True, eq=False, repr=False)
class GRU(Recurrent[_StateArray]):
    """The gated recurrent unit of Cho et al. (2014). By default it is torch.nn.GRU.

    Each layer computes::

        r  = σ(W_r x + U_r h + b_r)
        z  = σ(W_z x + U_z h + b_z)
        n  = tanh(W_n x + bias_ih_n + r * (U_n h + bias_hh_n))    with reset_after=True
        n  = tanh(W_n x + U_n (r * h) + b_n)                      with reset_after=False
        h' = (1 - z) * n + z * h

    $notation

    $calls

    $state

    Parameters
    ----------
    $sizes
    $positional
    $keywords
    reset_after : bool, default True
        Whether the reset gate r acts after the recurrent product, as in torch. False is the
        paper's form and ONNX's default. The same weights give different results under the two.

    Attributes
    ----------
    $attributes

    Notes
    -----
    $weights

    ::

        weight_ih         (3H, I)    gates in the order r, z, n
        weight_hh         (3H, H)
        bias_ih, bias_hh  (3H,)

    $optional_weights

    With `reset_after=False` there are two recurrent products, one for r and z and one for n, and
    `layer_norm` normalises them separately.

    $masks

    Examples
    --------
    >>> import numpy as np
    >>> import rnnfast as rf
    >>> layer = rf.GRU(3, 8, bidirectional=True, seed=0)
    >>> y, h = layer(np.ones((5, 2, 3)), lengths=[5, 3])
    >>> y.shape, h.shape
    ((5, 2, 16), (2, 2, 8))
    >>> bool(y[3:, 1].any())  # the second row ended after three steps
    False
    """

    _cell = "GRU"
    _: KW_ONLY
    reset_after: bool = True

    def _checked_options(self) -> dict[str, Any]:
        reset_after = checks.flag("reset_after", self.reset_after)
        return super()._checked_options() | {"reset_after": reset_after}


@dataclass(frozen=True, eq=False, repr=False)
class _LstmFamily(Recurrent[tuple[_StateArray, _StateArray]]):
    """The arguments and the initial weights that the three LSTMs share."""

    _has_cell_state = True
    _state_parts = 2
    proj_size: int = 0
    _: KW_ONLY
    peephole: bool = False
    forget_bias: float | None = None

    def _checked_options(self) -> dict[str, Any]:
        options = super()._checked_options()
        if self.forget_bias is not None:
            options["forget_bias"] = _checked_bias("forget_bias", self.forget_bias)
            if not self.bias:
                raise ValueError("forget_bias needs bias=True")
        return options | {
            "proj_size": checks.integer("proj_size", self.proj_size, 0),
            "peephole": checks.flag("peephole", self.peephole),
        }

    def _initial(self, rng: np.random.Generator) -> dict[str, Array]:
        weights = super()._initial(rng)
        for name, array in weights.items():
            if self.forget_bias is not None and name.startswith(("bias_ih", "bias_hh")):
                width = self._widths[layer_of(name)]
                array[width : 2 * width] = self.forget_bias / 2
        return weights


@filled(**SECTIONS)
@dataclass(frozen=True, eq=False, repr=False)
class LSTM(_LstmFamily):
    """Long short-term memory (Hochreiter and Schmidhuber 1997), with a forget gate.

    The optional projection and peepholes are those of Sak et al. (2014). Without peepholes it is
    torch.nn.LSTM. Each layer computes::

        i  = σ(W_i x + U_i h + b_i + weight_ci * c)
        f  = σ(W_f x + U_f h + b_f + weight_cf * c)
        g  = tanh(W_g x + U_g h + b_g)
        c' = f * c + i * g
        o  = σ(W_o x + U_o h + b_o + weight_co * c')
        h' = weight_hr (o * tanh(c'))

    $notation

    $calls

    $lstm_state

    Parameters
    ----------
    $sizes
    $positional
    $proj_size
    $keywords
    $lstm_keywords

    Attributes
    ----------
    $attributes

    Notes
    -----
    $weights

    ::

        weight_ih                        (4H, I)    gates in the order i, f, g, o
        weight_hh                        (4H, P)    P is proj_size if that is set, else H
        bias_ih, bias_hh                 (4H,)
        weight_ci, weight_cf, weight_co  (H,)       with peephole; otherwise zero
        weight_hr                        (P, H)     with proj_size; otherwise the identity

    $optional_weights

    $lstm_layer_norm

    $masks

    Examples
    --------
    >>> import numpy as np
    >>> import rnnfast as rf
    >>> layer = rf.LSTM(3, 8, num_layers=2, seed=0)
    >>> x = np.random.default_rng(0).normal(size=(5, 4, 3))  # 5 steps of 4 sequences
    >>> y, (h, c) = layer(x)
    >>> y.shape, h.shape, c.shape
    ((5, 4, 8), (2, 4, 8), (2, 4, 8))

    The gradients of the loss sum(y²):

    >>> y, state, backward = layer.vjp(x)
    >>> backward(2 * y).params["weight_hh_l1"].shape
    (32, 8)
    """

    _cell = "LSTM"


@filled(**SECTIONS)
@dataclass(frozen=True, eq=False, repr=False)
class HighwayLSTM(_LstmFamily):
    """The Highway LSTM of Zhang et al. (ICASSP 2016), which links the layers' cell states.

    The first layer is a plain LSTM. In each layer above it, the gate d lets in `low`, the c' that
    the layer below has just made in the same direction. So all layers must be equally wide::

        i  = σ(W_i x + U_i h + b_i + weight_ci * c)
        f  = σ(W_f x + U_f h + b_f + weight_cf * c)
        g  = tanh(W_g x + U_g h + b_g)
        d  = σ(weight_xd x + weight_cd * c + weight_ld * low + bias_d)
        c' = d * low + f * c + i * g
        o  = σ(W_o x + U_o h + b_o + weight_co * c')
        h' = weight_hr (o * tanh(c'))

    $notation

    $calls

    $lstm_state

    Parameters
    ----------
    $sizes
    $positional
    $proj_size
    $keywords
    $lstm_keywords
    highway_dropout : float, default 0.0
        The rate of dropout on `low`, in d and c' alike, with a new mask for each row and step.

    Attributes
    ----------
    $attributes

    Notes
    -----
    $weights

    ::

        weight_ih                        (4H, I)    gates in the order i, f, g, o
        weight_hh                        (4H, P)    P is proj_size if that is set, else H
        bias_ih, bias_hh                 (4H,)
        weight_ci, weight_cf, weight_co  (H,)       with peephole; otherwise zero
        weight_hr                        (P, H)     with proj_size; otherwise the identity
        weight_xd                        (H, I)     from layer 1
        weight_cd, weight_ld, bias_d     (H,)       from layer 1

    $optional_weights

    $lstm_layer_norm

    $masks

    Examples
    --------
    >>> import numpy as np
    >>> import rnnfast as rf
    >>> layer = rf.HighwayLSTM(3, 8, num_layers=3, proj_size=4, seed=0)
    >>> y, (h, c) = layer(np.ones((5, 2, 3)))
    >>> y.shape, h.shape, c.shape
    ((5, 2, 4), (3, 2, 4), (3, 2, 8))
    >>> [name for name in layer.state_dict() if name.startswith("weight_xd")]
    ['weight_xd_l1', 'weight_xd_l2']
    """

    _cell = "HighwayLSTM"
    _: KW_ONLY
    highway_dropout: float = 0.0

    def _checked_options(self) -> dict[str, Any]:
        rate = checks.rate("highway_dropout", self.highway_dropout)
        return super()._checked_options() | {"highway_dropout": rate}


@filled(**SECTIONS)
@dataclass(frozen=True, eq=False, repr=False)
class ResidualLSTM(_LstmFamily):
    """The Residual LSTM of Kim, El-Khamy and Lee (Interspeech 2017).

    In every layer, a shortcut from x is added before the output gate acts, so it is part of the
    recurrent h. Above the first layer of a bidirectional stack, each direction's shortcut takes its
    own half of x. Each layer computes::

        i  = σ(W_i x + U_i h + b_i + weight_ci * c)
        f  = σ(W_f x + U_f h + b_f + weight_cf * c)
        g  = tanh(W_g x + U_g h + b_g)
        c' = f * c + i * g
        o  = σ(W_o x + U_o h + b_o + weight_co * c')
        h' = o * (weight_hr tanh(c') + weight_skip x)

    $notation

    $calls

    $lstm_state

    Parameters
    ----------
    $sizes
    $positional
    $proj_size
    $keywords
    $lstm_keywords

    Attributes
    ----------
    $attributes

    Notes
    -----
    $weights

    ::

        weight_ih             (3H + P, I)  gates in the order i, f, g, o; o has P rows
        weight_hh             (3H + P, P)  P is proj_size if that is set, else H
        bias_ih, bias_hh      (3H + P,)
        weight_ci, weight_cf  (H,)         with peephole; otherwise zero
        weight_co             (H,)         likewise; with proj_size, a (P, H) matrix times c'
        weight_hr             (P, H)       with proj_size; otherwise the identity
        weight_skip           (P, S)       if the shortcut's width S is not P; else the identity

    $optional_weights

    $lstm_layer_norm

    $masks

    Examples
    --------
    >>> import numpy as np
    >>> import rnnfast as rf
    >>> layer = rf.ResidualLSTM(3, 8, num_layers=3, seed=0)
    >>> y, (h, c) = layer(np.ones((5, 2, 3)))
    >>> y.shape, h.shape, c.shape
    ((5, 2, 8), (3, 2, 8), (3, 2, 8))
    >>> [name for name in layer.state_dict() if name.startswith("weight_skip")]
    ['weight_skip_l0']
    """

    _cell = "ResidualLSTM"


@filled(**SECTIONS)
@dataclass(frozen=True, eq=False, repr=False)
class RHN(Recurrent[_StateArray]):
    """The Recurrent Highway Network of Zilly et al. (ICML 2017).

    Each step passes the state through `depth` highway layers, of which only the first sees x::

        s = h
        for j in range(depth):
            a = weight_hh_d{j} s + bias_hh_d{j}    plus weight_ih x, when j is 0
            t = σ(a[H:2H])
            carry = 1 - t                          σ(a[2H:]) with coupled=False
            s = tanh(a[:H]) * t + s * carry
        h' = s

    `*` is elementwise, σ is the logistic function, and H is the hidden size.

    $calls

    $state

    Parameters
    ----------
    $sizes
    $positional
    $keywords
    depth : int, default 1
        The number of highway layers in each step, which the paper calls the recurrence depth.
        They all update one state, whereas `num_layers` stacks whole RHNs, each with its own state.
    coupled : bool, default True
        Whether the carry gate is 1 - t. If not, it has weights of its own.
    transform_bias : float, default -2.0
        The initial bias of the transform gate t. A negative one makes a new layer mostly carry its
        state. An uncoupled carry gate's bias starts at the opposite value.

    Attributes
    ----------
    $attributes

    Notes
    -----
    $weights

    ::

        weight_ih_l{k}       (G, I)    G is 2H, or 3H with coupled=False
        weight_hh_l{k}_d{j}  (G, H)
        bias_hh_l{k}_d{j}    (G,)      there is no bias_ih

    $optional_weights

    $masks

    Examples
    --------
    >>> import numpy as np
    >>> import rnnfast as rf
    >>> layer = rf.RHN(3, 8, depth=2, bias=False, seed=0)
    >>> y, h = layer(np.ones((5, 2, 3)))
    >>> y.shape, h.shape
    ((5, 2, 8), (1, 2, 8))
    >>> sorted(layer.state_dict())
    ['weight_hh_l0_d0', 'weight_hh_l0_d1', 'weight_ih_l0']
    """

    _cell = "RHN"
    _: KW_ONLY
    depth: int = 1
    coupled: bool = True
    transform_bias: float = -2.0

    def _checked_options(self) -> dict[str, Any]:
        return super()._checked_options() | {
            "depth": checks.integer("depth", self.depth, 1),
            "coupled": checks.flag("coupled", self.coupled),
            "transform_bias": _checked_bias("transform_bias", self.transform_bias),
        }

    def _initial(self, rng: np.random.Generator) -> dict[str, Array]:
        weights = super()._initial(rng)
        for name, array in weights.items():
            if name.startswith("bias_hh"):
                width = self._widths[layer_of(name)]
                array[width : 2 * width] = self.transform_bias
                # An uncoupled carry gate starts at 1 - t, because σ(-b) = 1 - σ(b).
                array[2 * width :] = -self.transform_bias
        return weights


CELLS: dict[str, type[Recurrent]] = {
    cell._cell: cell for cell in (RNN, GRU, LSTM, HighwayLSTM, ResidualLSTM, RHN)
}
