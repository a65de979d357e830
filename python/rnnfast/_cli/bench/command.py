"""`rnnfast bench`: times a layer against the NumPy reference and other libraries."""

from __future__ import annotations

import argparse
import os
import warnings
from typing import TYPE_CHECKING, Any

from rnnfast import _core
from rnnfast._base import checks
from rnnfast._base.threads import set_num_threads
from rnnfast._cli._flags import (
    CELL_NAMES,
    add_json,
    add_json_keys,
    add_note,
    add_threads,
    cell_name,
)
from rnnfast._cli._printing import print_json
from rnnfast._cli.bench.shapes import SHAPES, Shape
from rnnfast._tasks.cells import NAMED_CELLS
from rnnfast.layers import MAX_LAYERS

if TYPE_CHECKING:
    from rnnfast._cli.bench.compare import Comparison
    from rnnfast.layers import Recurrent

_MAX_SECONDS = 3600
# Each of a shape's sizes has a flag, a meaning and a maximum.
_SIZES = {
    "steps": ("--steps", "time steps", 1_000_000),
    "rows": ("--batch-size", "sequences in the batch", 1_000_000),
    "input_size": ("--input-size", "features of the input", 1_000_000),
    "hidden_size": ("--hidden-size", "units of each layer", 1_000_000),
    "layers": ("--num-layers", "stacked layers", MAX_LAYERS),
}


def register(commands: Any) -> None:
    summary = "time a layer against the NumPy reference, and PyTorch, OpenVINO and JAX if installed"
    parser = commands.add_parser("bench", help=summary, description=summary)
    add = parser.add_argument
    add("--cell", type=cell_name, choices=CELL_NAMES, default="LSTM", help="default: LSTM")
    add("--shape", choices=SHAPES, default="small", help="a named set of sizes (default: small)")
    for name, (flag, meaning, _) in _SIZES.items():
        add(flag, dest=name, type=int, metavar="N", help=f"{meaning}, in place of the shape's")
    add("--depth", type=int, metavar="N", help="an RHN's transitions in each step (default: 1)")
    add("--dtype", choices=("float32", "float64"), default="float32", help="default: float32")
    add("--precision", choices=checks.PRECISIONS, help="of the products (default: the dtype's)")
    add("--mode", choices=("inference", "training", "both"), default="both", help="default: both")
    add("--seconds", type=float, default=3, help="the time to spend on each mode (default: 3)")
    add("--scaling", action="store_true", help="time rnnfast alone, from 1 thread to all")
    add_threads(parser)
    add_json(parser)
    add_note(
        parser,
        "method",
        "The contenders' results are first checked against each other. Each then shows its median "
        "time at its best thread count, and its share of the processor's measured multiply-add "
        "peak. Three rounds run however long they take. Training is a forward and a backward pass, "
        "on freshly packed weights. A lower --precision is timed beside rnnfast's own float32, and "
        "int8 has no training mode.",
    )
    add_json_keys(
        parser,
        "cell, the sizes, dtype, precision, target, inference, training. Each mode holds flops, "
        "peak_gflops and contenders (by name: seconds, gflops, threads), or with --scaling, "
        "scaling (each: threads, seconds)",
    )
    parser.set_defaults(run=run)


def _shape(args: argparse.Namespace) -> Shape:
    given = {
        name: checks.integer(flag, getattr(args, name), 1, limit)
        for name, (flag, _, limit) in _SIZES.items()
        if getattr(args, name) is not None
    }
    return SHAPES[args.shape]._replace(**given)


def _layer(args: argparse.Namespace, shape: Shape) -> Recurrent:
    options = {"dtype": args.dtype, "precision": args.precision, "seed": 0}
    if args.depth is not None:
        if args.cell != "RHN":
            raise ValueError("--depth belongs to --cell RHN; stack other cells with --num-layers")
        options["depth"] = checks.integer("--depth", args.depth, 1)
    return NAMED_CELLS[args.cell](shape.input_size, shape.hidden_size, shape.layers, **options)


def _as_json(result: Comparison) -> dict[str, Any]:
    return {
        "flops": result.flops,
        "peak_gflops": result.peak / 1e9,
        "contenders": {
            name.lower(): {
                "seconds": timing.seconds,
                "gflops": result.rate(name) / 1e9,
                "threads": timing.threads,
            }
            for name, timing in result.timings.items()
        },
    }


def _as_text(mode: str, result: Comparison) -> str:
    lines = [f"{mode:<10}{'ms':>12}{'GFLOP/s':>9}{'of peak':>9}{'threads':>9}"]
    for index, (name, timing) in enumerate(result.timings.items()):
        rate = result.rate(name)
        line = f"  {name:<8}{timing.seconds * 1e3:>12.3f}{rate / 1e9:>9.1f}"
        line += f"{rate / result.peak:>9.0%}{timing.threads or 'default':>9}"
        if index > 0:  # the first line is rnnfast's own
            line += f"  rnnfast is {result.speedup(name):.2f}x as fast"
        lines.append(line)
    return "\n".join(lines)


def _scaling_as_text(mode: str, seconds: dict[int, float]) -> str:
    lines = [f"{mode:<10}{'threads':>8}{'ms':>12}{'speed-up':>10}{'efficiency':>12}"]
    for threads, time in seconds.items():
        gain = seconds[1] / time
        lines.append(f"{threads:>18}{time * 1e3:>12.3f}{gain:>9.2f}x{gain / threads:>12.0%}")
    return "\n".join(lines)


def _scaling_as_json(seconds: dict[int, float]) -> dict[str, Any]:
    return {"scaling": [{"threads": count, "seconds": time} for count, time in seconds.items()]}


def run(args: argparse.Namespace) -> None:
    from rnnfast._cli.bench.compare import BLAS_OVERRIDES, compare, time_on_each_count
    from rnnfast._cli.bench.contenders import SHIPPED
    from rnnfast._cli.bench.timing import thread_counts
    from rnnfast._cli.bench.workload import Workload, require_memory

    seconds = checks.number("--seconds", args.seconds, 0, _MAX_SECONDS)
    if args.threads is not None:
        set_num_threads(args.threads)
    shape = _shape(args)
    layer = _layer(args, shape)
    modes = [args.mode]
    if args.mode == "both":
        modes = ["inference"] if layer.precision == "int8" else ["inference", "training"]
    require_memory(layer, shape.steps, shape.rows, training="training" in modes)
    overrides = " and ".join(name for name in BLAS_OVERRIDES if name in os.environ)
    if overrides and not args.scaling:
        warnings.warn(f"unset {overrides}, which can slow the other contenders", stacklevel=1)

    threads = thread_counts()
    results: dict[str, Any] = {}
    for mode in modes:
        work = Workload(layer, shape.steps, shape.rows, training=mode == "training")
        if args.scaling:
            results[mode] = time_on_each_count(work, threads[-1], seconds)
        else:
            results[mode] = compare(work, SHIPPED, threads, seconds)

    as_json: Any = _scaling_as_json if args.scaling else _as_json
    as_text: Any = _scaling_as_text if args.scaling else _as_text
    target = _core.current_target()
    if args.json:
        keys = (flag[2:].replace("-", "_") for flag, *_ in _SIZES.values())
        sizes = dict(zip(keys, shape, strict=True))
        if args.cell == "RHN":
            sizes["depth"] = layer._config()["depth"]
        about = {"cell": args.cell, **sizes, "dtype": args.dtype, "target": target}
        about |= {"precision": layer.precision or args.dtype}
        print_json(about | {mode: as_json(result) for mode, result in results.items()})
    else:
        print(f"{layer!r}, T={shape.steps}, N={shape.rows}, on {target}")
        print("\n".join(f"\n{as_text(mode, result)}" for mode, result in results.items()))
