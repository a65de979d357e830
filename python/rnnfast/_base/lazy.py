"""Lets a package offer names whose modules are imported only when they are first used."""

import importlib
from collections.abc import Callable, Mapping

from rnnfast._base.extras import require_extra


def lazy_getattr(
    package: str, homes: Mapping[str, str], extra: str | None = None
) -> Callable[[str], object]:
    """Return the `__getattr__` of `package`.

    `homes` maps each name to the submodule that defines it, or that is it. Using any of the names
    first requires `extra`, so that a missing package is reported with what to install.
    """

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        if extra is not None:
            require_extra(extra)
        module = importlib.import_module(f"{package}.{homes[name]}")
        return module if homes[name] == name else getattr(module, name)

    return find
