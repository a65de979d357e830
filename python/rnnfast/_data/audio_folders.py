"""Finds the audio files in folders."""

from __future__ import annotations

from pathlib import Path

from rnnfast._data.folders import class_folders, files_in
from rnnfast._data.utterances import Utterances

_READABLE = ".wav .wave .flac .ogg .oga .opus .mp3 .aif .aiff .aifc .au .snd .caf .sph .nist .w64"
# libsndfile cannot read these. They are audio all the same, so must not be passed over in silence.
_UNREADABLE = ".m4a .aac .wma .amr .webm"
AUDIO_SUFFIXES = frozenset(f"{_READABLE} {_UNREADABLE}".split())


def read_classes(root: Path) -> Utterances:
    utterances = Utterances("label")
    for folder in class_folders(root, utterances.skipped):
        before = len(utterances.audio)
        _add_files(utterances, folder, folder.name)
        if len(utterances.audio) == before:
            utterances.skipped["folders with no audio"] += 1
    return utterances


def read_folder(folder: Path) -> Utterances:
    utterances = Utterances(None)
    _add_files(utterances, folder, None)
    return utterances


def _add_files(utterances: Utterances, folder: Path, label: str | None) -> None:
    for path in files_in(folder, utterances.skipped):
        if path.suffix.lower() not in AUDIO_SUFFIXES:
            utterances.skipped["not audio"] += 1
        elif not path.stat().st_size:
            utterances.skipped["empty"] += 1
        else:
            utterances.add(str(path), str(path), path, label)
