"""Checks, before a long run, the files that it will write."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from rnnfast._storage import require_writable


def require_outputs(outputs: Mapping[str, str | None], inputs: Mapping[str, str | None]) -> None:
    """Each output can be written, and is no input or other output. The keys name them in errors."""
    taken = {role: Path(path) for role, path in inputs.items() if path is not None}
    for role, path in outputs.items():
        if path is None:
            continue
        if not path or path.endswith("/"):
            raise ValueError(f"{role} must be a file's name, got {path!r}")
        require_writable(path)
        for other_role, other in taken.items():
            if _same_file(Path(path), other):
                raise ValueError(f"{path} is both {role} and {other_role}: name another file")
        taken[role] = Path(path)


def _same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    return os.path.realpath(first) == os.path.realpath(second)
