"""The report's Markdown. Run as a script, it describes the machine."""

from __future__ import annotations

import contextlib
import platform
import re
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from statistics import geometric_mean

from grids import Row
from long_sequence import Footprint
from option_costs import Cost
from scaling import FACTOR, Growth
from user_cells import SCAN

import rnnfast
from rnnfast import _core
from rnnfast._cli.bench.compare import Comparison
from rnnfast._cli.bench.contenders import FLOAT32, NUMPY, RNNFAST
from rnnfast._cli.bench.timing import Timing

Compared = Sequence[tuple[Row, Comparison]]


def hardware(
    threads: int, packages: Sequence[str] = ("numpy", "torch", "onnxruntime", "openvino", "jax")
) -> str:
    names = [platform.processor() or platform.machine()]
    with contextlib.suppress(OSError):
        processors = Path("/proc/cpuinfo").read_text(encoding="utf-8")
        names = re.findall(r"model name\s*: (.+)", processors) + names
    peers = [f"{name} {metadata.version(name)}" for name in packages]
    return (
        f"{names[0]} ({_core.current_target()}), threads: up to {threads}; "
        f"Python {platform.python_version()}, rnnfast {rnnfast.__version__}, {', '.join(peers)}."
    )


def table(header: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    """The first column is text and the rest are figures."""
    widths = [max(map(len, column)) for column in zip(header, *lines, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    return "\n".join(
        f"| {' | '.join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])])} |"
        for name, *figures in (header, rule, *lines)
    )


def _how(timing: Timing) -> str:
    return ", ".join(str(part) for part in (timing.threads or "default", timing.form) if part)


def _in_milliseconds(seconds: float) -> str:
    value = seconds * 1e3
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def _milliseconds(timing: Timing | None) -> str:
    return "–" if timing is None else f"{_in_milliseconds(timing.seconds)} ({_how(timing)})"


def contender_names(results: Compared) -> list[str]:
    """rnnfast, its peers, and the reference last."""
    names = dict.fromkeys(name for _, result in results for name in result.timings)
    return sorted(names, key=lambda name: name == NUMPY)


def comparisons(results: Compared) -> str:
    others = contender_names(results)[1:]
    header = ["Row", "rnnfast ms", "GFLOP/s", "Of peak"]
    header += [*(f"{name} ms" for name in others), "Against the fastest peer"]
    is_narrow = FLOAT32 in others
    header += ["Against float32"] * is_narrow
    lines = [
        [
            row.name,
            _milliseconds(result.timings[RNNFAST]),
            f"{result.rate(RNNFAST) / 1e9:.1f}",
            f"{result.rate(RNNFAST) / result.peak:.0%}",
            *(_milliseconds(result.timings.get(name)) for name in others),
            f"{result.peer_speedup:.2f}×" if result.peer_speedup else "–",
            *([f"{result.speedup(FLOAT32):.2f}×"] if is_narrow else []),
        ]
        for row, result in results
    ]
    summary = []
    if ratios := [(ratio, row.name) for row, result in results if (ratio := result.peer_speedup)]:
        mean = geometric_mean(ratio for ratio, _ in ratios)
        lowest, name = min(ratios)
        summary += [f"{mean:.2f}× the fastest peer (lowest: {name}, {lowest:.2f}×)"]
    if is_narrow:
        summary += [f"{geometric_mean(each.speedup(FLOAT32) for _, each in results):.2f}× float32"]
    if NUMPY in others:
        mean = geometric_mean(result.speedup(NUMPY) for _, result in results)
        summary += [f"{mean:.1f}× the NumPy reference"]
    means = f"\n\nGeometric mean: {'; '.join(summary)}." if summary else ""
    return table(header, lines) + means


def scans(results: Compared) -> str:
    lines = [
        [
            f"{row.name} {row.mode}",
            *(_milliseconds(result.timings[name]) for name in (RNNFAST, SCAN)),
            f"{result.speedup(SCAN):.2f}×",
        ]
        for row, result in results
    ]
    return table(["Row", "Built-in ms", f"{SCAN} ms", "Time"], lines)


def traces(results: Sequence[tuple[Row, float]]) -> str:
    return table(["Row", "ms"], [[row.name, f"{seconds * 1e3:.1f}"] for row, seconds in results])


def costs(results: Sequence[tuple[Row, Cost]]) -> str:
    header = ["Row", "Plain ms", "Time with it", "97% interval", "Products", "Beyond the products"]
    lines = [
        [
            row.name,
            _in_milliseconds(cost.plain),
            f"{cost.time:.2f}×",
            "{:.2f} to {:.2f}".format(*cost.interval),
            f"{cost.arithmetic:.2f}×",
            "within noise" if cost.beyond_arithmetic is None else f"{cost.beyond_arithmetic:+.0%}",
        ]
        for row, cost in results
    ]
    return table(header, lines)


def growth(results: Sequence[tuple[Row, Growth]]) -> str:
    lines = [
        [
            f"{row.name} {row.mode}",
            size,
            _milliseconds(usage.timing),
            f"{usage.timing.seconds / usages.base.timing.seconds:.1f}×",
            f"{usage.peak_bytes / 1e6:.1f}",
            f"{usage.peak_bytes / usages.base.peak_bytes:.1f}×",
        ]
        for row, usages in results
        for size, usage in zip(("1×", f"{FACTOR}× T", f"{FACTOR}× N"), usages, strict=True)
    ]
    return table(["Row", "Size", "ms", "Time", "Peak MB", "Memory"], lines)


def latencies(results: Sequence[tuple[Row, dict[str, Timing]]]) -> str:
    header = ["Row", "stream.step µs", "99th percentile", "ONNX Runtime µs", "99th percentile"]
    header += ["Against ONNX Runtime", "Time of layer(x, state)"]
    lines = []
    for row, timings in results:
        ours, theirs, call = timings.values()
        figures = [
            text
            for timing in (ours, theirs)
            for text in (f"{timing.seconds * 1e6:.1f} ({_how(timing)})", f"{timing.tail * 1e6:.1f}")
        ]
        ratios = (f"{other.seconds / ours.seconds:.2f}×" for other in (theirs, call))
        lines.append([row.name, *figures, *ratios])
    return table(header, lines)


def footprints(results: Sequence[tuple[Row, Footprint]]) -> str:
    header = ["Row", "checkpoint_every", "Seconds", "x, y, dx and dy, MB", "Peak beyond them, MB"]
    lines = [
        [
            row.name,
            str(used.every),
            f"{used.seconds:.1f}",
            f"{used.array_bytes / 1e6:.0f}",
            f"{used.other_bytes / 1e6:.0f}",
        ]
        for row, used in results
    ]
    return table(header, lines)


if __name__ == "__main__":
    print(hardware(rnnfast.get_num_threads()))
