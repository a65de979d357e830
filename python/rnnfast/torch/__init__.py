"""The recurrent layers as PyTorch modules. See docs/pytorch.md."""

from rnnfast._base import extras

extras.require_extra("torch")

from rnnfast.torch._cells import GRU, LSTM, RHN, RNN, HighwayLSTM, ResidualLSTM  # noqa: E402
from rnnfast.torch._convert import convert, from_native  # noqa: E402

__all__ = ["GRU", "LSTM", "RHN", "RNN", "HighwayLSTM", "ResidualLSTM", "convert", "from_native"]


def __dir__() -> list[str]:
    return __all__
