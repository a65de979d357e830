"""Walks a user's folders, and counts the files that it skips."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from rnnfast._base.warning import warn

_SYSTEM_NAMES = ("thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "icon\r")
_SPLITS = {"train", "training", "test", "testing", "valid", "validation", "val", "dev"}

Skipped = Counter[str]  # the number of skipped files or rows, by the reason


def _summary(skipped: Skipped) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in skipped.items())


def warn_of_skipped(name: str, skipped: Skipped) -> None:
    if skipped:
        warn(f"{name}: skipped {_summary(skipped)}")


def report_skipped(name: str, kept: int, noun: str, skipped: Skipped) -> None:
    """Say what was skipped: in a warning, or in an error if nothing was kept."""
    if not kept:
        reasons = f" (skipped {_summary(skipped)})" if skipped else ""
        raise ValueError(f"{name} holds no {noun}{reasons}")
    warn_of_skipped(name, skipped)


def _entries(folder: Path, skipped: Skipped) -> Iterator[Path]:
    """Yield the visible entries, sorted so that a model does not depend on the file system."""
    for path in sorted(folder.iterdir()):
        # Office's lock files begin with ~$, and an editor's backups end with ~.
        hidden = path.name.startswith((".", "~$")) or path.name.endswith("~")
        if hidden or path.name.lower() in _SYSTEM_NAMES:
            skipped["hidden or system"] += 1
        else:
            yield path


def files_in(folder: Path, skipped: Skipped, ancestors: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield the files at any depth. Links are followed, unless they lead to an ancestor."""
    ancestors = (*ancestors, folder.resolve())
    for path in _entries(folder, skipped):
        if path.is_file():
            yield path
        elif path.is_dir() and not any(
            ancestor.is_relative_to(path.resolve()) for ancestor in ancestors
        ):
            yield from files_in(path, skipped, ancestors)
        else:
            skipped["not a file"] += 1


def class_folders(root: Path, skipped: Skipped) -> list[Path]:
    """Return the folders in `root`, each of which is a class."""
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
        # Surrogates stand for undecodable bytes, as in an archive made on Chinese Windows.
        if any("\ud800" <= character <= "\udfff" for character in folder.name):
            raise ValueError(f"the name of {str(folder)!a} is in another encoding: rename it")
    return folders
