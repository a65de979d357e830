"""Layers, losses and optimisers to compose a model from, and `fit`, the loop that trains it.

There is no autograd. Each layer's `vjp` returns its result and a `backward` function, and a
training step chains those in reverse. `help(Model)` has a whole example.
"""

from rnnfast.training._checkpoint import CHECKPOINT_SECONDS as CHECKPOINT_SECONDS
from rnnfast.training._checkpoint import NotedPath as NotedPath
from rnnfast.training._ctc import ctc_loss
from rnnfast.training._decoding import Decoder as Decoder
from rnnfast.training._decoding import ctc_decode
from rnnfast.training._dropout import dropout
from rnnfast.training._embedding import Embedding
from rnnfast.training._history import Epoch, History
from rnnfast.training._linear import Linear
from rnnfast.training._loop import fit
from rnnfast.training._losses import cross_entropy, squared_error
from rnnfast.training._model import Model
from rnnfast.training._optimizers import SGD, AdamW
from rnnfast.training._pretrained import inherited_options as inherited_options
from rnnfast.training._pretrained import pretrained_identity as pretrained_identity
from rnnfast.training._protocols import BatchSampler as BatchSampler
from rnnfast.training._schedules import exponential_decay, one_cycle

__all__ = [
    "SGD",
    "AdamW",
    "Embedding",
    "Epoch",
    "History",
    "Linear",
    "Model",
    "cross_entropy",
    "ctc_decode",
    "ctc_loss",
    "dropout",
    "exponential_decay",
    "fit",
    "one_cycle",
    "squared_error",
]


def __dir__() -> list[str]:
    return __all__
