"""The six cells: each one's own arguments. Their maths is in csrc/cells."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from rnnfast._base import checks
from rnnfast._base.types import Array
from rnnfast.layers._initial import layer_of
from rnnfast.layers._options import Sizes
from rnnfast.layers._recurrent import Recurrent


def _checked_bias(name: str, value: object) -> float:
    largest = float(np.finfo(np.float32).max)  # beyond it, the weights would start infinite
    return checks.number(name, value, -largest, largest)


# A base of its own puts `nonlinearity` fourth among the arguments, where torch has it.
@dataclass(frozen=True, eq=False, repr=False)
class _RnnSizes(Sizes):
    nonlinearity: str = "tanh"


@dataclass(frozen=True, eq=False, repr=False)
class RNN(Recurrent, _RnnSizes):
    """Elman's network, as torch.nn.RNN: h' = act(W x + U h + b).

    `nonlinearity` is "tanh", "relu" or "sigmoid". With `order=n` the last n states feed each
    step, and the state holds them side by side, newest first.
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


@dataclass(frozen=True, eq=False, repr=False)
class GRU(Recurrent):
    """The gated recurrent unit, as torch.nn.GRU: h' = (1 - z) * n + z * h.

    n = tanh(W x + r * (U h + b)); with `reset_after=False`, n = tanh(W x + U (r * h) + b), as in
    Cho et al. (2014) and ONNX's default.
    """

    _cell = "GRU"
    _: KW_ONLY
    reset_after: bool = True

    def _checked_options(self) -> dict[str, Any]:
        reset_after = checks.flag("reset_after", self.reset_after)
        return super()._checked_options() | {"reset_after": reset_after}


@dataclass(frozen=True, eq=False, repr=False)
class _LstmFamily(Recurrent):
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


@dataclass(frozen=True, eq=False, repr=False)
class LSTM(_LstmFamily):
    """The LSTM, as torch.nn.LSTM: c' = f * c + i * g and h' = o * tanh(c').

    `proj_size` projects h, and `peephole` lets the gates read c (Sak et al. 2014). The forget
    gate's two biases start with the sum `forget_bias`, if it is given.
    """

    _cell = "LSTM"


@dataclass(frozen=True, eq=False, repr=False)
class HighwayLSTM(_LstmFamily):
    """The Highway LSTM of Zhang et al. (2016): c' = d * low + f * c + i * g.

    Above the first layer, the gate d carries `low`, the new cell state of the layer below.
    `highway_dropout` drops it in training.
    """

    _cell = "HighwayLSTM"
    _: KW_ONLY
    highway_dropout: float = 0.0

    def _checked_options(self) -> dict[str, Any]:
        rate = checks.rate("highway_dropout", self.highway_dropout)
        return super()._checked_options() | {"highway_dropout": rate}


@dataclass(frozen=True, eq=False, repr=False)
class ResidualLSTM(_LstmFamily):
    """The Residual LSTM of Kim, El-Khamy and Lee (2017): h' = o * (tanh(c') + x).

    With `proj_size`, tanh(c') is projected first. x is resized by `weight_skip` where its width
    is not the output's.
    """

    _cell = "ResidualLSTM"


@dataclass(frozen=True, eq=False, repr=False)
class RHN(Recurrent):
    """The Recurrent Highway Network (Zilly et al. 2017): s = H * T + s * C, `depth` times a step.

    C is 1 - T, or a gate of its own with `coupled=False`. T's bias starts at `transform_bias`.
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
                # A free carry gate starts where the coupled one would: C = 1 - T.
                array[2 * width :] = -self.transform_bias
        return weights


CELLS: dict[str, type[Recurrent]] = {
    cell._cell: cell for cell in (RNN, GRU, LSTM, HighwayLSTM, ResidualLSTM, RHN)
}
