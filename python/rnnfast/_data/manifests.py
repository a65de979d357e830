"""Reads a manifest: a table of audio files, with their transcripts or labels."""

from __future__ import annotations

from pathlib import Path

from rnnfast._data.audio_listing import AudioListing
from rnnfast._data.labels import check_label_column
from rnnfast._data.options import ReadOptions
from rnnfast._data.tables import names_in_header, read_table

_TARGETS = ("text", "label")  # each names both a column and a task


def task_of(path: str, options: ReadOptions) -> str:
    """Infer the task from the column that the caller chose, or else from the header."""
    spelling = options.spelling
    given = [role for role in _TARGETS if options.column(role) is not None]
    found = given or names_in_header(path, options, "path", _TARGETS)
    if len(found) > 1:
        raise ValueError(
            f"{path} has both text and label: choose with {spelling.setting('task', 'text')} "
            f"(a recogniser) or {spelling.setting('task', 'label')} (a classifier)"
        )
    if not found:
        raise ValueError(
            f"{path} has no header with 'path' and either 'text' or 'label': "
            f"give {spelling.columns('path', 'text')} or {spelling.columns('label')}, "
            f"{spelling.ways_to_give_a_column()}"
        )
    return found[0]


def read_manifest(path: str, options: ReadOptions, task: str | None) -> AudioListing:
    """Read the paths and the targets of `task`, or only the paths if it is None."""
    if task == "frames":
        raise ValueError(f"{path} is a table, but labels for frames need a Kaldi data directory")
    table = read_table(path, options, ("path",) if task is None else ("path", task))
    if task == "label":
        check_label_column(table, path, "path", options.spelling)
    listing = AudioListing(task, index_files=[Path(path)])
    for line, (audio, *target) in table.rows:
        origin = f"{path}, line {line}"
        if not audio:
            raise ValueError(f"{origin} has no path: add one, or remove the line")
        if all(target):
            listing.add(audio, origin, _audio_path(audio, Path(path).parent), *target)
        else:
            # An empty transcript more often means "not yet transcribed" than silence.
            listing.skipped["with no text"] += 1
    return listing


def _audio_path(audio: str, folder: Path) -> Path:
    if "\\" in audio and not (folder / audio).exists():
        audio = audio.replace("\\", "/")  # the manifest was made on Windows
    return folder / audio
