"""The defaults of an acoustic model and of its training, for each task."""

from __future__ import annotations

from typing import Any

# Each task takes its targets from this argument of `train`.
ARGUMENTS = {"text": "texts", "label": "labels", "frames": "alignments"}
# Each task's loss is a mean over these.
UNITS = {"text": "character", "label": "clip", "frames": "frame"}
BEAM_SIZE = 16  # the default when decoding with a word list

_SHARED: dict[str, Any] = {
    "cell": "LSTM",
    "bidirectional": True,
    "dropout": 0.1,
    "sample_rate": None,  # None takes the first recording's rate, up to 16 kHz
    "bins": 40,
    "time_masks": 2,
    "frequency_masks": 2,
    "frequency_mask_bins": 8,
    "stretch": 0.0,
    "warp": 0.0,
    "gain": 0.0,
    "batch_size": 16,
    "lr": 3e-3,
    "weight_decay": 0.01,
    "clip_norm": 1.0,
    "patience": None,
    "holdout": 0.05,
}
_TEXT = {"hidden_size": 64, "num_layers": 4, "skip": "residual", "stack": 3}
_TEXT |= {"time_mask_frames": 20, "stretch": 0.15, "warp": 0.04, "gain": 3.0}
_TEXT |= {"epochs": 90, "batch_size": 8, "lr": 5e-3, "weight_decay": 0.1}
_LABEL = {"hidden_size": 96, "num_layers": 2, "stack": 2, "time_mask_frames": 8, "epochs": 20}
_FRAMES = {"hidden_size": 160, "num_layers": 3, "stack": 3, "time_mask_frames": 10, "epochs": 20}
DEFAULTS: dict[str, dict[str, Any]] = {
    "text": _SHARED | _TEXT,
    "label": _SHARED | _LABEL,
    "frames": _SHARED | _FRAMES,
}
# These cells have shortcuts of their own, so they get no skip by default.
WITHOUT_SKIP = ("HighwayLSTM", "ResidualLSTM", "RHN")
# Warping and gain assume log spectra, which ready features need not be, so they default to off.
FOR_READY_FEATURES = {"warp": 0.0, "gain": 0.0}
