"""Imports optional packages, and says what to install when one is missing."""

import importlib
import importlib.util
from types import ModuleType

# The modules that each extra brings, for the extras that a whole package of rnnfast needs.
_MODULES = {
    "onnx": ("onnx",),
    "sklearn": ("sklearn",),
    "speech": ("soundfile", "av", "soxr", "kaldi_native_fbank", "kaldi_native_io", "jiwer"),
    "text": ("sklearn", "rjieba", "opencc", "stopwordsiso", "rbloom"),
    "torch": ("torch",),
}


class MissingExtraError(ImportError):
    """An optional package cannot be imported. The message names the extra that brings it."""


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or raise an error that says to install `extra`."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise MissingExtraError(
            f"{package} is needed ({error}): pip install 'rnnfast[{extra}]'", name=package
        ) from error


def require_extra(extra: str) -> None:
    """Import every module of `extra`, or raise an error that says to install it."""
    for module in _MODULES[extra]:
        require(module, extra)


def is_installed(extra: str) -> bool:
    """Whether every module of `extra` can be found. Nothing is imported."""
    return all(importlib.util.find_spec(module) for module in _MODULES[extra])
