"""Turns torch.nn's recurrent modules into rnnfast's and back, and wraps native layers."""

from __future__ import annotations

import inspect
import sys
import warnings
from typing import Any, TypeVar

import torch
from torch import nn
from torch.nn.utils.parametrize import type_before_parametrizations

from rnnfast._base.checks import flag
from rnnfast._base.module import listed
from rnnfast.layers import CELLS, Recurrent
from rnnfast.torch import _classes, _options
from rnnfast.torch._cells import MODULES
from rnnfast.torch._classes import DROP_INS, Converted
from rnnfast.torch._module import RecurrentModule, add_parameters
from rnnfast.torch._ready_made import READY_MADE, TracedModule
from rnnfast.torch._scan import Scan
from rnnfast.torch._tensors import is_on_engine
from rnnfast.torch._weights import Mirror

_Model = TypeVar("_Model", bound=nn.Module)

_SIZES = ("input_size", "hidden_size", "num_layers")
_FLAGS = ("bias", "batch_first", "bidirectional")
_SCRIPTED_NAMES = {kind.__name__ for kind in _classes.TORCH_CLASSES}


def convert(model: _Model, *, quiet: bool = False) -> _Model:
    """Turn each of torch.nn's recurrent layers and cells in a model into rnnfast's, in place.

    That is every RNN, GRU, LSTM, RNNCell, GRUCell and LSTMCell, and your own subclasses of them.
    They stay the same objects, with their Parameters, hooks, parametrizations and methods, so an
    optimiser goes on as before. `revert` undoes it.

    Parameters
    ----------
    model : torch.nn.Module
        A model that contains such modules, or is one.
    quiet : bool, default False
        Leave out the line on stderr that lists what was converted.

    Returns
    -------
    torch.nn.Module
        `model` itself.

    Warns
    -----
    UserWarning
        For each recurrent module that is left as it is, with the reason, and if none was converted.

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
    flag("quiet", quiet)
    found, others = {}, 0
    for path, module in _named_modules(model):
        if isinstance(module, Converted):
            others += 1
        elif reason := _why_not_convertible(module):
            others += 1
            warnings.warn(f"{path} is left as it is: {reason}", stacklevel=2)
        elif _classes.torch_class_of(module):
            found[f"{path} ({type(module).__name__})"] = module, _mirror_for(module)
    for module, mirror in found.values():
        _convert_one(module, mirror)
    if not found:
        reason = "its recurrent modules are converted already, or were left"
        if not others:
            reason = "it has none of torch.nn's recurrent modules. For a cell of your own, use scan"
        warnings.warn(f"rnnfast.torch.convert changed nothing: {reason}", stacklevel=2)
    elif not quiet:
        print(f"rnnfast: converted {listed(found)}", file=sys.stderr)
    return model


def revert(model: _Model) -> _Model:
    """Undo `convert`: give each module torch.nn's class again, or your own subclass, in place.

    The model then needs no rnnfast, even as a pickle. It keeps its Parameters and hooks.

    Parameters
    ----------
    model : torch.nn.Module
        A model that contains rnnfast's modules, or is one.

    Returns
    -------
    torch.nn.Module
        `model` itself.

    Warns
    -----
    UserWarning
        For each module that torch.nn has no equal of, such as an RHN or an LSTM with `zoneout`. It
        is left as it is.

    Examples
    --------
    >>> import torch
    >>> import rnnfast as rf
    >>> type(rf.torch.revert(rf.torch.LSTM(3, 8))) is torch.nn.LSTM
    True
    """
    for path, module in _named_modules(model):
        if isinstance(module, Scan):
            warnings.warn(f"{path} is left as it is: it is a scan", stacklevel=2)
        if not isinstance(module, Converted):
            continue
        if reason := _classes.why_not_revertible(module):
            warnings.warn(f"{path} is left as it is: {reason}", stacklevel=2)
        else:
            _classes.restore_class(module)
    return model


def _named_modules(model: object) -> list[tuple[str, nn.Module]]:
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    return list(model.named_modules(prefix="model"))


def _why_not_convertible(module: nn.Module) -> str | None:
    """Return None for a module that can be converted, and for one that is not recurrent."""
    if isinstance(module, torch.jit.ScriptModule):
        return "it is TorchScript" if module.original_name in _SCRIPTED_NAMES else None
    base = _classes.torch_class_of(module)
    if base is None:
        is_recurrent = isinstance(module, nn.RNNBase | nn.RNNCellBase)
        return "its maths is its own: give its step to rnnfast.torch.scan" if is_recurrent else None
    for weight in module.parameters():
        if not (weight.is_meta or is_on_engine(weight)):
            return f"rnnfast has no kernels for {weight.dtype} on {weight.device.type}"
    if "forward" in vars(module):
        return "its forward has been replaced on the object: convert the model before that"
    kind = type_before_parametrizations(module)
    if kind.forward is not base.forward and not _calls_inherited_forward(kind, base):
        return "its forward never calls super().forward, which is what rnnfast replaces"
    if getattr(kind, "permute_hidden", None) is not getattr(base, "permute_hidden", None):
        return "it has its own permute_hidden, which the engine would not call"
    ours = set(dir(DROP_INS[base])) - set(dir(base))
    if clashes := ours & {*module._modules, *module._parameters, *module._buffers}:
        return f"rnnfast's class has its own {listed(clashes)}"
    return None


def _calls_inherited_forward(kind: type, base: type) -> bool:
    """Whether a method of the user's classes names both `super` and `forward`."""
    members = [m for own in kind.__mro__[: kind.__mro__.index(base)] for m in vars(own).values()]
    functions = [inspect.unwrap(member) for member in members if inspect.isfunction(member)]
    return any({"super", "forward"} <= _names_in(one.__code__) for one in functions)


def _names_in(code: Any) -> set[str]:
    inner = [_names_in(constant) for constant in code.co_consts if inspect.iscode(constant)]
    return set(code.co_names).union(*inner)


def _torch_options(module: nn.RNNBase) -> dict[str, Any]:
    options: dict[str, Any] = {name: getattr(module, name) for name in (*_SIZES, "dropout")}
    options |= {name: bool(getattr(module, name)) for name in _FLAGS}
    if isinstance(module, nn.RNN):
        options["nonlinearity"] = module.mode.removeprefix("RNN_").lower()
    if isinstance(module, nn.LSTM):
        options["proj_size"] = module.proj_size
    return options


def _mirror_for(module: nn.Module) -> Mirror | None:
    if not isinstance(module, nn.RNNBase):
        return None
    return Mirror.of(CELLS[_classes.torch_class_of(module).__name__](**_torch_options(module)))


def _convert_one(module: nn.Module, mirror: Mirror | None) -> None:
    kind = type_before_parametrizations(module)
    if mirror is not None:
        # rnnfast's further options become attributes only where they cannot be a user's own.
        names = set(_torch_options(module))
        if kind in DROP_INS:
            names |= {name for name in mirror.options if not hasattr(module, name)}
        _options.adopt(module, mirror, names)
        # These lists would keep replaced weights alive.
        del vars(module)["_flat_weights"], vars(module)["_flat_weight_refs"]
    _classes.set_class(module, _classes.converted_class(kind))


def from_native(layer: Recurrent) -> RecurrentModule:
    """Make a PyTorch module from a native layer. No random numbers are drawn.

    Parameters
    ----------
    layer : recurrent layer
        A built-in layer such as `rnnfast.LSTM`, an `rnnfast.Cell`, or the result of `rnnfast.scan`.

    Returns
    -------
    torch.nn.Module
        A module with the layer's options and device and a copy of its weights. Its class is that of
        the same name in `rnnfast.torch`, if there is one. Like any new module, it is in training
        mode.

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
    module = object.__new__((MODULES | READY_MADE).get(layer._portable()._cell, TracedModule))
    nn.Module.__init__(module)
    add_parameters(module, layer, torch.device("meta"))
    arrays = map(torch.from_numpy, layer.state_dict().values())
    module.load_state_dict(dict(zip(module._flat_weights_names, arrays, strict=True)), assign=True)
    moved: RecurrentModule = module if layer.device == "cpu" else module.to(layer.device)
    return moved
