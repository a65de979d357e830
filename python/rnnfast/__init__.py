"""Fast recurrent networks on the CPU."""

from typing import TYPE_CHECKING

from rnnfast._base import extras
from rnnfast._base.c_library import get_include, get_library
from rnnfast._base.lazy import lazy_getattr
from rnnfast._base.precision import with_precision
from rnnfast._base.threads import get_num_threads, set_num_threads
from rnnfast._base.version import __version__ as __version__
from rnnfast._importers.keras import from_keras
from rnnfast._importers.torch import from_torch
from rnnfast._io.moved_classes import register_former_modules
from rnnfast._save_load import load, save
from rnnfast._tracer import TraceError
from rnnfast.cluster import kmeans, rbf_kernel
from rnnfast.layers import GRU, LSTM, RHN, RNN, Cell, HighwayLSTM, ResidualLSTM, scan

register_former_modules()

__all__ = [
    "GRU",
    "LSTM",
    "RHN",
    "RNN",
    "Cell",
    "HighwayLSTM",
    "ResidualLSTM",
    "TraceError",
    "cells",
    "from_keras",
    "from_torch",
    "get_include",
    "get_library",
    "get_num_threads",
    "kmeans",
    "lm",
    "load",
    "ops",
    "rbf_kernel",
    "reference",
    "save",
    "scan",
    "set_num_threads",
    "training",
    "with_precision",
]
# The other public names, each with its package and the extra that it needs. `import *` leaves
# them out, so that it works without the extras.
_OPTIONAL = {
    "KMeans": ("cluster", "sklearn"),
    "RBFClassifier": ("_rbf", "sklearn"),
    "RBFRegressor": ("_rbf", "sklearn"),
    "SequenceClassifier": ("sequence", "sklearn"),
    "SequenceRegressor": ("sequence", "sklearn"),
    "SequenceTagger": ("sequence", "sklearn"),
    "onnx": ("onnx", "onnx"),
    "speech": ("speech", "speech"),
    "text": ("text", "text"),
    "torch": ("torch", "torch"),
}

if TYPE_CHECKING:
    from rnnfast import cells, lm, ops, reference, training
    from rnnfast import onnx as onnx
    from rnnfast import speech as speech
    from rnnfast import text as text
    from rnnfast import torch as torch
    from rnnfast._rbf import RBFClassifier as RBFClassifier
    from rnnfast._rbf import RBFRegressor as RBFRegressor
    from rnnfast.cluster import KMeans as KMeans
    from rnnfast.sequence import SequenceClassifier as SequenceClassifier
    from rnnfast.sequence import SequenceRegressor as SequenceRegressor
    from rnnfast.sequence import SequenceTagger as SequenceTagger
else:
    # These are imported on first use, which keeps `import rnnfast` to NumPy and the extension.
    __getattr__ = lazy_getattr(
        __name__,
        {name: name for name in ("cells", "lm", "ops", "reference", "training")}
        | {name: package for name, (package, _) in _OPTIONAL.items()},
    )


def __dir__() -> list[str]:
    # `help` fetches every name that is listed, so one whose extra is missing must be left out.
    optional = [name for name, (_, extra) in _OPTIONAL.items() if extras.is_installed(extra)]
    return [*__all__, *optional, "__version__"]
