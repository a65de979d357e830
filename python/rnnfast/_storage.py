"""Writes files whole or not at all, and reads and writes rnnfast's safetensors files."""

from __future__ import annotations

import contextlib
import json
import os
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rnnfast._checks import Array

FORMAT_VERSION = 1
_HEADER_KEY = "rnnfast"
PathLike = str | os.PathLike[str]


class FileFormatError(ValueError):
    """A file that is not what it should be. The message already names it."""


def require_writable(path: PathLike) -> None:
    """Raise now the error that writing the file after hours of training would."""
    target = Path(path)
    if target.is_symlink():
        with contextlib.suppress(FileNotFoundError):
            target.stat()  # refuses a loop of links
        target = target.resolve()
    if target.is_dir():
        raise IsADirectoryError(f"{path} is a folder: name a file")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"{path}: the folder {target.parent} does not exist")
    if target.exists() and not target.is_file():
        raise OSError(f"{path} is not a regular file: name another")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"{path}: the folder {target.parent} is not writable")
    # A rename would replace it all the same.
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(f"{path} is read-only: name another file")


def _partial_name(target: Path, tag: str) -> str:
    # Named by a hash, as the target's own name may already be as long as names can be.
    return f".rnnfast-{zlib.crc32(os.fsencode(target.name)):08x}-{tag}.partial"


def remove_partials(path: PathLike) -> None:
    """Delete what a process that was killed while writing `path` left beside it."""
    target = Path(path).resolve()
    for partial in target.parent.glob(_partial_name(target, "*")):
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a path to write to. Once it is safely on disk, it takes the place of `path`."""
    require_writable(path)
    target = Path(path).resolve()
    partial = target.with_name(_partial_name(target, os.urandom(4).hex()))
    try:
        yield partial
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        if target.exists():
            partial.chmod(target.stat().st_mode)
        partial.replace(target)
    except OSError as error:
        if error.errno is None:
            raise
        # A full disk names no file, and other faults name the hidden one.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def write_tensors(path: PathLike, header: dict[str, Any], tensors: Mapping[str, Array]) -> None:
    from safetensors.numpy import save

    metadata = {_HEADER_KEY: json.dumps({"version": FORMAT_VERSION, **header})}
    with replacing(path) as partial:
        # safetensors takes an array's memory as it lies, whatever its strides.
        contiguous = {name: np.require(array, requirements="C") for name, array in tensors.items()}
        partial.write_bytes(save(contiguous, metadata))


@contextlib.contextmanager
def open_tensors(path: PathLike) -> Iterator[tuple[dict[str, Any], Any]]:
    """Yield the header and the open file. Any fault found in them is reported with the path."""
    from safetensors import SafetensorError, safe_open

    # Opened here first, for Python's errors on a missing file or a folder, which name it.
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
