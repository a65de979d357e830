"""Saves and loads a text classifier with the fingerprints of its training documents."""

from __future__ import annotations

import argparse
import base64
from typing import TYPE_CHECKING

from rnnfast._cli._loading import load_as
from rnnfast._cli.text._duplicates import FINGERPRINT_BYTES
from rnnfast._io.atomic import remove_partials
from rnnfast._io.tensor_file import open_tensors
from rnnfast._save_load import save_with_notes

if TYPE_CHECKING:
    from rnnfast.text import TextClassifier

_KEY = "trained_on"


def save_model(
    model: TextClassifier, trained_on: list[bytes], notes: dict[str, object], path: str
) -> None:
    packed = base64.b64encode(b"".join(sorted(set(trained_on)))).decode()
    remove_partials(path)
    save_with_notes(model, path, notes | {_KEY: packed})


def add_encoder_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--encoder", metavar="NAME", help="where the model's encoder is now")


def load_model(path: str, encoder: str | None = None) -> TextClassifier:
    from rnnfast.text import TextClassifier

    model = load_as(path, TextClassifier, "a text classifier", "text")
    if encoder is not None:
        if model.vector_network_ is None:
            raise ValueError(f"--encoder does not apply to {path}, which was trained without one")
        model.encoder = encoder
    return model


def load_fingerprints(path: str) -> list[bytes]:
    """Return the file's fingerprints. A model that was saved from Python has none."""
    with open_tensors(path) as (header, _):
        packed = base64.b64decode(header.get(_KEY, ""), validate=True)
    return [packed[i : i + FINGERPRINT_BYTES] for i in range(0, len(packed), FINGERPRINT_BYTES)]
