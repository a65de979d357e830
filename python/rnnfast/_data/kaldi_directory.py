"""Reads a Kaldi data directory: wav.scp or feats.scp, segments, text and alignments."""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path
from typing import Any

from rnnfast._base import checks
from rnnfast._base.types import Array
from rnnfast._data.audio_listing import AudioListing
from rnnfast._data.clip import Clip
from rnnfast._data.kaldi_archives import StoredMatrix, read_alignments, require_plain
from rnnfast._data.messages import Spelling
from rnnfast._data.options import SCP_FILES, ReadOptions
from rnnfast._data.text_files import read_text


@dataclasses.dataclass
class _Entry:
    origin: str  # the file and line
    value: Any  # the text after the id, until it is parsed into a Clip or a StoredMatrix


def scp_files_in(folder: Path) -> list[str]:
    """Return which of "wav" and "feats" have an .scp file. A Kaldi directory has at least one."""
    return [name for name in SCP_FILES if (folder / f"{name}.scp").is_file()]


def task_of(folder: Path, spelling: Spelling) -> str:
    """Infer the task from the files of targets that the folder has."""
    has_text, alignments = (folder / "text").is_file(), _alignment_files(folder)
    if has_text and alignments:
        raise ValueError(
            f"{folder} has both text and {alignments[0].name}: choose with "
            f"{spelling.setting('task', 'text')} (a recogniser) or "
            f"{spelling.setting('task', 'frames')} (a label for each frame)"
        )
    if not has_text and not alignments:
        raise ValueError(
            f"{folder} has neither text nor ali.*: add one, or give {spelling.option('alignments')}"
        )
    return "text" if has_text else "frames"


def read_directory(folder: Path, options: ReadOptions, task: str | None) -> AudioListing:
    """List the utterances that have both audio and a target, or all of them if `task` is None."""
    scp = folder / f"{options.scp or scp_files_in(folder)[0]}.scp"
    if not scp.is_file():
        kind = "ready features" if scp.stem == "feats" else "audio"
        raise ValueError(
            f"{folder} has {scp_files_in(folder)[0]}.scp but no {scp.name}, "
            f"which is needed for a model of {kind}"
        )
    listing = AudioListing(task, index_files=[scp, folder / "segments"])
    if scp.stem == "feats":
        audio = _read_scp(scp, options, StoredMatrix)
    else:
        audio = _read_clips(scp, options)
    targets: dict[str, Any] = dict.fromkeys(audio)
    if task == "frames":
        files = list(map(Path, options.alignments)) or _alignment_files(folder)
        listing.index_files += files
        targets = _joined_alignments(files, folder, options.spelling)
    elif task is not None:
        listing.index_files.append(folder / "text")
        entries = _read_entries(folder / "text", options, may_be_empty=task == "text")
        targets = {key: entry.value for key, entry in entries.items()}

    noun = "alignment" if task == "frames" else "text"
    if audio.keys().isdisjoint(targets):
        raise ValueError(
            f"{folder}: no utterance has both audio and {noun}: the audio's ids are such as "
            f"{next(iter(audio))!r:.60}, and the {noun}'s {next(iter(targets))!r:.60}"
        )
    for key, entry in audio.items():
        if key in targets:
            listing.add(key, entry.origin, entry.value, targets[key])
    # Some utterances always fail to align or to give features, so Kaldi's recipes drop them too.
    for missing, keys in ((noun, audio.keys() - targets), ("audio", targets.keys() - audio)):
        if keys:
            listing.skipped[f"with no {missing} (such as {min(keys)!r:.60})"] = len(keys)
    return listing


def _read_entries(
    path: Path, options: ReadOptions, may_be_empty: bool = False
) -> dict[str, _Entry]:
    """Read a file whose lines are each an id, white space and a value."""
    entries: dict[str, _Entry] = {}
    for number, line in enumerate(read_text(str(path), options).split("\n"), 1):
        if not (fields := line.removeprefix("\ufeff").strip().split(maxsplit=1)):
            continue
        key, origin = fields[0], f"{path}, line {number}"
        if key in entries:
            raise ValueError(f"{origin} repeats the id {key!r:.60} of {entries[key].origin}")
        if len(fields) < 2 and not may_be_empty:
            raise ValueError(f"{origin} has nothing after its id: mend or remove the line")
        entries[key] = _Entry(origin, "".join(fields[1:]))
    return entries


def _read_scp(
    scp: Path, options: ReadOptions, kind: type[Clip] | type[StoredMatrix]
) -> dict[str, _Entry]:
    """Read an .scp file, and turn each of its locations into a `kind`."""
    entries = _read_entries(scp, options)
    for entry in entries.values():
        try:
            require_plain(entry.value)
        except ValueError as error:
            advice = ""
            if scp.stem == "wav" and "feats" in scp_files_in(scp.parent):
                advice = f", or train on feats.scp with {options.spelling.setting('scp', 'feats')}"
            raise ValueError(f"{entry.origin}: {error}{advice}") from error
        # Kaldi's paths are relative to the working directory, but a folder is often moved whole.
        given, in_folder = kind(entry.value), kind(str(scp.parent / entry.value))
        is_moved = not os.path.lexists(given.path) and os.path.lexists(in_folder.path)
        entry.value = in_folder if is_moved else given
    return entries


def _read_clips(scp: Path, options: ReadOptions) -> dict[str, _Entry]:
    """Return the recordings of wav.scp, or their segments if the folder has that file."""
    recordings = _read_scp(scp, options, Clip)
    if not scp.with_name("segments").exists():
        return recordings
    segments = _read_entries(scp.with_name("segments"), options)
    for segment in segments.values():
        try:
            key, first, last, *rest = segment.value.split()
            start, end = float(first), float(last)
            channel = checks.integer("channel", int(" ".join(rest)), 0) if rest else None
        except ValueError as error:
            raise ValueError(
                f"{segment.origin} must be an id, a recording, and a start and an end in seconds, "
                "such as: utt1 rec1 0.5 2.25. A channel, from 0, may follow"
            ) from error
        if key not in recordings:
            raise ValueError(f"{segment.origin}: {scp} has no recording {key!r:.60}")
        segment.value = Clip(recordings[key].value.path, start, None if end == -1 else end, channel)
    return segments


def _alignment_files(folder: Path) -> list[Path]:
    """Return the ali.* files, or only the .scp among them, as that points into the others."""
    files = sorted(path for path in folder.glob("ali.*") if not path.name.endswith("~"))
    return [path for path in files if path.suffix == ".scp"] or files


def _joined_alignments(files: list[Path], folder: Path, spelling: Spelling) -> dict[str, Array]:
    option = spelling.option("alignments")
    if not files:
        raise ValueError(f"{folder} has no ali.* file of labels for frames: give {option}")
    alignments: dict[str, Array] = {}
    for path in files:
        found = read_alignments(path)
        if repeated := found.keys() & alignments.keys():
            raise ValueError(
                f"{path} aligns {min(repeated)!r:.60} a second time: choose with {option}"
            )
        alignments |= found
    return alignments
