"""Tells what kind of data a path holds, and reads it."""

from __future__ import annotations

import argparse
from pathlib import Path

from rnnfast._data import audio_folders, folders, kaldi_directory, manifests
from rnnfast._data.labels import warn_of_respellings
from rnnfast._data.tables import FORMAT_OF_SUFFIX, WORKBOOKS, add_columns
from rnnfast._data.text_files import add_encoding
from rnnfast._data.utterances import Utterances

DATA_HELP = "a manifest (CSV, TSV or JSON Lines), a folder of class folders, or a Kaldi directory"


def add_input_flags(
    parser: argparse.ArgumentParser, *, targets: bool
) -> argparse._ActionsContainer:
    group = parser.add_argument_group("input")
    add_columns(group, ("path", "text", "label") if targets else ("path",))
    if targets:
        group.add_argument(
            "--alignments",
            action="append",
            metavar="FILE",
            help="a Kaldi directory's labels for frames; may be repeated (default: its ali.*)",
        )
    add_encoding(group)
    return group


def read_with_targets(path: str, args: argparse.Namespace, task: str | None) -> Utterances:
    """With no `task`, the data tells."""
    if args.alignments and task not in (None, "frames"):
        raise ValueError(f"--alignments gives labels for frames, but the task is {task!r}")
    task = "frames" if args.alignments else task
    root = Path(path)
    if kaldi_directory.scripts_in(root):
        task = task or kaldi_directory.task_of(root)
        utterances = kaldi_directory.read_directory(root, args, task)
    elif root.is_dir():
        if task not in (None, "label"):
            raise ValueError(
                f"{path} has no wav.scp or feats.scp, so can give only a label for each clip, "
                f"but the task is {task!r}: name a manifest or a Kaldi data directory"
            )
        utterances = audio_folders.read_classes(root)
    elif root.suffix.lower() in audio_folders.AUDIO_SUFFIXES:
        raise ValueError(f"{path} is one recording: name {DATA_HELP}")
    else:
        _refuse_script(root)
        # It is read twice, and its paths start from its folder.
        if path == "-" or (root.exists() and not root.is_file()):
            raise ValueError(f"the manifest must be a plain file, got {path}")
        utterances = manifests.read_manifest(path, args, task or manifests.task_of(path, args))
    _report(utterances, path)
    if utterances.task == "label":
        warn_of_respellings(utterances.targets, utterances.places)
    return utterances


def read_audio(path: str, args: argparse.Namespace) -> Utterances:
    """A recording, or those of a folder, a manifest or a Kaldi directory."""
    root = Path(path)
    if kaldi_directory.scripts_in(root):
        utterances = kaldi_directory.read_directory(root, args, None)
    elif root.is_dir():
        utterances = audio_folders.read_folder(root)
    elif root.suffix.lower() in (*FORMAT_OF_SUFFIX, *WORKBOOKS):
        utterances = manifests.read_manifest(path, args, None)
    else:
        _refuse_script(root)
        utterances = Utterances(None)
        utterances.add(path, path, path)
    _report(utterances, path)
    return utterances


def _refuse_script(path: Path) -> None:
    if path.suffix == ".scp":
        raise ValueError(f"{path} is part of a Kaldi data directory: name the directory")


def _report(utterances: Utterances, path: str) -> None:
    if not utterances.audio:
        reasons = f" (skipped {folders.counted(utterances.skipped)})" if utterances.skipped else ""
        raise ValueError(f"{path} holds no recordings{reasons}")
    folders.report(utterances.skipped, path)
