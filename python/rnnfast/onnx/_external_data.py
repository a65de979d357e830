"""Reads the tensors that an ONNX model keeps in other files, which must lie beside it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from onnx import TensorProto


def load_external_data(graph: Any, path: Path) -> None:
    """Put each external tensor's bytes into the graph.

    A download cache links both the model and its data into one folder of blobs. onnx's own loader
    refuses every link, but this one follows those that stay with the model.
    """
    folders = [path.parent.resolve(), path.resolve().parent]
    for tensor in _tensors(graph):
        if tensor.data_location != TensorProto.EXTERNAL:
            continue
        fields = {entry.key: entry.value for entry in tensor.external_data}
        with _data_file(fields["location"], folders).open("rb") as file:
            size, offset = os.fstat(file.fileno()).st_size, int(fields.get("offset", 0))
            length = int(fields.get("length", size - offset))
            if min(offset, length) < 0 or offset + length > size:
                raise ValueError(f"its external data {fields['location']!r} is cut short")
            file.seek(offset)
            tensor.raw_data = file.read(length)
        tensor.data_location = TensorProto.DEFAULT
        del tensor.external_data[:]


def _data_file(location: str, folders: list[Path]) -> Path:
    for file in ((folder / location).resolve() for folder in folders):
        if not any(map(file.is_relative_to, folders)):
            raise ValueError(f"its external data {location!r} lies outside its folder")
        if file.is_file():
            return file
    raise ValueError(f"its external data {location!r} is missing")


def _tensors(graph: Any) -> Iterator[Any]:
    yield from graph.initializer
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("t"):
                yield attribute.t
            if attribute.HasField("g"):
                yield from _tensors(attribute.g)
