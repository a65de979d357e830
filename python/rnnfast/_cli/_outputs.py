"""Checks, before a long run, the files that it will write."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from rnnfast._io.atomic import require_writable

Inputs = Mapping[str, Sequence[str | None]]  # the paths of each role


def require_outputs(outputs: Mapping[str, str | None], inputs: Inputs) -> None:
    """Raise unless each output is writable and is not an input or another output.

    The keys, such as "the model", name the files in errors.
    """
    taken = [
        (role, Path(path)) for role, paths in inputs.items() for path in paths if path is not None
    ]
    for role, path in outputs.items():
        if path is None:
            continue
        if not path or path.endswith("/"):
            raise ValueError(f"{role} must be a file's name, got {path!r}")
        require_writable(path)
        for other_role, other in taken:
            if _same_file(Path(path), other):
                raise ValueError(f"{path} is both {role} and {other_role}: name another file")
        taken.append((role, Path(path)))


def require_not_among(outputs: Mapping[str, str | None], inputs: Collection[Any]) -> None:
    """Raise if an output is, under any name, a file that was found in a folder or a manifest."""
    for role, output in outputs.items():
        if output is None or not Path(output).exists():
            continue
        for path in inputs:
            # Path.exists would raise an error for a name that is too long.
            if os.path.exists(path) and Path(output).samefile(path):  # noqa: PTH110
                raise ValueError(f"{output} is both {role} and an input: name another file")


def _same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    return os.path.realpath(first) == os.path.realpath(second)
