"""Reads a table of audio files."""

from __future__ import annotations

import argparse
from pathlib import Path

from rnnfast._data.labels import check_column
from rnnfast._data.tables import names_beside, read_table
from rnnfast._data.utterances import Utterances

_TARGETS = ("text", "label")  # each is both a column and a task


def task_of(path: str, args: argparse.Namespace) -> str:
    given = [role for role in _TARGETS if getattr(args, f"{role}_column") is not None]
    found = given or names_beside(path, args, "path", _TARGETS)
    if len(found) > 1:
        raise ValueError(
            f"{path} has both text and label: choose with --task text (a recogniser) "
            "or --task label (a classifier)"
        )
    if not found:
        raise ValueError(
            f"{path} has no header with 'path' and either 'text' or 'label': "
            "give --path-column and --text-column or --label-column, by name or as a number from 1"
        )
    return found[0]


def read_manifest(path: str, args: argparse.Namespace, task: str | None) -> Utterances:
    if task == "frames":
        raise ValueError(f"{path} is a table, but labels for frames need a Kaldi data directory")
    table = read_table(path, args, ("path",) if task is None else ("path", task))
    if task == "label":
        check_column(table, path, "path")
    utterances = Utterances(task, lists=[Path(path)])
    for line, (audio, *target) in table.rows:
        place = f"{path}, line {line}"
        if not audio:
            raise ValueError(f"{place} has no path: add one, or remove the line")
        if all(target):
            utterances.add(audio, place, _located(audio, Path(path).parent), *target)
        else:
            # More often not yet transcribed than silent.
            utterances.skipped["with no text"] += 1
    return utterances


def _located(audio: str, folder: Path) -> Path:
    if "\\" in audio and not (folder / audio).exists():
        audio = audio.replace("\\", "/")  # the manifest was made on Windows
    return folder / audio
