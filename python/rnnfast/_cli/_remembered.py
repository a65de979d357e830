"""Keeps a training command's arguments in its checkpoint, so that --resume needs none again."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rnnfast._cli._flags import flag_of
from rnnfast._cli._repeats import is_stored
from rnnfast._data.text_files import STDIN
from rnnfast._io.tensor_file import open_tensors

_KEY = "arguments"
# These say how a command is launched and how it reports, so each launch gives its own.
_OF_ONE_LAUNCH = ("output", "resume", "mpi", "threads", "json", "quiet", "run", "default_of")
_PATHS = ("text", "data", "valid", "pretrained", "alignments", "cache", "plot")
# A file may have moved. The checkpoint's hashes find one whose contents differ.
_REPLACEABLE = (*_PATHS, "checkpoint_seconds")


def note(args: argparse.Namespace, checkpoint: Path) -> dict[str, object]:
    """Return the entry of the checkpoint's header that records the arguments."""
    values = {name: getattr(args, name) for name in _names(args)}
    return {_KEY: _with_paths(values, lambda path: _seen_from(checkpoint.parent, path))}


def recalled(args: argparse.Namespace, checkpoint: Path) -> dict[str, Any]:
    """Return the recorded arguments that `args` leaves out, and raise if a flag contradicts one.

    A checkpoint that Python or an earlier release wrote records none.
    """
    with open_tensors(checkpoint) as (header, _):
        recorded = header.get(_KEY, {})
        values = {name: recorded[name] for name in _names(args) if recorded.get(name) is not None}
        values = _with_paths(values, lambda path: str(checkpoint.parent / path))
    for name, value in values.items():
        if _is_given(args, name) and name not in _REPLACEABLE and getattr(args, name) != value:
            raise ValueError(
                f"{checkpoint} is from a run where {flag_of(name)} was {value!r}, not "
                f"{getattr(args, name)!r}: leave it out, or start afresh"
            )
    return {name: value for name, value in values.items() if not _is_given(args, name)}


def _names(args: argparse.Namespace) -> list[str]:
    return [name for name in vars(args) if name not in _OF_ONE_LAUNCH and name[0] != "_"]


def _is_given(args: argparse.Namespace, name: str) -> bool:
    return is_stored(args, name) or getattr(args, name) != args.default_of(name)


def _with_paths(values: dict[str, Any], change: Callable[[str], str]) -> dict[str, Any]:
    def changed(value: Any) -> Any:
        if isinstance(value, list):
            return [changed(item) for item in value]
        return value if value in (None, STDIN) else change(value)

    return values | {name: changed(values[name]) for name in _PATHS if name in values}


def _seen_from(folder: Path, path: str) -> str:
    """Make a relative path start from `folder`, so that it holds in any working directory."""
    given = Path(path)
    if given.is_absolute():
        return path
    # A link to a manifest is not followed, because its rows' paths start from the link's folder.
    absolute = given.parent.resolve() / given.name
    try:
        return os.path.relpath(absolute, folder.resolve())
    except ValueError:  # On Windows, no relative path leads to another drive.
        return str(absolute)
