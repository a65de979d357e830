"""The model file of `text train`: what `rnnfast.save` writes, and the documents' fingerprints."""

from __future__ import annotations

import base64
from typing import TYPE_CHECKING

from rnnfast import load
from rnnfast._storage import open_tensors, remove_partials, write_tensors
from rnnfast.cli.text._duplicates import FINGERPRINT_BYTES

if TYPE_CHECKING:
    from rnnfast.text import TextClassifier

_KEY = "trained_on"
_MOST_FINGERPRINTS = 1_000_000  # safetensors limits the size of a header


def save_model(model: TextClassifier, trained_on: list[bytes], path: str) -> None:
    config, tensors = model._to_file()
    packed = base64.b64encode(b"".join(sorted(set(trained_on))[:_MOST_FINGERPRINTS])).decode()
    remove_partials(path)
    write_tensors(path, {"kind": type(model).__name__, "config": config, _KEY: packed}, tensors)


def load_model(path: str) -> TextClassifier:
    from rnnfast.text import TextClassifier

    model = load(path)
    if not isinstance(model, TextClassifier):
        raise ValueError(
            f"{path} holds a saved {type(model).__name__}, not a text classifier: "
            "make one with rnnfast text train"
        )
    return model


def load_fingerprints(path: str) -> list[bytes]:
    """A model that was saved from Python has none."""
    with open_tensors(path) as (header, _):
        packed = base64.b64decode(header.get(_KEY, ""), validate=True)
    return [packed[i : i + FINGERPRINT_BYTES] for i in range(0, len(packed), FINGERPRINT_BYTES)]
