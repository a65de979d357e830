"""Imports optional packages, and says what to install when one is missing."""

import importlib
from types import ModuleType


class MissingExtraError(ImportError):
    """An optional package cannot be imported. The message names the extra that brings it."""


def require(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise MissingExtraError(
            f"{package} is needed ({error}): pip install 'rnnfast[{extra}]'", name=package
        ) from error
