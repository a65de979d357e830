"""Reads and writes rnnfast's safetensors files: a JSON header, and named tensors."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rnnfast._base.types import Array, PathLike
from rnnfast._io.atomic import replacing

FORMAT_VERSION = 1
_HEADER_KEY = "rnnfast"


class FileFormatError(ValueError):
    """A file is damaged or of the wrong kind. The message includes its path."""


def write_tensors(path: PathLike, header: dict[str, Any], tensors: Mapping[str, Array]) -> None:
    """Write the file atomically, with the format's version added to its header."""
    from safetensors.numpy import save

    metadata = {_HEADER_KEY: json.dumps({"version": FORMAT_VERSION, **header})}
    with replacing(path) as partial:
        # safetensors ignores an array's strides, so each must be contiguous.
        contiguous = {name: np.require(array, requirements="C") for name, array in tensors.items()}
        partial.write_bytes(save(contiguous, metadata))


@contextlib.contextmanager
def open_tensors(path: PathLike) -> Iterator[tuple[dict[str, Any], Any]]:
    """Yield the header and the open file. Any fault found in them is reported with the path."""
    from safetensors import SafetensorError, safe_open

    # Python opens the file first, because its errors for a missing file or a folder name the path.
    Path(path).open("rb").close()
    try:
        with safe_open(os.fspath(path), "numpy") as file:
            yield _header(path, file.metadata() or {}), file
    except SafetensorError as error:
        raise FileFormatError(
            f"{path} is cut short, damaged or not a safetensors file ({error})"
        ) from error
    except FileFormatError:
        raise
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise FileFormatError(f"{path} is damaged: {fault}") from error


def _header(path: PathLike, metadata: dict[str, str]) -> dict[str, Any]:
    if _HEADER_KEY not in metadata:
        raise FileFormatError(
            f"{path} was not saved by rnnfast: read bare weights with the safetensors package"
        )
    header: dict[str, Any] = json.loads(metadata[_HEADER_KEY])
    if header["version"] > FORMAT_VERSION:
        raise FileFormatError(
            f"{path} has format version {header['version']}, but this rnnfast reads up to "
            f"{FORMAT_VERSION}: upgrade rnnfast"
        )
    return header
