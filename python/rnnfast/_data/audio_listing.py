"""The result of the speech readers: references to audio, and where the user listed each."""

from __future__ import annotations

import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from rnnfast._base.types import Array, PathLike
from rnnfast._data.clip import Clip
from rnnfast._data.folders import Skipped
from rnnfast._data.kaldi_archives import StoredMatrix

AudioReference: TypeAlias = PathLike | Clip | StoredMatrix


@dataclass
class AudioListing:
    """Utterances whose audio has not been opened. The first four lists have an item for each."""

    task: str | None  # "text", "label" or "frames"; None for audio without targets
    names: list[str] = field(default_factory=list)  # a path as it was given, or a Kaldi id
    origins: list[str] = field(default_factory=list)  # a file and line, or the audio's own path
    audio: list[AudioReference] = field(default_factory=list)
    targets: list[Any] = field(default_factory=list)  # strings, or arrays for "frames"
    index_files: list[Path] = field(default_factory=list)  # the manifest, or the Kaldi files
    skipped: Skipped = field(default_factory=Skipped)

    def add(
        self, name: str, origin: str, audio: AudioReference, target: str | Array | None = None
    ) -> None:
        if isinstance(target, str):
            # macOS decomposes the accents in folders' names.
            target = unicodedata.normalize("NFC", target)
        self.names.append(name)
        self.origins.append(origin)
        self.audio.append(audio)
        self.targets.append(target)

    def extend(self, other: AudioListing) -> None:
        self.names += other.names
        self.origins += other.origins
        self.audio += other.audio
        self.targets += other.targets
        self.index_files += other.index_files
