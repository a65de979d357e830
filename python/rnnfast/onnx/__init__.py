"""Recurrent layers from and to ONNX files. See docs/weights.md."""

from rnnfast import _extras

_extras.require("onnx", "onnx")

from rnnfast.onnx._export import export  # noqa: E402
from rnnfast.onnx._load import load  # noqa: E402

__all__ = ["export", "load"]
