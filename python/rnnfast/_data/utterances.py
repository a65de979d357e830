"""What the readers give: audio with its targets, and where the user named each piece."""

from __future__ import annotations

import contextlib
import unicodedata
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rnnfast._cli._printing import one_line, tell
from rnnfast._data.folders import Skipped


@dataclass
class Utterances:
    task: str | None  # "text", "label" or "frames"; None for audio without targets
    names: list[str] = field(default_factory=list)  # a path as it was given, or a Kaldi id
    places: list[str] = field(default_factory=list)  # a file and line, or the audio's own path
    audio: list[Any] = field(default_factory=list)
    targets: list[Any] = field(default_factory=list)
    lists: list[Path] = field(default_factory=list)  # the files that named them
    skipped: Skipped = field(default_factory=Skipped)

    def add(self, name: str, place: str, source: Any, target: Any = None) -> None:
        if isinstance(target, str):
            target = unicodedata.normalize("NFC", target)  # macOS decomposes names
        self.names.append(name)
        self.places.append(place)
        self.audio.append(source)
        self.targets.append(target)


def tell_fault(place: str, reason: str) -> None:
    tell(one_line(reason if reason.startswith(place) else f"{place}: {reason}"))


@contextlib.contextmanager
def naming_places(places: list[str], lists_faults: bool = True) -> Iterator[None]:
    """Turns the library's positions into the user's files and lines."""
    from rnnfast.speech import TooLongWarning, UnreadableError

    show = warnings.showwarning

    def show_with_place(message: Warning | str, *details: Any, **named_details: Any) -> None:
        if isinstance(message, TooLongWarning):
            message = message.naming(places[message.first])
        show(message, *details, **named_details)

    try:
        with warnings.catch_warnings():
            warnings.showwarning = show_with_place
            yield
    except UnreadableError as error:
        for index, reason in error.faults if lists_faults else ():
            tell_fault(places[index], reason)
        raise ValueError(
            f"{len(error.faults):,} of the {len(places):,} utterances cannot be used: "
            "mend or remove those above"
        ) from error
