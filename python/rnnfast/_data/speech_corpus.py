"""Detects which kind of speech data a path holds, and calls its reader."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from rnnfast._data import audio_folders, kaldi_directory, manifests
from rnnfast._data.audio_listing import AudioListing
from rnnfast._data.folders import report_skipped
from rnnfast._data.labels import warn_of_respellings
from rnnfast._data.options import ReadOptions
from rnnfast._data.tables import FORMAT_OF_SUFFIX, WORKBOOKS
from rnnfast._data.text_files import STDIN

LAYOUTS = "a manifest (CSV, TSV or JSON), a folder of class folders, or a Kaldi directory"


def read_with_targets(paths: Sequence[str], options: ReadOptions, task: str | None) -> AudioListing:
    """List the audio and the targets of `task`. If that is None, infer it from the first path."""
    listing = _read_one(paths[0], options, task)
    for path in paths[1:]:
        listing.extend(_read_one(path, options, listing.task))
    if listing.task == "label":
        warn_of_respellings(listing.targets, listing.origins)
    return listing


def _read_one(path: str, options: ReadOptions, task: str | None) -> AudioListing:
    if options.alignments:
        if task not in (None, "frames"):
            raise ValueError(
                f"{options.spelling.option('alignments')} gives labels for frames, "
                f"but the task is {task!r}"
            )
        task = "frames"
    root = Path(path)
    if kaldi_directory.scp_files_in(root):
        task = task or kaldi_directory.task_of(root, options.spelling)
        listing = kaldi_directory.read_directory(root, options, task)
    elif root.is_dir():
        if task not in (None, "label"):
            raise ValueError(
                f"{path} has no wav.scp or feats.scp, so can give only a label for each clip, "
                f"but the task is {task!r}: name a manifest or a Kaldi data directory"
            )
        listing = audio_folders.read_classes(root)
    elif root.suffix.lower() in audio_folders.AUDIO_SUFFIXES:
        raise ValueError(f"{path} is one recording: name {LAYOUTS}")
    else:
        _refuse_scp_file(root)
        # A pipe will not do: a manifest is read twice, and its paths are relative to its folder.
        if path == STDIN or (root.exists() and not root.is_file()):
            raise ValueError(f"the manifest must be a plain file, got {path}")
        listing = manifests.read_manifest(path, options, task or manifests.task_of(path, options))
    report_skipped(path, len(listing.audio), "recordings", listing.skipped)
    return listing


def read_without_targets(path: str, options: ReadOptions) -> AudioListing:
    """List one recording, or those of a folder, a manifest or a Kaldi directory."""
    root = Path(path)
    if kaldi_directory.scp_files_in(root):
        listing = kaldi_directory.read_directory(root, options, None)
    elif root.is_dir():
        listing = audio_folders.read_folder(root)
    elif root.suffix.lower() in (*FORMAT_OF_SUFFIX, *WORKBOOKS):
        listing = manifests.read_manifest(path, options, None)
    else:
        _refuse_scp_file(root)
        listing = AudioListing(None)
        listing.add(path, path, path)
    report_skipped(path, len(listing.audio), "recordings", listing.skipped)
    return listing


def _refuse_scp_file(path: Path) -> None:
    if path.suffix == ".scp":
        raise ValueError(f"{path} is part of a Kaldi data directory: name the directory")
