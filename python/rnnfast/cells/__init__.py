"""Ready-made cells. Each is a subclass of `rnnfast.Cell`, written as your own would be."""

from rnnfast.cells._cfc import CfC
from rnnfast.cells._ind_rnn import IndRNN
from rnnfast.cells._lif import LIF
from rnnfast.cells._lru import LRU
from rnnfast.cells._min_gru import MinGRU
from rnnfast.cells._slstm import SLSTM
from rnnfast.cells._sru import SRU

__all__ = ["LIF", "LRU", "SLSTM", "SRU", "CfC", "IndRNN", "MinGRU"]


def __dir__() -> list[str]:
    return __all__
