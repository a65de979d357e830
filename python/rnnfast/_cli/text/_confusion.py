"""Draws a confusion matrix, in fonts that have the characters of the users' labels."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rnnfast._base.extras import require
from rnnfast._base.types import Array
from rnnfast._cli._printing import shortened

MAX_CLASSES = 100
_MAX_CLASSES_WITH_COUNTS = 30
_LABEL_WIDTH = 30
_BASE_FONT = "DejaVu Sans"  # comes with matplotlib
# Fonts with these names are preferred, as other CJK fonts draw Japanese or traditional forms.
_SIMPLIFIED_CHINESE = (" SC", "YaHei", "SimHei", "WenQuanYi")


def confusion_matrix(counts: Array, labels: Sequence[str]) -> Any:
    """Return the figure. `counts[i, j]` documents of class i were predicted to be of class j."""
    names = [shortened(label, _LABEL_WIDTH) for label in labels]
    families, missing = _fonts_for("".join(names))
    if missing:
        warnings.warn(
            f"no installed font has {''.join(sorted(missing)[:5])!r}, so the plot numbers those "
            "classes in the order of the table: for Chinese, install the font Noto Sans CJK SC "
            "(fonts-noto-cjk on Debian and Ubuntu)",
            stacklevel=1,
        )
        names = [f"class {n}" if missing & set(name) else name for n, name in enumerate(names, 1)]

    side = 4 + 0.32 * len(names)
    figure = require("matplotlib.figure", "plot").Figure((side + 1, side), layout="constrained")
    axes = figure.subplots()
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    figure.colorbar(image, shrink=0.7, label="share of the true class")
    as_text = {"fontfamily": families, "parse_math": False, "usetex": False}
    ticks = range(len(names))
    axes.set_xticks(ticks, names, rotation=45, ha="right", rotation_mode="anchor", **as_text)
    axes.set_yticks(ticks, names, **as_text)
    axes.set(xlabel="predicted class", ylabel="true class")
    if len(names) <= _MAX_CLASSES_WITH_COUNTS:
        for row, column in np.argwhere(counts):
            color = "white" if shares[row, column] > 0.5 else "black"
            axes.text(
                column, row, counts[row, column], ha="center", va="center", color=color, size=8
            )
    return figure


def _fonts_for(text: str) -> tuple[list[str], set[str]]:
    """Return font families that between them draw the text, and the characters that none has."""
    fonts = require("matplotlib.font_manager", "plot")
    families, missing = [], set(text)
    for entry in _installed(fonts):
        try:
            font = fonts.get_font(entry.fname)
        except (OSError, RuntimeError):  # removed since matplotlib listed it
            continue
        if found := {character for character in missing if font.get_char_index(ord(character))}:
            families.append(entry.name)
            missing -= found
        if not missing:
            break
    return families, missing


def _installed(fonts: Any) -> Iterator[Any]:
    """Yield the installed fonts, the most suitable first."""

    def best_first(entries: list[Any]) -> list[Any]:
        # The font Last Resort claims every character, but draws only boxes.
        usable = [e for e in entries if "lastresort" not in e.name.lower().replace(" ", "")]
        return sorted(usable, key=_preference)

    listed = fonts.fontManager.ttflist
    yield from best_first(listed)
    # matplotlib lists the fonts once, and so misses one that was installed after our warning.
    count = len(listed)
    for path in set(fonts.findSystemFonts()) - {entry.fname for entry in listed}:
        try:
            fonts.fontManager.addfont(path)
        except (OSError, RuntimeError, ValueError):  # a bitmap font, or a damaged one
            continue
    yield from best_first(listed[count:])


def _preference(entry: Any) -> tuple[bool, bool, bool, str]:
    chinese = any(part in entry.name for part in _SIMPLIFIED_CHINESE)
    regular = entry.style == "normal" and entry.weight in (400, "normal")
    return entry.name != _BASE_FONT, not regular, not chinese, entry.name
