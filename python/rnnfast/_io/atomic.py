"""Writes a file whole or not at all."""

from __future__ import annotations

import contextlib
import os
import sys
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

from rnnfast._base.types import PathLike

_SECONDS_TO_WAIT_FOR_A_FILE = 2


def require_writable(path: PathLike) -> None:
    """Raise if `path` cannot be written, so that a long run can fail before it starts."""
    target = Path(path)
    if target.is_symlink():
        with contextlib.suppress(FileNotFoundError):
            target.stat()  # This raises for a loop of symbolic links.
        target = target.resolve()
    if target.is_dir():
        raise IsADirectoryError(f"{path} is a folder: name a file")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"{path}: the folder {target.parent} does not exist")
    if target.exists() and not target.is_file():
        raise OSError(f"{path} is not a regular file: name another")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"{path}: the folder {target.parent} is not writable")
    # A rename ignores the target's permissions, so they are checked here.
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(f"{path} is read-only: name another file")


def _partial_name(target: Path, tag: str) -> str:
    # The name holds a hash of the target's, which may already have the maximum length.
    return f".rnnfast-{zlib.crc32(os.fsencode(target.name)):08x}-{tag}.partial"


def remove_partials(path: PathLike) -> None:
    """Delete what a process that was killed while writing `path` left beside it."""
    target = Path(path).resolve()
    for partial in target.parent.glob(_partial_name(target, "*")):
        partial.unlink(missing_ok=True)


def _rename(partial: Path, target: Path) -> None:
    """Windows cannot replace a file that is open, as a virus scanner briefly keeps each new one."""
    deadline = time.monotonic() + _SECONDS_TO_WAIT_FOR_A_FILE
    while True:
        try:
            partial.replace(target)
            return
        except PermissionError as error:
            if sys.platform != "win32":
                raise
            if time.monotonic() > deadline:
                raise PermissionError(error.errno, "another program has it open") from error
            time.sleep(0.02)


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path to write to, then sync that file and rename it to `path`."""
    require_writable(path)
    target = Path(path).resolve()
    partial = target.with_name(_partial_name(target, os.urandom(4).hex()))
    try:
        yield partial
        with partial.open("r+b") as file:  # Windows syncs only a file that is open for writing.
            os.fsync(file.fileno())
        if target.exists():
            partial.chmod(target.stat().st_mode)
        _rename(partial, target)
    except OSError as error:
        if error.errno is None:
            raise
        # The original error names the temporary file or, on a full disk, no file at all.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        partial.unlink(missing_ok=True)
