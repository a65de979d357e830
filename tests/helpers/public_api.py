"""Finds the public interface: what `dir` lists in the public packages, and its classes' members."""

import importlib
import inspect

import rnnfast as rf

PACKAGES = [
    "rnnfast",
    *(f"rnnfast.{name}" for name in dir(rf) if inspect.ismodule(getattr(rf, name))),
]


def _classes_of_results():
    """Users get these from public calls, but cannot import them."""
    from rnnfast._base.gradients import Gradients
    from rnnfast.layers._scan import Scan
    from rnnfast.layers._stream import Stream
    from rnnfast.speech._transcriber import Transcriber
    from rnnfast.torch._scan import Scan as ScanModule

    found = {kind.__name__: kind for kind in (Gradients, Scan, Stream, Transcriber)}
    return found | {"ScanModule": ScanModule}


def importable():
    """Every public class and function, by its path."""
    found = {}
    for package in map(importlib.import_module, [*PACKAGES, "rnnfast.torch.sb3"]):
        for name in dir(package):
            value = getattr(package, name)
            if not name.startswith("_") and not inspect.ismodule(value):
                found[f"{package.__name__}.{name}"] = value
    return found


def _own_members(kind):
    """The methods and properties that rnnfast defines, without those of other libraries' bases."""
    for name in dir(kind):
        owner = next((base for base in kind.__mro__ if name in vars(base)), object)
        if (name.startswith("_") and name != "__call__") or not _is_ours(owner):
            continue
        member = getattr(kind, name, None)
        if inspect.isfunction(member) and member.__doc__ is None and issubclass(kind, rf.Cell):
            member = getattr(rf.Cell, name, member)  # `help` shows the docstring that it inherits.
        if isinstance(member, property) or (inspect.isroutine(member) and _is_ours(member)):
            yield name, member


def _is_ours(value):
    return str(getattr(value, "__module__", "")).partition(".")[0] == "rnnfast"


def everything():
    """Every public class, function, method and property, by its path."""
    found = importable() | _classes_of_results()
    for path, value in list(found.items()):
        if inspect.isclass(value):
            found |= {f"{path}.{name}": member for name, member in _own_members(value)}
    return found


def parameters_of(path, value):
    """What a caller may pass, without `self`."""
    if isinstance(value, property) or path in _classes_of_results():
        return []
    if inspect.isclass(value) and issubclass(value, Exception):
        return []
    parameters = inspect.signature(value).parameters.values()
    return [parameter for parameter in parameters if parameter.name != "self"]
