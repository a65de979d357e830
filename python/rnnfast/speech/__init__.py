"""Acoustic models, from audio files to transcripts or labels. See docs/speech.md."""

from typing import TYPE_CHECKING, Any

from rnnfast._extras import require

if TYPE_CHECKING:
    from rnnfast.speech._model import AcousticModel
    from rnnfast.speech._training import train

__all__ = ["AcousticModel", "train"]
_PACKAGES = ("soundfile", "soxr", "kaldi_native_fbank", "kaldi_native_io", "jiwer")


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the command line can show the defaults without the extra.
    if name not in __all__:
        raise AttributeError(f"module 'rnnfast.speech' has no attribute {name!r}")
    for package in _PACKAGES:
        require(package, "speech")
    from rnnfast.speech import _model, _training

    return _model.AcousticModel if name == "AcousticModel" else _training.train
