"""Reads recurrent layers from ONNX with `load`, or a whole step with `load_step`, and exports."""

from rnnfast._base import extras

extras.require_extra("onnx")

from rnnfast.onnx._export import export  # noqa: E402
from rnnfast.onnx._load import load  # noqa: E402
from rnnfast.onnx._load_step import load_step  # noqa: E402

__all__ = ["export", "load", "load_step"]


def __dir__() -> list[str]:
    return __all__
