"""The recurrent layers as PyTorch modules.

`RNN`, `GRU` and `LSTM` can replace torch.nn's layers, and `convert` does so in an existing model.
`HighwayLSTM`, `ResidualLSTM` and `RHN` are called in the same way. `from_native` makes a module
from a NumPy layer, and a module's `to_native` does the reverse.
"""

from rnnfast._base import extras

extras.require_extra("torch")

from rnnfast.torch._cells import GRU, LSTM, RHN, RNN, HighwayLSTM, ResidualLSTM  # noqa: E402
from rnnfast.torch._convert import convert, from_native  # noqa: E402

__all__ = ["GRU", "LSTM", "RHN", "RNN", "HighwayLSTM", "ResidualLSTM", "convert", "from_native"]


def __dir__() -> list[str]:
    return __all__
