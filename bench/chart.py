"""The report's chart: rnnfast's speed against each row's fastest peer, suite by suite."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from tables import Compared

_NOISE = 0.1


def _panel(axes: Axes, title: str, results: Compared) -> None:
    for place, (_, result) in enumerate(results):
        ratio, peer = result.peer_speedup or 0, result.fastest_peer
        colour = "#0072b2" if ratio > 1 + _NOISE else "#d55e00" if ratio < 1 - _NOISE else "#999999"
        bar = axes.barh(place, ratio, 0.7, color=colour)
        axes.bar_label(bar, [f"{ratio:.1f}× {peer}" if peer else "no peer"], padding=4, fontsize=9)
    axes.axvline(1, color="black", linewidth=1, zorder=0)
    axes.set_yticks(range(len(results)), [row.name for row, _ in results])
    axes.set_ylim(len(results) - 0.4, -0.6)
    axes.margins(x=0.35)
    axes.set_title(title, loc="left", fontweight="bold")
    axes.spines[["top", "right"]].set_visible(False)


def draw(suites: Mapping[str, Compared], caption: str, path: Path) -> None:
    columns = min(len(suites), 2)
    sizes = [len(results) for results in suites.values()]
    heights = [0.8 + 0.24 * max(sizes[at : at + columns]) for at in range(0, len(sizes), columns)]
    figure = Figure(figsize=(11, 0.8 + sum(heights)), layout="constrained")
    grid = figure.add_gridspec(len(heights), columns, height_ratios=heights)
    for place, (title, results) in enumerate(suites.items()):
        _panel(figure.add_subplot(grid[place]), title, results)
    figure.suptitle("rnnfast's speed against each row's fastest peer. Grey is level, within noise.")
    figure.supxlabel(caption, fontsize="x-small", parse_math=False)
    figure.savefig(path, dpi=110, format="png")
