"""Acoustic models, from audio files to transcripts or labels. See docs/speech.md."""

from typing import TYPE_CHECKING, Any

from rnnfast import _extras

if TYPE_CHECKING:
    from rnnfast.speech._model import AcousticModel
    from rnnfast.speech._training import Result, train

__all__ = ["AcousticModel", "Result", "train"]
_PACKAGES = ("soundfile", "soxr", "kaldi_native_fbank", "kaldi_native_io", "jiwer")


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the command line can show the defaults without the extra.
    if name not in __all__:
        raise AttributeError(f"module 'rnnfast.speech' has no attribute {name!r}")
    for package in _PACKAGES:
        _extras.require(package, "speech")
    from rnnfast.speech import _model, _training

    return getattr(_model if name == "AcousticModel" else _training, name)
