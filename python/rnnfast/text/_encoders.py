"""Turns texts into dense vectors, with the user's function or a named sentence encoder."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from rnnfast._base import checks
from rnnfast._base.extras import require
from rnnfast._base.types import Array
from rnnfast.cluster import Points

Encoder: TypeAlias = Callable[[list[str]], Any] | str | os.PathLike[str]
_SAMPLE_TEXT = "A short text, 一段短文, tells one encoder from another."
_MIN_SAMPLE_COSINE = 0.99


def name_of(encoder: Encoder) -> str | None:
    """Return the name that finds the encoder from any folder, or None for a function."""
    if callable(encoder):
        return None
    if not isinstance(encoder, str | os.PathLike) or not os.fspath(encoder).strip():
        raise TypeError(f"encoder must be a function, a model's name or a folder, got {encoder!r}")
    folder = Path(encoder).expanduser()
    return str(folder.absolute()) if folder.is_dir() else os.fspath(encoder)


@functools.lru_cache(maxsize=1)
def _loaded(name: str) -> Callable[[list[str]], Any]:
    library = require("sentence_transformers", "embeddings")
    try:
        # The name may come from a model file, so neither its code nor a pickle may run.
        model = library.SentenceTransformer(
            name, device="cpu", trust_remote_code=False, model_kwargs={"use_safetensors": True}
        )
    except (OSError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"the encoder {name!r} cannot be loaded: {reason}") from error
    return functools.partial(model.encode, show_progress_bar=False)


def encode(encoder: Encoder, texts: list[str]) -> Array:
    """Return a float32 row of unit length for each text. There must be at least one."""
    function = encoder if callable(encoder) else _loaded(name_of(encoder))
    vectors = checks.reals("the encoder's result", function(list(texts)), np.dtype(np.float32))
    if vectors.ndim != 2 or len(vectors) != len(texts) or vectors.size == 0:
        raise ValueError(
            f"the encoder must return a vector for each of the {len(texts):,} texts, "
            f"but its result has shape {vectors.shape}"
        )
    checks.require_finite("the encoder's result", vectors)
    return Points.of(vectors).normalised().values


def sample_vector(encoder: Encoder) -> Array:
    """Return a vector by which a named encoder is known again. A function gets an empty one.

    A function is never called on a text of our own, because it may look its texts up in a table.
    """
    return np.empty(0, np.float32) if callable(encoder) else encode(encoder, [_SAMPLE_TEXT])[0]


def encode_as_trained(encoder: Encoder | None, texts: list[str], size: int, sample: Array) -> Array:
    """Encode the texts, or raise if this is seen not to be the encoder of training."""
    if encoder is None:
        raise ValueError(
            "the model was trained with an encoder, and a file cannot hold a function: "
            "in Python, set model.encoder to the same one"
        )
    vectors = encode(encoder, texts)
    is_same = vectors.shape[1] == size
    if is_same and sample.size and not callable(encoder):
        is_same = sample_vector(encoder) @ sample > _MIN_SAMPLE_COSINE
    if not is_same:
        raise ValueError(
            "the encoder gives other vectors than it did in training: use the same one"
        )
    return vectors
