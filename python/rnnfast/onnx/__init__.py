"""Reads recurrent layers from ONNX files with `load`, and writes them with `export`."""

from rnnfast._base import extras

extras.require_extra("onnx")

from rnnfast.onnx._export import export  # noqa: E402
from rnnfast.onnx._load import load  # noqa: E402

__all__ = ["export", "load"]


def __dir__() -> list[str]:
    return __all__
