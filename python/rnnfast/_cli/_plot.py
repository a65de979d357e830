"""Saves figures, and draws a learning curve."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rnnfast._base.extras import require
from rnnfast._io.atomic import replacing

if TYPE_CHECKING:
    from rnnfast.training import History

_FORMATS = ("png", "svg", "pdf")
_MAX_POINTS = 300


def require_plottable(path: str) -> None:
    _format_of(path)
    require("matplotlib.figure", "plot")


def _format_of(path: str) -> str:
    name = Path(path).suffix.lower().removeprefix(".")
    if name not in _FORMATS:
        raise ValueError(f"--plot must end in .png, .svg or .pdf, got {path}")
    return name


def learning_curve(history: History, rnn: Any, unit: str) -> Any:
    """Return a figure of the losses in bits.

    It shows no text of the user's, which matplotlib might parse as maths or lack a font for.
    """
    figure = require("matplotlib.figure", "plot").Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()

    steps = np.flatnonzero(np.isfinite(history.losses))
    groups = np.array_split(steps, min(len(steps), _MAX_POINTS)) if len(steps) else []
    axes.plot(
        [(group.mean() + 1) / history.epochs[0].steps for group in groups],
        [history.losses[group].mean() / math.log(2) for group in groups],
        label="training",
    )
    scored = {e.number: e.valid_loss for e in history.epochs if e.valid_loss is not None}
    if scored:
        bits = [loss / math.log(2) for loss in scored.values()]
        axes.plot(list(scored), bits, "o-", label="validation")
    axes.set(
        title=f"{type(rnn).__name__}, {rnn.num_layers} × {rnn.hidden_size}",
        xlabel="epoch",
        ylabel=unit,
    )
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


def save_figure(figure: Any, path: str) -> None:
    with replacing(path) as partial:
        figure.savefig(partial, format=_format_of(path), dpi=150)
