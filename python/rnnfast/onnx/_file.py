"""Reads an ONNX file's graph, with its external data and with its local functions inlined."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnx
from onnx import helper, inliner

from rnnfast._base.types import PathLike
from rnnfast._io.tensor_file import FileFormatError
from rnnfast.onnx._constants import DOMAINS
from rnnfast.onnx._external_data import load_external_data


@contextmanager
def reading(path: PathLike) -> Iterator[tuple[Any, int]]:
    """Yield the graph and its operator set. Any fault found in them is reported as damage."""
    contents = Path(path).read_bytes()
    try:
        model = onnx.load_model_from_string(contents)
        opset = next((one.version for one in model.opset_import if one.domain in DOMAINS), None)
        if opset is None or not model.HasField("graph"):
            raise ValueError("it has no graph or no operator set")
        if model.functions:
            model = inliner.inline_local_functions(model)
        load_external_data(model.graph, Path(path))
        yield model.graph, opset
    except MemoryError:
        raise
    except Exception as error:  # onnx and protobuf raise errors of many kinds.
        raise FileFormatError(
            f"{path} is cut short, damaged or not an ONNX file ({error})"
        ) from error


def attributes_in(node: Any) -> dict[str, Any]:
    return {one.name: _decoded(helper.get_attribute_value(one)) for one in node.attribute}


def _decoded(value: Any) -> Any:
    if isinstance(value, list):
        return [_decoded(item) for item in value]
    return value.decode() if isinstance(value, bytes) else value
