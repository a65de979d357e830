"""Reads a Kaldi data directory."""

from __future__ import annotations

import argparse
import dataclasses
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rnnfast._data.text_files import read_text
from rnnfast._data.utterances import Utterances

SCRIPTS = ("wav", "feats")


@dataclasses.dataclass
class _Entry:
    place: str
    value: Any


def scripts_in(folder: Path) -> list[str]:
    return [name for name in SCRIPTS if (folder / f"{name}.scp").is_file()]


def task_of(folder: Path) -> str:
    has_text, alignments = (folder / "text").is_file(), _alignment_files(folder)
    if has_text and alignments:
        raise ValueError(
            f"{folder} has both text and {alignments[0].name}: choose with --task text "
            "(a recogniser) or --task frames (a label for each frame)"
        )
    if not has_text and not alignments:
        raise ValueError(f"{folder} has neither text nor ali.*: add one, or give --alignments")
    return "text" if has_text else "frames"


def read_directory(folder: Path, args: argparse.Namespace, task: str | None) -> Utterances:
    utterances = Utterances(task)
    script = folder / f"{args.scp or scripts_in(folder)[0]}.scp"
    if not script.is_file():
        kind = "ready features" if script.stem == "feats" else "audio"
        raise ValueError(
            f"{folder} has {scripts_in(folder)[0]}.scp but no {script.name}, "
            f"which is needed for a model of {kind}"
        )
    utterances.lists += [script, folder / "segments"]
    sources = _matrices(script, args) if script.stem == "feats" else _recordings(script, args)
    targets: dict[str, Any] = dict.fromkeys(sources)
    if task == "frames":
        files = list(map(Path, args.alignments or ())) or _alignment_files(folder)
        utterances.lists += files
        targets = _alignments(files, folder)
    elif task is not None:
        utterances.lists.append(folder / "text")
        entries = _entries(folder / "text", args, may_be_empty=task == "text")
        targets = {key: entry.value for key, entry in entries.items()}

    noun = "alignment" if task == "frames" else "text"
    if sources.keys().isdisjoint(targets):
        raise ValueError(
            f"{folder}: no utterance has both audio and {noun}: the audio's ids are such as "
            f"{next(iter(sources))!r:.60}, and the {noun}'s {next(iter(targets))!r:.60}"
        )
    for key, source in sources.items():
        if key in targets:
            utterances.add(key, source.place, source.value, targets[key])
    # As Kaldi's fix_data_dir.sh does: some utterances always fail to align or to give features.
    for lack, keys in ((noun, sources.keys() - targets), ("audio", targets.keys() - sources)):
        if keys:
            utterances.skipped[f"with no {lack} (such as {min(keys)!r:.60})"] = len(keys)
    return utterances


def _entries(path: Path, args: argparse.Namespace, may_be_empty: bool = False) -> dict[str, _Entry]:
    """Each line is an id, white space, and the rest."""
    entries: dict[str, _Entry] = {}
    for number, line in enumerate(read_text(str(path), args).split("\n"), 1):
        if not (fields := line.removeprefix("\ufeff").strip().split(maxsplit=1)):
            continue
        key, place = fields[0], f"{path}, line {number}"
        if key in entries:
            raise ValueError(f"{place} repeats the id {key!r:.60} of {entries[key].place}")
        if len(fields) < 2 and not may_be_empty:
            raise ValueError(f"{place} has nothing after its id: mend or remove the line")
        entries[key] = _Entry(place, "".join(fields[1:]))
    return entries


def _sources(
    script: Path, args: argparse.Namespace, source_at: Callable[[str], Any]
) -> dict[str, _Entry]:
    from rnnfast._data.kaldi_archives import require_plain

    entries = _entries(script, args)
    for entry in entries.values():
        try:
            require_plain(entry.value)
        except ValueError as error:
            has_other = script.stem == "wav" and "feats" in scripts_in(script.parent)
            cure = ", or train on feats.scp with --scp feats" if has_other else ""
            raise ValueError(f"{entry.place}: {error}{cure}") from error
        # Kaldi starts from the working directory, but a folder is often moved whole.
        given, beside = source_at(entry.value), source_at(str(script.parent / entry.value))
        is_moved = not os.path.lexists(given.path) and os.path.lexists(beside.path)
        entry.value = beside if is_moved else given
    return entries


def _matrices(script: Path, args: argparse.Namespace) -> dict[str, _Entry]:
    from rnnfast._data.kaldi_archives import StoredMatrix

    return _sources(script, args, StoredMatrix)


def _recordings(script: Path, args: argparse.Namespace) -> dict[str, _Entry]:
    from rnnfast.speech import Clip

    recordings = _sources(script, args, Clip)
    if not script.with_name("segments").exists():
        return recordings
    segments = _entries(script.with_name("segments"), args)
    for segment in segments.values():
        try:
            key, first, last = segment.value.split()
            start, end = float(first), float(last)
        except ValueError as error:
            raise ValueError(
                f"{segment.place} must be an id, a recording, and a start and an end in seconds, "
                "such as: utt1 rec1 0.5 2.25"
            ) from error
        if key not in recordings:
            raise ValueError(f"{segment.place}: {script} has no recording {key!r:.60}")
        segment.value = Clip(recordings[key].value.path, start, None if end == -1 else end)
    return segments


def _alignment_files(folder: Path) -> list[Path]:
    """An ali.scp only points into the archives beside it."""
    files = sorted(path for path in folder.glob("ali.*") if not path.name.endswith("~"))
    return [path for path in files if path.suffix == ".scp"] or files


def _alignments(files: list[Path], folder: Path) -> dict[str, Any]:
    from rnnfast._data.kaldi_archives import read_alignments

    if not files:
        raise ValueError(f"{folder} has no ali.* file of labels for frames: give --alignments")
    alignments: dict[str, Any] = {}
    for path in files:
        found = read_alignments(path)
        if repeated := found.keys() & alignments.keys():
            raise ValueError(
                f"{path} aligns {min(repeated)!r:.60} a second time: choose with --alignments"
            )
        alignments |= found
    return alignments
