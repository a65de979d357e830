"""Makes rnnfast's modules from torch.nn's layers and from native layers."""

from __future__ import annotations

import warnings
from typing import TypeVar

import torch
from torch import nn
from torch.nn.utils.parametrize import type_before_parametrizations

from rnnfast.layers import CELLS, Recurrent
from rnnfast.torch._cells import MODULES
from rnnfast.torch._module import RecurrentModule
from rnnfast.torch._tensors import numpy_dtype, require_device

_Model = TypeVar("_Model", bound=nn.Module)

_SHARED_OPTIONS = ("input_size", "hidden_size", "num_layers", "bias", "batch_first", "dropout")
_OWN_OPTIONS = {nn.RNN: ("nonlinearity",), nn.GRU: (), nn.LSTM: ("proj_size",)}
# These attributes of torch's layers are removed, as its lists would keep replaced weights alive.
_STALE_ATTRIBUTES = ("_flat_weights", "_flat_weight_refs", "mode")


def convert(model: _Model) -> _Model:
    """Turn each torch.nn.RNN, GRU and LSTM in a model into rnnfast's module, in place.

    The layers stay the same objects, with their Parameters, hooks and parametrizations, so an
    optimiser goes on as before. Cells such as torch.nn.LSTMCell are left as they are.

    Parameters
    ----------
    model : torch.nn.Module
        A model that contains such layers, or is one.

    Returns
    -------
    torch.nn.Module
        `model` itself.

    Raises
    ------
    ValueError
        If a layer is in half precision, or on a device other than the CPU or CUDA. No layer is
        converted then.

    Warns
    -----
    UserWarning
        For each subclass of torch's layers and each TorchScript layer, which are left as they are.

    Examples
    --------
    >>> import torch
    >>> import rnnfast as rf
    >>> _ = torch.manual_seed(0)
    >>> model = torch.nn.ModuleDict({"rnn": torch.nn.GRU(3, 8)})
    >>> x = torch.randn(5, 2, 3)
    >>> before, _ = model.rnn(x)
    >>> isinstance(rf.torch.convert(model).rnn, rf.torch.GRU)
    True
    >>> torch.allclose(model.rnn(x)[0], before, atol=1e-5)
    True
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    found = []
    for path, module in model.named_modules(prefix="model"):
        kind = type_before_parametrizations(module)
        if kind in _OWN_OPTIONS:
            found.append((module, _native_layer(path, module, kind)))
        elif isinstance(module, nn.RNNBase) and not isinstance(module, RecurrentModule):
            warnings.warn(
                f"{path} is left as it is: {kind.__name__} may not compute what torch's layer "
                "does. Derive it from rnnfast.torch's instead",
                stacklevel=2,
            )
        elif isinstance(module, torch.jit.ScriptModule) and module.original_name in MODULES:
            warnings.warn(f"{path} is left as it is: it is TorchScript", stacklevel=2)
    for module, layer in found:
        _swap_class(module, layer)
    return model


def _native_layer(path: str, module: nn.Module, kind: type) -> Recurrent:
    """Check that `module` can be converted, and return a native layer with its options."""
    for name, parameter in module.named_parameters(prefix=path):
        if not parameter.is_meta:
            require_device(name, parameter.device)
        numpy_dtype(name, parameter.dtype)
    options = {name: getattr(module, name) for name in _SHARED_OPTIONS + _OWN_OPTIONS[kind]}
    return CELLS[kind.__name__](**options, bidirectional=bool(module.bidirectional))


def _swap_class(module: nn.Module, layer: Recurrent) -> None:
    old, new = type(module), MODULES[layer._cell]
    if old is not type_before_parametrizations(module):
        # parametrize keeps its properties on a subclass made for this one module.
        new = type(old.__name__, (new,), dict(vars(old)))
    module.__class__ = new
    for name in _STALE_ATTRIBUTES:
        vars(module).pop(name, None)
    module._set_options(layer)


def from_native(layer: Recurrent) -> RecurrentModule:
    """Make a PyTorch module from a native layer. No random numbers are drawn.

    Parameters
    ----------
    layer : recurrent layer
        An `rnnfast.RNN`, `GRU`, `LSTM`, `HighwayLSTM`, `ResidualLSTM` or `RHN`.

    Returns
    -------
    torch.nn.Module
        The module of the same name in `rnnfast.torch`, with the layer's options and device and a
        copy of its weights. Like any new module, it is in training mode.

    Examples
    --------
    >>> import torch
    >>> import rnnfast as rf
    >>> module = rf.torch.from_native(rf.RHN(3, 8, depth=2, seed=0))
    >>> y, h = module(torch.ones(5, 2, 3))
    >>> tuple(y.shape), module.depth
    ((5, 2, 8), 2)
    """
    if not isinstance(layer, Recurrent):
        kind = f"{type(layer).__module__}.{type(layer).__name__}"
        raise TypeError(f"layer must be one of rnnfast's recurrent layers, got {kind}")
    if layer._graphs:
        raise TypeError(f"from_native takes only the six built-in layers, got {layer._cell}")
    module = MODULES[layer._cell](**layer._config() | {"device": "meta"})
    weights = {name: torch.from_numpy(array) for name, array in layer.state_dict().items()}
    module.load_state_dict(weights, assign=True)
    return module if layer.device == "cpu" else module.to(layer.device)
