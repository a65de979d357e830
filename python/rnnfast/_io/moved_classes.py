"""Lets pickle find the classes that a release kept in other modules.

Pickle is the only way to store a `TextClassifier` with a tokeniser of the user's own, and a pickle
names each class by its module.
"""

import importlib
import sys
from types import ModuleType

# For each former module, the present module and name of each of its classes.
_MOVED = {
    "rnnfast._module": {"Gradients": ("rnnfast._base.gradients", "Gradients")},
    "rnnfast.cluster._networks": {
        "RBFClassifier": ("rnnfast", "RBFClassifier"),
        "RBFRegressor": ("rnnfast", "RBFRegressor"),
    },
    "rnnfast.sequence._inputs": {"Normaliser": ("rnnfast._tasks.frames", "Normaliser")},
    "rnnfast.sequence._network": {
        "Layout": ("rnnfast._tasks.network", "Layout"),
        "Network": ("rnnfast._tasks.network", "SequenceNetwork"),
    },
}


class _FormerModule(ModuleType):
    def __getattr__(self, name: str) -> object:
        if name not in _MOVED[self.__name__]:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        module, present_name = _MOVED[self.__name__][name]
        return getattr(importlib.import_module(module), present_name)


def register_former_modules() -> None:
    """Make the former modules importable. Nothing is loaded until a pickle asks for a class."""
    sys.modules.update({name: _FormerModule(name) for name in _MOVED})
