"""Fast recurrent networks on the CPU."""

import importlib
from typing import TYPE_CHECKING, Any

from rnnfast._files import load, save
from rnnfast._foreign._keras import from_keras
from rnnfast._foreign._torch import from_torch
from rnnfast._precision import with_precision
from rnnfast._threads import get_num_threads, set_num_threads
from rnnfast.cluster import kmeans, rbf_kernel
from rnnfast.layers import GRU, LSTM, RHN, RNN, HighwayLSTM, ResidualLSTM

if TYPE_CHECKING:
    from rnnfast import lm, reference, training
    from rnnfast import onnx as onnx
    from rnnfast import speech as speech
    from rnnfast import text as text
    from rnnfast import torch as torch
    from rnnfast.cluster._estimator import KMeans as KMeans
    from rnnfast.cluster._networks import RBFClassifier as RBFClassifier
    from rnnfast.cluster._networks import RBFRegressor as RBFRegressor
    from rnnfast.sequence._estimators import SequenceClassifier as SequenceClassifier
    from rnnfast.sequence._estimators import SequenceRegressor as SequenceRegressor
    from rnnfast.sequence._estimators import SequenceTagger as SequenceTagger

__version__ = "0.1.0"

__all__ = [
    "GRU",
    "LSTM",
    "RHN",
    "RNN",
    "HighwayLSTM",
    "ResidualLSTM",
    "from_keras",
    "from_torch",
    "get_num_threads",
    "kmeans",
    "lm",
    "load",
    "rbf_kernel",
    "reference",
    "save",
    "set_num_threads",
    "training",
    "with_precision",
]
# These need an extra, so `import *` leaves them out.
_OPTIONAL = {
    "KMeans": "cluster._estimator",
    "RBFClassifier": "cluster._networks",
    "RBFRegressor": "cluster._networks",
    "SequenceClassifier": "sequence._estimators",
    "SequenceRegressor": "sequence._estimators",
    "SequenceTagger": "sequence._estimators",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, which keeps `import rnnfast` to NumPy and the extension.
    if name in _OPTIONAL:
        return getattr(importlib.import_module(f"rnnfast.{_OPTIONAL[name]}"), name)
    if name in (*__all__, "onnx", "speech", "text", "torch"):
        return importlib.import_module(f"rnnfast.{name}")
    raise AttributeError(f"module 'rnnfast' has no attribute {name!r}")
