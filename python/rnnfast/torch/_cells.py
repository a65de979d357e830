"""The six modules. Their equations and arguments are those of the native layers."""

from rnnfast.torch._module import RecurrentModule
from torch import nn


class RNN(RecurrentModule, nn.RNN):  # type: ignore[misc]
    """A drop-in for torch.nn.RNN, with the further options of `rnnfast.RNN`."""

    _cell = "RNN"
    proj_size = 0

    @property
    def mode(self) -> str:
        return f"RNN_{self.nonlinearity.upper()}"


class GRU(RecurrentModule, nn.GRU):  # type: ignore[misc]
    """A drop-in for torch.nn.GRU, with the further options of `rnnfast.GRU`."""

    _cell = mode = "GRU"
    proj_size = 0


class LSTM(RecurrentModule, nn.LSTM):  # type: ignore[misc]
    """A drop-in for torch.nn.LSTM, with the further options of `rnnfast.LSTM`."""

    _cell = mode = "LSTM"


class HighwayLSTM(RecurrentModule):
    """`rnnfast.HighwayLSTM` as a module, called as torch.nn.LSTM is."""

    _cell = "HighwayLSTM"


class ResidualLSTM(RecurrentModule):
    """`rnnfast.ResidualLSTM` as a module, called as torch.nn.LSTM is."""

    _cell = "ResidualLSTM"


class RHN(RecurrentModule):
    """`rnnfast.RHN` as a module, called as torch.nn.GRU is."""

    _cell = "RHN"


MODULES: dict[str, type[RecurrentModule]] = {
    module._cell: module for module in (RNN, GRU, LSTM, HighwayLSTM, ResidualLSTM, RHN)
}
