"""Fast recurrent networks on the CPU."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from rnnfast._files import load, save
from rnnfast._threads import get_num_threads, set_num_threads
from rnnfast.layers import GRU, LSTM, RHN, RNN, HighwayLSTM, ResidualLSTM

if TYPE_CHECKING:
    from rnnfast import lm, reference, training

__version__ = "0.1.0"

__all__ = [
    "GRU",
    "LSTM",
    "RHN",
    "RNN",
    "HighwayLSTM",
    "ResidualLSTM",
    "get_num_threads",
    "lm",
    "load",
    "reference",
    "save",
    "set_num_threads",
    "training",
]


def __getattr__(name: str) -> ModuleType:
    # Subpackages load on first use, which keeps `import rnnfast` to NumPy and the extension.
    if name in __all__:
        return importlib.import_module(f"rnnfast.{name}")
    raise AttributeError(f"module 'rnnfast' has no attribute {name!r}")
