"""Functions for a step that NumPy lacks. They also take real arrays, for debugging."""

from rnnfast.ops._activations import elu, gelu, leaky_relu, log_softmax, silu, softmax
from rnnfast.ops._convolutions import causal_conv, conv, conv_transpose
from rnnfast.ops._layers import batch_norm, embedding, recurrent
from rnnfast.ops._pointwise import custom_gradient, erf, relu, sigmoid, softplus, stop_gradient

__all__ = [
    "batch_norm",
    "causal_conv",
    "conv",
    "conv_transpose",
    "custom_gradient",
    "elu",
    "embedding",
    "erf",
    "gelu",
    "leaky_relu",
    "log_softmax",
    "recurrent",
    "relu",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "stop_gradient",
]


def __dir__() -> list[str]:
    return __all__
