"""Finds a user's files in a folder, and counts what it passes over."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

_SYSTEM_NAMES = ("thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "icon\r")
_SPLITS = {"train", "training", "test", "testing", "valid", "validation", "val", "dev"}

Skipped = Counter[str]  # the number of files or rows, by the reason


def counted(skipped: Skipped) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in skipped.items())


def report(skipped: Skipped, name: str) -> None:
    if skipped:
        warnings.warn(f"{name}: skipped {counted(skipped)}", stacklevel=1)


def _entries(folder: Path, skipped: Skipped) -> Iterator[Path]:
    """In the order of their names, so that a model does not depend on the file system."""
    for path in sorted(folder.iterdir()):
        # Office's lock files begin with ~$, and an editor's backups end with ~.
        hidden = path.name.startswith((".", "~$")) or path.name.endswith("~")
        if hidden or path.name.lower() in _SYSTEM_NAMES:
            skipped["hidden or system"] += 1
        else:
            yield path


def files_in(folder: Path, skipped: Skipped, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """At any depth. Links are followed, unless they lead back up."""
    above = (*above, folder.resolve())
    for path in _entries(folder, skipped):
        if path.is_file():
            yield path
        elif path.is_dir() and not any(top.is_relative_to(path.resolve()) for top in above):
            yield from files_in(path, skipped, above)
        else:
            skipped["not a file"] += 1


def class_folders(root: Path, skipped: Skipped) -> list[Path]:
    entries = list(_entries(root, skipped))
    folders = [path for path in entries if path.is_dir()]
    if not folders:
        raise ValueError(f"{root} holds no folders: it needs one for each class, or name a table")
    if len(entries) > len(folders):
        skipped["outside the class folders"] += len(entries) - len(folders)
    splits = [folder for folder in folders if folder.name.lower() in _SPLITS]
    if len(splits) > 1 and all(any(p.is_dir() for p in split.iterdir()) for split in splits):
        raise ValueError(f"{root} holds splits, not classes: name one, such as {splits[-1]}")
    for folder in folders:
        # As when an archive made on Chinese Windows is unpacked elsewhere.
        if any("\ud800" <= character <= "\udfff" for character in folder.name):
            raise ValueError(f"the name of {str(folder)!a} is in another encoding: rename it")
    return folders
