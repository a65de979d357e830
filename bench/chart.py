"""The report's chart: each contender's GFLOP/s, with a panel for each suite."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from peers import ONNX_RUNTIME
from tables import Compared, contender_names

from rnnfast._cli.bench.contenders import FLOAT32, JAX, NUMPY, OPENVINO, PYTORCH, RNNFAST

_COLOURS = {RNNFAST: "#0072b2", PYTORCH: "#d55e00", ONNX_RUNTIME: "#e6b400", NUMPY: "#999999"}
_COLOURS |= {FLOAT32: "#56b4e9", JAX: "#009e73", OPENVINO: "#7b3294"}


def _panel(axes: Axes, title: str, results: Compared) -> None:
    names = contender_names(results)
    height = 0.8 / len(names)
    for place, (_, result) in enumerate(results):
        for name in result.timings:
            offset = (names.index(name) + 0.5) * height - 0.4
            axes.barh(place + offset, result.rate(name) / 1e9, height, color=_COLOURS[name])
        if ratio := result.peer_speedup:
            beside = axes.get_yaxis_transform()
            axes.text(1.01, place, f"{ratio:.2f}×", transform=beside, va="center")
    peaks = [result.peak / 1e9 for _, result in results]
    axes.plot(peaks, range(len(results)), "k|", markersize=14, label="FMA peak")
    axes.set_yticks(range(len(results)), [row.name for row, _ in results])
    axes.set_ylim(len(results) - 0.5, -0.5)
    axes.set_title(title, loc="left", fontweight="bold")
    axes.set_axisbelow(True)
    axes.grid(axis="x", color="#dddddd")
    axes.tick_params(labelbottom=True)


def draw(suites: Mapping[str, Compared], caption: str, path: Path) -> None:
    sizes = [len(results) for results in suites.values()]
    figure = Figure(figsize=(10, 1.2 + 0.36 * sum(sizes) + 0.6 * len(sizes)), layout="constrained")
    panels = figure.subplots(len(sizes), sharex=True, squeeze=False, height_ratios=sizes)[:, 0]
    for axes, (title, results) in zip(panels, suites.items(), strict=True):
        _panel(axes, title, results)
    panels[-1].set_xlabel("GFLOP/s. On the right: rnnfast's speed against the fastest peer.")
    names = contender_names([result for results in suites.values() for result in results])
    keys = [*(Patch(color=_COLOURS[name], label=name) for name in names), panels[0].lines[0]]
    figure.legend(handles=keys, loc="outside upper center", ncols=len(keys), frameon=False)
    figure.supxlabel(caption, fontsize="small", parse_math=False)
    figure.savefig(path, dpi=120, format="png")
