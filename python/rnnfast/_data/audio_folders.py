"""Lists the audio files in a folder, or in a folder of class folders."""

from __future__ import annotations

from pathlib import Path

from rnnfast._data.audio_listing import AudioListing
from rnnfast._data.folders import class_folders, files_in

_UNCOMPRESSED = ".wav .wave .rf64 .w64 .aif .aiff .aifc .au .snd .caf .sph .nist"
# WMA cannot be decoded. It is listed so that it gives an error, and is not skipped.
_COMPRESSED = ".flac .ogg .oga .opus .mp3 .m4a .m4b .aac .wma .amr .webm .mka"
AUDIO_SUFFIXES = frozenset(f"{_UNCOMPRESSED} {_COMPRESSED}".split())


def read_classes(root: Path) -> AudioListing:
    listing = AudioListing("label")
    for folder in class_folders(root, listing.skipped):
        before = len(listing.audio)
        _add_files(listing, folder, folder.name)
        if len(listing.audio) == before:
            listing.skipped["folders with no audio"] += 1
    return listing


def read_folder(folder: Path) -> AudioListing:
    listing = AudioListing(None)
    _add_files(listing, folder, None)
    return listing


def _add_files(listing: AudioListing, folder: Path, label: str | None) -> None:
    for path in files_in(folder, listing.skipped):
        if path.suffix.lower() not in AUDIO_SUFFIXES:
            listing.skipped["not audio"] += 1
        elif not path.stat().st_size:
            listing.skipped["empty"] += 1
        else:
            listing.add(str(path), str(path), path, label)
