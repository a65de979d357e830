"""Recurrent layers and cells as PyTorch modules.

`convert` speeds up the recurrent layers and cells of an existing model, and `revert` undoes it.
`scan` runs any cell of your own over a sequence. `RNN`, `GRU`, `LSTM` and their cells replace
torch.nn's, and the other layers are called in the same way. `from_native` makes a module from a
NumPy layer, and a module's `to_native` does the reverse.

Tensors reach the kernels as views of their memory, so nothing is compiled against PyTorch. As after
`Tensor.numpy`, the storage of a result cannot be resized. To load a whole model with
`weights_only`, list the classes that it uses from here as safe globals.

An option that needs no other parameters, such as `dropout`, can also be set as an attribute. So can
the sizes of an RNN, GRU or LSTM whose weights you have cut. In a converted subclass only torch's
own options are attributes, so all other names are yours.
"""

from rnnfast._base import extras

extras.require_extra("torch")

from rnnfast.torch import _patches  # noqa: E402, F401
from rnnfast.torch._cells import GRU, LSTM, RHN, RNN, HighwayLSTM, ResidualLSTM  # noqa: E402
from rnnfast.torch._convert import convert, from_native, revert  # noqa: E402
from rnnfast.torch._ready_made import LIF, LRU, SLSTM, SRU, CfC, IndRNN, MinGRU  # noqa: E402
from rnnfast.torch._scan import scan  # noqa: E402
from rnnfast.torch._step_cells import GRUCell, LSTMCell, RNNCell  # noqa: E402

__all__ = [
    "GRU",
    "LIF",
    "LRU",
    "LSTM",
    "RHN",
    "RNN",
    "SLSTM",
    "SRU",
    "CfC",
    "GRUCell",
    "HighwayLSTM",
    "IndRNN",
    "LSTMCell",
    "MinGRU",
    "RNNCell",
    "ResidualLSTM",
    "convert",
    "from_native",
    "revert",
    "scan",
]


def __dir__() -> list[str]:
    return __all__
