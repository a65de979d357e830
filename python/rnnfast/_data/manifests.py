"""Reads a manifest: a table of audio files, with their transcripts or labels."""

from __future__ import annotations

import re
from pathlib import Path

from rnnfast._data.audio_listing import AudioListing
from rnnfast._data.clip import Clip
from rnnfast._data.labels import check_label_column, possible_header
from rnnfast._data.options import ReadOptions
from rnnfast._data.tables import names_in_header, read_table

_TARGETS = ("text", "label")  # each names both a column and a task
_MISSING = ("na", "n/a", "nan", "null", "none")
# The comma may be a decimal one, except in the likes of 1,500, where it may mark thousands.
_SECONDS = re.compile(r"(?![1-9]\d{0,2},\d{3}$)(\d+[.,]?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)


def task_of(path: str, options: ReadOptions) -> str:
    """Infer the task from the column that the caller chose, or else from the header."""
    spelling = options.spelling
    given = [role for role in _TARGETS if options.columns(role)]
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
    roles = ("path",) if task is None else ("path", task)
    table = read_table(path, options, roles, optional=("offset", "duration"))
    if task == "label":
        check_label_column(table, path, "path", options.spelling)
    if table.may_begin_with_header and len(table.rows) > 1:
        first, second = (Path(row.fields[0]).suffix for row in table.rows[:2])
        if second and not first:
            raise possible_header(path, table.rows[0].line, "it names no file", options.spelling)
    listing = AudioListing(task, index_files=[Path(path)])
    for line, (audio, *target, offset, duration) in table.rows:
        origin = f"{path}, line {line}"
        if not audio:
            raise ValueError(f"{origin} has no path: add one, or remove the line")
        if all(target):
            file = _audio_path(audio, Path(path).parent)
            listing.add(audio, origin, _part_of(file, offset, duration, origin), *target)
        else:
            # An empty transcript more often means "not yet transcribed" than silence.
            listing.skipped["with no text"] += 1
    return listing


def _audio_path(audio: str, folder: Path) -> Path:
    if "\\" in audio and not (folder / audio).exists():
        audio = audio.replace("\\", "/")  # the manifest was made on Windows
    return folder / audio


def _part_of(file: Path, offset: str, duration: str, origin: str) -> Path | Clip:
    """Return the span of the file that a row's fields give, in seconds."""
    offset, duration = ("" if field.lower() in _MISSING else field for field in (offset, duration))
    duration = "" if duration == "-1" else duration  # As in Kaldi, this reaches to the end.
    if not offset:
        # A duration alone usually describes the whole file, perhaps in another unit or form.
        seconds = _seconds(duration)
        return Clip(file, 0.0, seconds, may_end_early=True) if seconds else file
    start, seconds = _seconds(offset), _seconds(duration)
    if start is None or (duration and seconds is None):
        column, value = ("offset", offset) if start is None else ("duration", duration)
        advice = ": its comma may mark decimals or thousands" if "," in value else ""
        raise ValueError(
            f"{origin}: the {column} must be seconds, such as 1.5, got {value!r:.40}{advice}"
        )
    # By convention, a duration of 0 reaches to the end.
    return Clip(file, start, start + seconds if seconds else None)


def _seconds(field: str) -> float | None:
    return float(field.replace(",", ".")) if _SECONDS.fullmatch(field) else None
