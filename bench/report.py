"""Times rnnfast beside its peers, prints Markdown tables and draws a chart. Use idle cores."""

from __future__ import annotations

import blas_defaults  # noqa: F401

# isort: split
import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar, cast

import tables
from grids import GRIDS, LONG, OPTION_COSTS, SCALING, SCANS, STREAMS, TRACES, Row
from long_sequence import measure_footprint
from option_costs import measure_cost
from scaling import measure_growth
from tqdm import tqdm
from user_cells import SCAN, scan_variants, seconds_to_trace

from rnnfast import Cell
from rnnfast._base import checks
from rnnfast._cli.bench.compare import compare
from rnnfast._cli.bench.contenders import FLOAT32, NUMPY, PYTORCH, SHIPPED
from rnnfast._cli.bench.timing import thread_counts
from rnnfast._io.atomic import require_writable

_Result = TypeVar("_Result")
_SUITES = [*GRIDS, "scan", "scaling", "streams", "long"]
_DEFAULT_SUITES = ["inference", "training", "rhn", "cells"]
_DEFAULT_CHART = Path(__file__).resolve().parents[1] / "build" / "bench.png"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--suite",
        nargs="+",
        choices=[*_SUITES, "all"],
        default=_DEFAULT_SUITES,
        help=f"default: {' '.join(_DEFAULT_SUITES)}",
    )
    rows = [row for rows in (*GRIDS.values(), OPTION_COSTS, SCALING, LONG) for row in rows]
    for flag, field in (("--cell", "cell"), ("--shape", "shape_name"), ("--option", "option")):
        names = [name for name in dict.fromkeys(getattr(row, field) for row in rows) if name]
        parser.add_argument(flag, nargs="+", choices=names, help="only these rows")
    parser.add_argument("--seconds", type=float, default=5, help="timing per row (default: 5)")
    parser.add_argument("--no-reference", action="store_true", help="do not time NumPy")
    parser.add_argument("--only-torch", action="store_true", help="do not time the other peers")
    parser.add_argument("--chart", type=Path, default=_DEFAULT_CHART, help="the PNG to write")
    parser.add_argument("--no-chart", action="store_true", help="print the tables only")
    return parser


def _selected(rows: Sequence[Row], suite: str, args: argparse.Namespace) -> list[Row]:
    def is_wanted(row: Row) -> bool:
        filters = (row.cell, args.cell), (row.shape_name, args.shape), (row.option, args.option)
        return all(wanted is None or name in wanted for name, wanted in filters)

    return list(filter(is_wanted, rows)) if {suite, "all"} & {*args.suite} else []


def _section(
    title: str,
    rows: Sequence[Row],
    measure: Callable[[Row], _Result],
    table: Callable[[list[tuple[Row, _Result]]], str],
) -> list[tuple[Row, _Result]]:
    results = [(row, measure(row)) for row in tqdm(rows, title, leave=False, disable=None)]
    print(f"\n## {title}\n\n{table(results)}", flush=True)
    return results


def main(argv: Sequence[str] | None = None) -> None:
    parser = _parser()
    args = parser.parse_args(argv)
    grids = {name: rows for name in GRIDS if (rows := _selected(GRIDS[name], name, args))}
    option_rows = _selected(OPTION_COSTS, "options", args)
    scaling_rows = _selected(SCALING, "scaling", args)
    stream_rows = _selected(STREAMS, "streams", args)
    long_rows = _selected(LONG, "long", args)
    scan_rows, trace_rows = (_selected(rows, "scan", args) for rows in (SCANS, TRACES))
    if not (
        grids or scan_rows or trace_rows or option_rows or scaling_rows or stream_rows or long_rows
    ):
        parser.error(f"no row of {', '.join(args.suite)} matches: name another --suite")
    charted = bool(grids) and not args.no_chart
    try:
        seconds = checks.positive("--seconds", args.seconds)
        if charted:
            args.chart.parent.mkdir(parents=True, exist_ok=True)
            require_writable(args.chart)
    except (ValueError, OSError) as error:
        parser.error(str(error))

    # Imported here, so that the scaling suite's processes do not load the peers.
    from peers import PEERS
    from streams import measure_latency

    threads = thread_counts()
    others = {FLOAT32: SHIPPED[FLOAT32]} | ({PYTORCH: PEERS[PYTORCH]} if args.only_torch else PEERS)
    others |= {} if args.no_reference else {NUMPY: SHIPPED[NUMPY]}
    hardware = tables.hardware(max(threads))
    print(f"{hardware}\n\nTimes are medians, with the best thread count in brackets.")
    results = {
        name: _section(
            name,
            rows,
            lambda row: compare(row.workload(), others, threads, seconds),
            tables.comparisons,
        )
        for name, rows in grids.items()
    }
    if scan_rows:
        _section(
            "scan: an LSTM that is written in NumPy",
            scan_rows,
            lambda row: compare(row.workload(), {SCAN: scan_variants}, threads, seconds),
            tables.scans,
        )
    if trace_rows:
        _section(
            "scan: tracing and planning one layer",
            trace_rows,
            lambda row: seconds_to_trace(cast("Cell", row.workload().layer)),
            tables.traces,
        )
    if option_rows:
        _section(
            "option costs",
            option_rows,
            lambda row: measure_cost(row, threads, seconds / 2),
            tables.costs,
        )
    if scaling_rows:
        _section(
            "scaling",
            scaling_rows,
            lambda row: measure_growth(row, threads, seconds),
            tables.growth,
        )
    if stream_rows:
        _section(
            "streams",
            stream_rows,
            lambda row: measure_latency(row, threads, seconds),
            tables.latencies,
        )
    if long_rows:
        _section("long", long_rows, measure_footprint, tables.footprints)
    if charted:
        from chart import draw

        draw(results, hardware, args.chart)
        print(f"\nChart: {args.chart}")


if __name__ == "__main__":
    main()
